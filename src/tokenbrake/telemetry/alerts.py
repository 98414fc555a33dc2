"""An alert, and the message that people get about one or several."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import quote

from msgspec import Struct

from tokenbrake.config.alerts import SEVERITIES, Severity
from tokenbrake.model import Money, to_usd

_LONGEST_NAME = 64
_LONGEST_SENTENCE = 300
_LISTED_IN_A_DIGEST = 3
# Each has a meaning in some chat's markup. Its full-width twin reads the same and has none.
_MARKUP = re.compile(r"[<>@#&*`~|\[\]\\]|:(?=\S\S*:|//)|(?<![^\W_])_|_(?![^\W_])")
_FULL_WIDTH_OFFSET = 0xFEE0
_DOT_OF_A_DOMAIN = re.compile(r"(?<=\w)\.(?=[^\W\d_]{2})")


class Alert(Struct, kw_only=True):
    """Its text may hold what clients chose, and is made inert only on its way to a chat."""

    at: float
    severity: Severity
    kind: str
    title: str
    detail: str = ""
    session: str = ""
    """The id in the admin API."""
    tenant: str = ""
    user: str = ""
    team: str = ""
    agent: str = ""
    calls: int = 0
    cost: Money = 0
    """What the session had spent."""


class Message(Struct):
    severity: Severity
    title: str
    body: str


def inert(text: str, longest: int = _LONGEST_SENTENCE) -> str:
    """One line that cannot mention anybody, become a link or change how the rest looks."""
    text = text if len(text) <= longest else text[: longest - 1] + "…"
    text = "".join(" " if unicodedata.category(char)[0] in "CZ" else char for char in text)
    text = _MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), text)
    return _DOT_OF_A_DOMAIN.sub("\N{ONE DOT LEADER}", text)


def spell_usd(cost: Money) -> str:
    usd = to_usd(cost)
    return f"{usd:,.2f} USD" if usd >= 0.1 or not usd else f"{usd:.4f} USD"


def compose(alerts: Sequence[Alert], unlisted: int, console_url: str) -> Message:
    """`unlisted` counts further alerts, of which nothing else is known."""
    severity = max((alert.severity for alert in alerts), key=SEVERITIES.index)
    label = f"tokenbrake {severity.upper()}"
    console_url = console_url.rstrip("/")
    if len(alerts) == 1 and not unlisted:
        alert = alerts[0]
        # The link comes early, because a pager cuts a long message short.
        lines = [_who(alert), _how_much(alert), _link(alert, console_url), inert(alert.detail)]
        return Message(severity, f"{label}: {inert(alert.title)}", "\n".join(filter(None, lines)))

    kinds = Counter(alert.kind.replace("_", " ") for alert in alerts).most_common()
    lines = [", ".join(f"{count} × {kind}" for kind, count in kinds), f"{console_url}/#/alerts", "The costliest:"]
    for alert in sorted(alerts, key=lambda each: -each.cost)[:_LISTED_IN_A_DIGEST]:
        lines += [f"• {inert(alert.title)}. {_who(alert)} {spell_usd(alert.cost)}", _link(alert, console_url)]
    return Message(severity, f"{label}: {len(alerts) + unlisted:,} alerts since {_time(alerts[0])}", "\n".join(lines))


def _who(alert: Alert) -> str:
    names = {"agent": alert.agent, "user": alert.user, "team": alert.team, "tenant": alert.tenant}
    known = [f"{scope} {inert(name, _LONGEST_NAME)}" for scope, name in names.items() if name]
    return f"Who: {', '.join(known)}." if known else ""


def _how_much(alert: Alert) -> str:
    if not alert.session:
        return f"At {_time(alert)}."
    calls = f"{alert.calls:,} call{'' if alert.calls == 1 else 's'}"
    return f"Session: {spell_usd(alert.cost)} in {calls}, at {_time(alert)}."


def _time(alert: Alert) -> str:
    return f"{datetime.fromtimestamp(alert.at, UTC):%Y-%m-%d %H:%M} UTC"


def _link(alert: Alert, console_url: str) -> str:
    # Chats end a link before punctuation, or take it for markup.
    session = re.sub(r"[_.~]|-$", lambda found: f"%{ord(found[0]):02X}", quote(alert.session, safe=""))
    return f"{console_url}/#/sessions/{session}" if session else f"{console_url}/"
