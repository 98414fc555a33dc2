"""One session: finding it by its id, and describing it."""

from typing import Any, Literal
from urllib.parse import unquote

from aiohttp import web

from tokenbrake.admin.budgets import budgets_of_session
from tokenbrake.admin.context import CONTEXT, ApiError, Context, reply
from tokenbrake.admin.timeline import describe_timeline
from tokenbrake.model import Action, to_usd
from tokenbrake.store.names import escape, public_id, split_public_id
from tokenbrake.store.reading import Listed, Session

State = Literal["active", "idle", "blocked", "stopped"]

_ACTIVE_SECONDS = 60
# A client that waits gets past these by itself, and `stopped` outlasts a resume only on record.
_PASSING_REASONS = frozenset({"rate_limited", "budget_busy", "budget_unearned", "store_unavailable", "stopped"})


async def show(request: web.Request) -> web.Response:
    return reply(await describe_in_full(request.app[CONTEXT], await find_session(request)))


async def timeline(request: web.Request) -> web.Response:
    session = await find_session(request)
    return reply(describe_timeline(await request.app[CONTEXT].reader(session.tenant).timeline(session.id)))


async def find_session(request: web.Request) -> Listed:
    """By the id as we gave it out, by that id percent-encoded once more, or by the client's own name for it."""
    given = request.rel_url.raw_parts[3]
    readings = split_public_id(given), split_public_id(unquote(given)), ("", escape(unquote(given)))
    for tenant, name in dict.fromkeys(readings):
        if record := await request.app[CONTEXT].reader(tenant).session(name):
            return Listed(tenant, name, record.last, record)
    message = "There is no such session. Sessions are kept for 8 days, and single calls with no id for an hour."
    raise ApiError(404, "not_found", message)


def state_of(record: Session, now: float) -> State:
    if record.stopped is not None:
        return "stopped"
    if record.action in (Action.WRAP_UP, Action.REFUSE) and record.reason not in _PASSING_REASONS and not record.open:
        return "blocked"
    return "active" if record.open or now - record.last / 1000 < _ACTIVE_SECONDS else "idle"


def describe(session: Listed, now: float) -> dict[str, Any]:
    record = session.record
    return {
        "id": public_id(session.tenant, session.id),
        "name": unquote(session.id),
        "tenant": session.tenant,
        **{field: unquote(getattr(record, field)) for field in ("agent", "user", "team", "model")},
        "state": state_of(record, now),
        "stopped_by": record.stopped,
        "started": record.started / 1000,
        "last": record.last / 1000,
        "calls": record.calls,
        "open_calls": record.open,
        "refused_calls": record.refused,
        "estimated_calls": record.estimated,
        "steps": record.entries,
        "turns": record.turns,
        "usd": to_usd(record.cost),
        "usage": {kind: getattr(record, kind) for kind in ("input", "output", "cache_read", "cache_write")},
        "held_tokens": record.held_tokens,
        "held_usd": to_usd(record.held_cost),
        "peak_tokens_per_minute": record.peak_tokens,
        "action": record.action,
        "reason": record.reason,
        "flagged": record.flagged,
        "shadow_action": record.shadow_action,
        "shadow_reason": record.shadow_reason,
    }


async def describe_in_full(context: Context, session: Listed) -> dict[str, Any]:
    budgets = await budgets_of_session(context, session)
    return {**describe(session, context.now()), "mode": context.policy().mode, "budgets": budgets}
