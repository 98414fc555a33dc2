"""Calendar periods in a time zone."""

from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from tokenbrake.config.limits import Period

# Every zone's offset is a multiple of this, so no period ends inside such a span.
_QUARTER_HOUR = 900


def period_at(now: float, per: Period, zone: str) -> tuple[str, int]:
    """The label of the period that holds this moment, and when it ends, in seconds since the epoch."""
    return _period(int(now) // _QUARTER_HOUR * _QUARTER_HOUR, per, zone)


@lru_cache(maxsize=64)
def _period(now: int, per: Period, zone: str) -> tuple[str, int]:
    local = datetime.fromtimestamp(now, ZoneInfo(zone))
    today = local.date()
    if per == "hour":
        # `fold` tells apart the two hours that share a name when clocks go back.
        return f"{local:%Y-%m-%dT%H}" + "b" * local.fold, now + 3600 - local.minute * 60
    if per == "day":
        label, next_start = today.isoformat(), today + timedelta(days=1)
    elif per == "week":
        label, next_start = f"{today:%G-W%V}", today + timedelta(days=7 - today.weekday())
    else:
        label, next_start = f"{today:%Y-%m}", date(today.year + today.month // 12, today.month % 12 + 1, 1)
    return label, int(datetime.combine(next_start, time(), local.tzinfo).timestamp())
