"""Lists of sessions: filtered and paged across tenants, and those that burn fastest."""

import heapq
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Literal
from urllib.parse import quote, unquote

from aiohttp import web
from msgspec import Meta

from tokenbrake.admin.context import CONTEXT, SESSION_LIFE, Arguments, Limit, Name, query_of, reply
from tokenbrake.admin.sessions import State, describe, state_of
from tokenbrake.model import Action, to_usd
from tokenbrake.store.names import escape
from tokenbrake.store.reading import END_OF_TIME, Index, Listed, Reader

_SEARCH_SECONDS = 1
_BURNING_SECONDS = 180
_RUNS = re.compile(r"[ -~]+|[^ -~]+")
_FLAGGED_STATES = ("blocked", "stopped", "flagged", "shadow")

Position = tuple[int, str, str]
"""A session's score, escaped tenant and id: the order of a list, from the highest down."""


class Filter(Arguments):
    tenant: Name | None = None
    agent: Name | None = None
    user: Name | None = None
    team: Name | None = None
    model: Name | None = None
    state: State | Literal["flagged", "shadow"] | None = None
    search: Name = ""
    min_usd: Annotated[float, Meta(ge=0)] = 0
    limit: Limit = 50
    cursor: Annotated[str, Meta(pattern=r"^[0-9]{1,15}:[^:]*:[^:]+$")] | None = None

    def tests(self, now: float) -> list[Callable[[Listed], bool]]:
        tests = [_has(field, name) for field, name in self._names().items()]
        if self.state == "shadow":
            tests.append(lambda each: each.record.shadow_action in (Action.WRAP_UP, Action.REFUSE))
        elif self.state and self.state != "flagged":
            tests.append(lambda each: state_of(each.record, now) == self.state)
        if self.min_usd:
            tests.append(lambda each: to_usd(each.record.cost) >= self.min_usd)
        if wanted := self.search.strip().lower():
            tests.append(lambda each: wanted in _searchable(each))
        return tests

    def clue(self) -> str:
        """Text that every match holds as it is stored. Redis knows letter case in ASCII only."""
        runs = [quote(run, safe="@") if run.isascii() else "%" for run in _RUNS.findall(self.search.strip())]
        return max([*self._names().values(), *runs], key=len, default="")

    def _names(self) -> dict[str, str]:
        given = {field: getattr(self, field) for field in ("agent", "user", "team", "model")}
        return {field: escape(name) for field, name in given.items() if name is not None}


class Burning(Arguments):
    tenant: Name | None = None
    limit: Annotated[int, Meta(ge=1, le=100)] = 10


async def list_sessions(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, Filter)
    now, deadline = context.now(), time.monotonic() + _SEARCH_SECONDS
    readers, tests = await context.readers(query.tenant, SESSION_LIFE), query.tests(now)
    index: Index = "flagged" if query.state in _FLAGGED_STATES else "sessions"
    found, cursor = [], None
    async for position, session in _merged(readers, index, _read_cursor(query.cursor), query.clue()):
        if all(test(session) for test in tests):
            found.append(describe(session, now))
        if len(found) == query.limit or time.monotonic() > deadline:
            cursor = ":".join(map(str, position))
            break
    return reply({"sessions": found, "next": cursor})


async def burning(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, Burning)
    readers = await context.readers(query.tenant, _BURNING_SECONDS)
    # The index is in the order of a fading burn, which is near to that of the last minute but not the same.
    found = [each for reader in readers for each in await reader.burning(2 * query.limit)]
    fastest, now = heapq.nlargest(query.limit, found, key=lambda each: each.score), context.now()
    return reply({"sessions": [{**describe(each, now), "usd_per_minute": to_usd(each.score)} for each in fastest]})


class _Head:
    """One tenant's next session. The newest sorts first."""

    def __init__(self, session: Listed, rest: AsyncIterator[Listed]) -> None:
        self.session, self.rest = session, rest
        self.position: Position = session.score, escape(session.tenant), session.id

    def __lt__(self, other: "_Head") -> bool:
        return self.position > other.position


async def _merged(
    readers: Sequence[Reader], index: Index, after: Position, clue: str
) -> AsyncIterator[tuple[Position, Listed]]:
    heads: list[_Head] = []

    async def advance(sessions: AsyncIterator[Listed]) -> None:
        if session := await anext(sessions, None):
            heapq.heappush(heads, _Head(session, sessions))

    for reader in readers:
        await advance(reader.newest_first(index, after[0] + 1, clue))
    while heads:
        head = heapq.heappop(heads)
        if head.position < after:
            yield head.position, head.session
        await advance(head.rest)


def _read_cursor(cursor: str | None) -> Position:
    score, tenant, session = cursor.split(":") if cursor else (str(END_OF_TIME), "", "")
    return int(score), tenant, session


def _has(field: str, value: str) -> Callable[[Listed], bool]:
    return lambda each: getattr(each.record, field) == value


def _searchable(session: Listed) -> str:
    record = session.record
    return unquote(f"{session.id}\n{record.agent}\n{record.user}\n{record.team}\n{record.model}").lower()
