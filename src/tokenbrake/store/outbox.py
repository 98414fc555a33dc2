"""Alerts in Redis: what has been said, the recent ones, and each receiver's queue."""

import secrets
from collections.abc import Sequence

from msgspec import Struct
from msgspec.msgpack import encode

from tokenbrake.store.connection import Client
from tokenbrake.store.reading import READ
from tokenbrake.store.scripts import Script

_RAISE = Script("raise", ("sessions",), flags="allow-oom")
_OUTBOX = Script("outbox", flags="allow-oom")
_HOME = ""


class Envelope(Struct, omit_defaults=True):
    """Alerts of one kind about one subject are said once in `quiet` ms, unless their rank rises."""

    subject: str
    kind: str
    rank: int
    quiet: int
    severity: str
    receivers: list[str]
    session: str | None = None
    """The public id of the session in whose history the alert belongs."""
    clears: str | None = None
    """A subject about which everything may be said again."""


class Claim(Struct):
    receiver: str
    id: str
    alerts: list[bytes]
    unlisted: int
    """Further alerts, for which the queue had no room."""


class Outbox:
    """Every method may raise StoreUnavailableError."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def add(self, alerts: Sequence[tuple[Envelope, bytes]]) -> list[bool]:
        """Whether each was new."""
        args = (part for envelope, alert in alerts for part in (encode(envelope), alert))
        return [bool(is_new) for is_new in await _RAISE.run(self._client, _HOME, *args)]

    async def claim(self, receiver: str, burst: int, every: float) -> Claim | None:
        """The receiver's next message, which no other worker gets for a minute."""
        name = secrets.token_hex(8)
        reply = await _OUTBOX.run(self._client, _HOME, "claim", receiver, name, burst, max(1, round(every * 1000)))
        return Claim(receiver, name, reply[1], reply[0]) if reply else None

    async def finish(self, claim: Claim, sent: bool) -> None:
        """Safe to repeat. A message that was not sent is offered again after a pause that doubles."""
        await _OUTBOX.run(self._client, _HOME, "sent" if sent else "failed", claim.receiver, claim.id)

    async def recent(self, severity: str, count: int) -> list[bytes]:
        alerts: list[bytes] = await READ.run(self._client, _HOME, "alerts", severity, count)
        return alerts

    async def history(self, session: str) -> list[bytes]:
        alerts: list[bytes] = await READ.run(self._client, _HOME, "history", session)
        return alerts
