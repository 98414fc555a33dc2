"""Policy keys for alerts."""

from tokenbrake.config.units import Section, Share


class Alerts(Section):
    warn_at: Share = 0.8
    """Warn when a budget is this full."""
