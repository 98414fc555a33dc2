"""Reads the books for people. Every read is a short script that works while Redis is out of memory."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Literal
from urllib.parse import unquote

from msgspec import Struct
from msgspec.msgpack import Decoder

from tokenbrake.model import Money
from tokenbrake.report import CallRecord
from tokenbrake.store.connection import Client
from tokenbrake.store.names import escape
from tokenbrake.store.scripts import Script

READ = Script("read", ("sessions",), flags="no-writes")
BATCH = 250
END_OF_TIME = 10**15
_FIRST_BATCH = 16
_FULLEST = Script("fullest", flags="allow-oom")
_BINS_PER_DOUBLING = 8
_HOURS_PER_READ = 12
_WHOLE_TIMELINE = 10_000

Index = Literal["sessions", "flagged"]
Unit = Literal["tokens", "cost"]


class Bucket(Struct, gc=False):
    """What one budget's owner has spent in one period."""

    calls: int = 0
    tokens: int = 0
    cost: Money = 0
    held_tokens: int = 0
    held_cost: Money = 0
    granted_tokens: int = 0
    granted_cost: Money = 0
    limit_tokens: int | None = None
    limit_cost: Money | None = None
    ends: int | None = None


class Session(Bucket, gc=False):
    """A session's record, which is also the bucket of its budgets for life. Names are escaped; times are in ms."""

    started: int = 0
    last: int = 0
    user: str = ""
    team: str = ""
    agent: str = ""
    model: str = ""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    estimated: int = 0
    open: int = 0
    refused: int = 0
    entries: int = 0
    turns: int = 0
    peak_tokens: int = 0
    action: str = "allow"
    reason: str = ""
    shadow_action: str = "allow"
    shadow_reason: str = ""
    flagged: str = ""
    stopped: str | None = None


class Listed(Struct, gc=False):
    tenant: str
    id: str
    score: int
    record: Session


class SharedBudget(Struct):
    scope: str
    owner: str
    period: str
    unit: Unit
    bucket: Bucket


class Tally(Struct, array_like=True, gc=False):
    calls: int = 0
    input: int = 0
    output: int = 0
    cost: Money = 0

    def add(self, other: "Tally") -> None:
        self.calls += other.calls
        self.input += other.input
        self.output += other.output
        self.cost += other.cost


class PeerBin(Struct, gc=False):
    """Sessions of one agent that began in one hour of a UTC day, and cost about the same."""

    hour: int
    cost: Money
    """The top of the bin, which is 9% above its bottom."""
    sessions: int


_session = Decoder(Session).decode
_bucket = Decoder(Bucket).decode
_call = Decoder(CallRecord).decode
_tally = Decoder(Tally).decode


def _pairs(flat: Sequence[bytes]) -> Iterator[tuple[bytes, bytes]]:
    return zip(flat[::2], flat[1::2], strict=True)


class Reader:
    """One tenant's books. Session ids are escaped. Every method may raise StoreUnavailableError."""

    def __init__(self, client: Client, tenant: str) -> None:
        self._client, self.tenant = client, tenant

    async def session(self, session: str) -> Session | None:
        packed = await self._read("bucket", "session", session, "")
        return _session(packed) if packed else None

    async def bucket(self, scope: str, owner: str, period: str) -> Bucket:
        packed = await self._read("bucket", scope, owner, period)
        return _bucket(packed) if packed else Bucket()

    async def timeline(self, session: str, count: int = _WHOLE_TIMELINE) -> dict[int, CallRecord]:
        """The latest calls in the order of their ending, by a number that counts from the session's first."""
        total, entries = await self._read("timeline", session, count)
        return dict(enumerate(map(_call, entries), max(0, total - len(entries)) + 1))

    async def newest_first(self, index: Index, before: int = END_OF_TIME, clue: str = "") -> AsyncIterator[Listed]:
        """Sessions whose escaped id and names do not hold `clue`, in any letter case, may be left out."""
        count, below = _FIRST_BATCH, str(before).encode()
        while below:
            rows, below = await self._read("sessions", index, below, count, clue.lower())
            count = min(BATCH, 4 * count)
            for session in self._listed(rows):
                yield session

    async def burning(self, count: int) -> list[Listed]:
        """Scored by the cost of their last minute."""
        return self._listed(await self._read("burning", count))

    async def fullest_budgets(self, batch: int = BATCH) -> AsyncIterator[SharedBudget]:
        rank, seen = 0, batch
        while seen == batch:
            seen, rows = await _FULLEST.run(self._client, self.tenant, rank, batch)
            rank += len(rows)
            for member, packed in rows:
                scope, owner, period, unit = member.decode().split(":")
                yield SharedBudget(scope, unquote(owner), period, unit, _bucket(packed))

    async def spend(self, day: str) -> AsyncIterator[list[tuple[list[str], Tally]]]:
        """In batches: the escaped user, team, agent, key hash and model, with what they used."""
        cursor, seen = None, set[bytes]()
        while cursor != b"0":
            cursor, flat = await self._read("spend", day, cursor or 0, BATCH)
            # A scan may return a field twice.
            fresh = {field: packed for field, packed in _pairs(flat) if field not in seen}
            seen.update(fresh)
            yield [(field.decode().split(" ", 4), _tally(packed)) for field, packed in fresh.items()]

    async def minutes(self, first: int, last: int) -> AsyncIterator[tuple[int, Tally]]:
        """What was spent in each minute since the epoch that saw a call, both ends included."""
        for start in range(first // 60, last // 60 + 1, _HOURS_PER_READ):
            hours = await self._read("series", start, min(last // 60, start + _HOURS_PER_READ - 1))
            for hour, flat in enumerate(hours, start):
                for field, packed in _pairs(flat):
                    if first <= (minute := hour * 60 + int(field)) <= last:
                        yield minute, _tally(packed)

    async def peers(self, agent: str, day: int) -> list[PeerBin]:
        bins = []
        for field, sessions in _pairs(await self._read("peers", escape(agent), day)):
            hour, number = map(int, field.split(b":"))
            if int(sessions) > 0:
                bins.append(PeerBin(hour, round(2 ** ((number + 1) / _BINS_PER_DOUBLING)), int(sessions)))
        return bins

    def _listed(self, rows: list[tuple[bytes, bytes | int, bytes]]) -> list[Listed]:
        return [Listed(self.tenant, name.decode(), int(score), _session(packed)) for name, score, packed in rows]

    async def _read(self, *args: bytes | str | int) -> Any:
        return await READ.run(self._client, self.tenant, *args)
