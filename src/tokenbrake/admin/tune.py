"""Feeds the past days' sessions to the tuner."""

from typing import Annotated
from urllib.parse import unquote

from aiohttp import web
from msgspec import Meta

from tokenbrake.admin.context import CONTEXT, DAY, Arguments, Name, query_of, reply
from tokenbrake.admin.timeline import is_loop
from tokenbrake.policy.tuning import MIN_SESSIONS, Tuner


class Filter(Arguments):
    tenant: Name | None = None
    agent: Name | None = None
    days: Annotated[int, Meta(ge=1, le=8)] = 7


async def suggest(request: web.Request) -> web.Response:
    context, query, tuner = request.app[CONTEXT], query_of(request, Filter), Tuner()
    since = (context.now() - query.days * DAY) * 1000
    for reader in await context.readers(query.tenant, query.days * DAY):
        async for session in reader.newest_first("sessions"):
            record = session.record
            if session.score < since:
                break
            if record.calls and query.agent in (None, agent := unquote(record.agent)):
                is_runaway = record.stopped is not None or is_loop(record.flagged)
                tuner.add(agent, record.peak_tokens, record.turns, is_runaway)
    # A list in a policy replaces the one before it, so what is pasted has to bring these along.
    others = [rate for rate in context.policy().rates if rate.kind != ("session", "tokens", "minute")]
    return reply(
        {
            "days": query.days,
            "sessions": tuner.sessions,
            "sessions_needed": MIN_SESSIONS,
            "tokens_per_minute": tuner.tokens_per_minute.suggest(),
            "max_turns": tuner.turns.suggest(),
            "other_rates": [rate.model_dump(exclude_defaults=True) for rate in others],
        }
    )
