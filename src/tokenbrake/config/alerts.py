"""Policy keys for alerts."""

import logging
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from tokenbrake.config.units import AnyCase, PositiveCount, PositiveDuration, Section, Share

Severity = Literal["info", "p3", "p2", "p1"]
SEVERITIES: tuple[Severity, ...] = ("info", "p3", "p2", "p1")
"""From the mildest to the gravest."""
VARIABLE = re.compile(r"\$\{(\w+)\}")
Multiple = Annotated[float, Field(gt=1)]

# Its messages about a URL that it cannot read quote the secrets in it.
logging.getLogger("apprise").propagate = False


def _is_apprise_url(url: SecretStr) -> SecretStr:
    # Slow to load, and most policies name no receiver.
    from apprise import Apprise

    text = url.get_secret_value().strip()
    if not VARIABLE.search(text) and not Apprise.instantiate(text):
        raise ValueError("not an apprise URL such as slack://..., pagerduty://... or, for a webhook, jsons://host/path")
    return SecretStr(text)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value or ()


Receivers = Annotated[
    tuple[Annotated[SecretStr, AfterValidator(_is_apprise_url)], ...],
    BeforeValidator(_listed, json_schema_input_type=str | list[str]),
]


class Notify(Section):
    """Apprise URLs for each severity. `${NAME}` stands for an environment variable, to keep secrets out of the file."""

    p1: Receivers = ()
    """Someone should wake up."""
    p2: Receivers = ()
    """Someone should look soon."""
    p3: Receivers = ()
    """Worth recording."""
    info: Receivers = ()
    """Heartbeats, and what operators did."""

    @model_validator(mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value or {}
        lowered = {str(key).lower(): urls for key, urls in value.items()}
        if len(lowered) < len(value):
            raise ValueError("a severity is given twice")
        return lowered


class Baseline(Section):
    quantile: Share = 0.95
    """The baseline is this quantile of what the agent's sessions cost in the same hour of the past 7 days."""
    min_sessions: PositiveCount = 30
    """Past sessions needed before there is a baseline."""
    p3: Multiple | None = 2
    """A session that has cost this many times the baseline raises a P3."""
    p2: Multiple | None = 3
    """And a P2."""
    p1: Multiple | None = 5
    """And a P1."""

    @model_validator(mode="after")
    def _rises(self) -> Self:
        multiples = [multiple for multiple in (self.p3, self.p2, self.p1) if multiple]
        if multiples != sorted(multiples):
            raise ValueError("p3 must be no more than p2, and p2 no more than p1")
        return self


class WarningSigns(Section):
    turns: PositiveCount | None = None
    """Alert on a task of more than this many turns."""
    growth_turns: PositiveCount | None = None
    """Alert when the prompt grows by more than half for this many turns in a row."""
    repeat_rate: Share | None = None
    """Alert when more than this share of recent tool calls are repeats."""
    severity: Annotated[Severity, AnyCase] = "p2"


class Alerts(Section):
    notify: Notify = Notify()
    console_url: str | None = Field(default=None, pattern=r"^https?://[^\s#?]+$")
    """Where people reach the console, for the links in alerts."""
    warn_at: Share = 0.8
    """Warn when a budget is this full."""
    stopped_session: Annotated[Severity, AnyCase] = "p2"
    """The severity of a limit that stops one session. A spent shared budget is always a P1."""
    baseline: Baseline = Baseline()
    signs: WarningSigns = WarningSigns()
    repeat_after: PositiveDuration = 3600
    """A limit that keeps tripping is reported again after this long."""
    burst: PositiveCount = 5
    """Messages that one receiver gets at once; more alerts than that become a digest."""
    digest_every: PositiveDuration = 60
    """The time between messages to one receiver during a storm."""
