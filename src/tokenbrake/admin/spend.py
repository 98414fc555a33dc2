"""What was spent: by scope as JSON or CSV, and over time."""

import asyncio
import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from operator import itemgetter
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from aiohttp import web
from msgspec import Meta, field

from tokenbrake.admin.context import (
    CONTEXT,
    DAY,
    LEDGER_LIFE,
    Arguments,
    BadRequestError,
    Context,
    Name,
    query_of,
    reply,
)
from tokenbrake.model import NANOS_PER_USD, to_usd
from tokenbrake.policy.periods import period_at
from tokenbrake.store.names import escape
from tokenbrake.store.reading import Tally

COLUMNS = ("user", "team", "agent", "api_key", "model", "tenant", "day")
_MOST_POINTS = 170
_MINUTES_PER_POINT = (1, 5, 15, 60)
# A spreadsheet whose list separator is the semicolon or the tab starts a new cell after each of those too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-+=@－＋＝＠])")

Groups = dict[tuple[str, ...], Tally]


class ByScope(Arguments):
    by: str = "agent"
    first: date | None = field(default=None, name="from")
    last: date | None = field(default=None, name="to")
    days: Annotated[int, Meta(ge=1)] = 7
    """Stands in for `from`."""
    tenant: Name | None = None
    format: Literal["json", "csv"] = "json"
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class Series(Arguments):
    tenant: Name | None = None
    minutes: Annotated[int, Meta(ge=1, le=7 * 1440)] = 60


async def by_scope(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, ByScope)
    columns = list(dict.fromkeys(name.strip().lower() for name in query.by.split(",")))
    if not set(columns) <= set(COLUMNS):
        raise BadRequestError(f"`by` takes one or more of {', '.join(COLUMNS)}, with commas between.")
    days = _days(context, query)
    groups = await _add_up(context, query.tenant, days, columns)
    # Calls are served on this event loop, and there may be a group for every user.
    ranked, total = await asyncio.to_thread(_rank, groups)
    if query.format == "csv":
        disposition = f'attachment; filename="tokenbrake-spend-{days[0]}-to-{days[-1]}.csv"'
        text = await asyncio.to_thread(as_csv, columns, ((names, groups[names]) for names in ranked))
        return web.Response(text=text, content_type="text/csv", headers={"content-disposition": disposition})
    rows = [
        {**dict(zip(columns, map(unquote, names), strict=True)), **_figures(groups[names])}
        for names in ranked[: query.limit]
    ]
    span = {"from": days[0], "to": days[-1], "timezone": context.policy().timezone}
    return reply({**span, "by": columns, "rows": rows, "row_count": len(groups), "total": _figures(total)})


async def series(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, Series)
    width = next(each for each in _MINUTES_PER_POINT if query.minutes <= each * _MOST_POINTS)
    last = int(context.now() // 60)
    first = (last // width - (query.minutes - 1) // width) * width
    points, total = [Tally() for _ in range(first, last + 1, width)], Tally()
    for reader in await context.readers(query.tenant, query.minutes * 60 + 60):
        async for minute, tally in reader.minutes(first, last):
            points[(minute - first) // width].add(tally)
            total.add(tally)
    rows = [{"at": (first + index * width) * 60, **_figures(tally)} for index, tally in enumerate(points)]
    return reply({"seconds_per_point": width * 60, "points": rows, "total": _figures(total)})


def as_csv(columns: Sequence[str], groups: Iterable[tuple[tuple[str, ...], Tally]]) -> str:
    # The byte order mark is what makes Excel read UTF-8.
    text = io.StringIO()
    text.write("\ufeff")
    writer = csv.writer(text)
    writer.writerow([*columns, "calls", "input_tokens", "output_tokens", "usd"])
    for names, tally in groups:
        cells = (_FORMULA.sub(r"\1'", unquote(name)) for name in names)
        writer.writerow([*cells, tally.calls, tally.input, tally.output, f"{tally.cost / NANOS_PER_USD:.9f}"])
    return text.getvalue()


def _days(context: Context, query: ByScope) -> list[str]:
    today = date.fromisoformat(period_at(context.now(), "day", context.policy().timezone)[0])
    last = query.last or today
    first = query.first or date.fromordinal(max(1, last.toordinal() - query.days + 1))
    if not 0 <= (last - first).days < LEDGER_LIFE // DAY:
        raise BadRequestError(f"`from` must not be after `to`, and they span {LEDGER_LIFE // DAY} days at most.")
    return [str(first + timedelta(days)) for days in range((last - first).days + 1)]


async def _add_up(context: Context, tenant: str | None, days: Sequence[str], columns: Sequence[str]) -> Groups:
    groups: Groups = defaultdict(Tally)
    positions = [COLUMNS.index(name) for name in columns]
    pick = itemgetter(*positions) if len(positions) > 1 else lambda names: (names[positions[0]],)
    for reader in await context.readers(tenant, LEDGER_LIFE):
        for day in days:
            place = [escape(reader.tenant), day]
            async for batch in reader.spend(day):
                for names, tally in batch:
                    groups[pick(names + place)].add(tally)
    return groups


def _rank(groups: Groups) -> tuple[list[tuple[str, ...]], Tally]:
    total = Tally()
    for tally in groups.values():
        total.add(tally)
    return sorted(groups, key=lambda names: -groups[names].cost), total


def _figures(tally: Tally) -> dict[str, Any]:
    return {"calls": tally.calls, "input": tally.input, "output": tally.output, "usd": to_usd(tally.cost)}
