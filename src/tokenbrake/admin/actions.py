"""Stop, resume and grant. Each is written with its audit entry, then logged and announced."""

import secrets
from contextlib import suppress
from typing import Annotated, Literal

import structlog
from aiohttp import web
from msgspec import Meta, to_builtins

from tokenbrake.admin.budgets import SharedScope, describe_budget, every_budget, period_of, policy_for
from tokenbrake.admin.context import CONTEXT, TOKEN, ApiError, Arguments, BadRequestError, Context, Name, body_of, reply
from tokenbrake.admin.sessions import describe, describe_in_full, find_session
from tokenbrake.config.limits import Budget, Period
from tokenbrake.engine.alerts.posting import Notice, post, trips_of_budget, trips_of_session
from tokenbrake.model import to_money
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import BudgetRef
from tokenbrake.store.names import escape, public_id
from tokenbrake.store.operating import AuditEntry, Order, operate
from tokenbrake.store.outbox import Outbox
from tokenbrake.telemetry.alerts import Alert

_CALLS_WHOSE_THREADS_ARE_KEPT = 8
log = structlog.get_logger()


class Grant(Arguments):
    usd: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None
    tokens: Annotated[int, Meta(ge=1, le=10**12)] | None = None
    per: Period | Literal["life"] | None = None

    def __post_init__(self) -> None:
        if (self.usd is None) == (self.tokens is None):
            raise ValueError("give exactly one of `usd` and `tokens`")

    @property
    def amount(self) -> int:
        return self.tokens or to_money(self.usd or 0)


class SharedGrant(Grant, kw_only=True):
    scope: SharedScope
    id: Name
    tenant: Name = ""


async def stop(request: web.Request) -> web.Response:
    return await _act_on_session(request, "stop")


async def resume(request: web.Request) -> web.Response:
    return await _act_on_session(request, "resume")


async def grant_to_session(request: web.Request) -> web.Response:
    return await _act_on_session(request, "grant", await body_of(request, Grant))


async def grant_to_budget(request: web.Request) -> web.Response:
    context, by, grant = request.app[CONTEXT], request[TOKEN].name, await body_of(request, SharedGrant)
    tenant = grant.id if grant.scope == "tenant" else grant.tenant
    budgets = _budgets_to_raise(context, grant, {"tenant": tenant, grant.scope: grant.id}, grant.scope)
    refs = [_ref(context, budget, escape(grant.id)) for budget in budgets]
    entry = AuditEntry(context.now(), by, "grant", tenant, grant.scope, grant.id, grant.tokens, grant.usd)
    await operate(context.ledger.client, Order(by, budgets=refs, amount=grant.amount), entry)
    title = f"{by} granted {budgets[0].spell(grant.amount)} to {grant.scope.replace('_', ' ')} {grant.id}"
    alert = Alert(at=entry.at, severity="info", kind="operator", title=title, tenant=tenant)
    await _announce(context, entry, alert, trips_of_budget(tenant, grant.scope, grant.id))

    rows = []
    for budget, ref in zip(budgets, refs, strict=True):
        bucket = await context.reader(tenant).bucket(ref.scope, ref.id, ref.period)
        rows.append(describe_budget(context, budget, tenant, grant.id, bucket, getattr(bucket, f"limit_{ref.unit}")))
    return reply({"budgets": rows})


async def _act_on_session(
    request: web.Request, action: Literal["stop", "resume", "grant"], grant: Grant | None = None
) -> web.Response:
    context, by, session = request.app[CONTEXT], request[TOKEN].name, await find_session(request)
    name, order = public_id(session.tenant, session.id), Order(by, session.id)
    entry = AuditEntry(context.now(), by, action, session.tenant, "session", name)
    title = f"{by} resumed a session"
    if grant:
        budgets = _budgets_to_raise(context, grant, {}, "session")
        order.budgets, order.amount = [_ref(context, budget, session.id) for budget in budgets], grant.amount
        entry.tokens, entry.usd = grant.tokens, grant.usd
        title = f"{by} granted {budgets[0].spell(grant.amount)} to a session"
    elif action == "stop":
        calls = await context.reader(session.tenant).timeline(session.id, _CALLS_WHOSE_THREADS_ARE_KEPT)
        order.threads, title = list({call.thread for call in calls.values()}), f"{by} stopped a session"
    if not await operate(context.ledger.client, order, entry):
        raise ApiError(404, "not_found", "The session has just expired.")

    known = describe(session, entry.at)
    who = {field: known[field] for field in ("tenant", "user", "team", "agent", "calls")}
    alert = Alert(
        at=entry.at, severity="info", kind="operator", title=title, session=name, cost=session.record.cost, **who
    )
    await _announce(context, entry, alert, trips_of_session(name))
    return reply(await describe_in_full(context, await find_session(request)))


def _budgets_to_raise(context: Context, grant: Grant, owners: dict[str, str], scope: str) -> list[Budget]:
    """One for each period. A grant that no budget would feel is a mistake."""
    policy = context.policy()
    of_scope = [each for each in (*every_budget(policy), *policy_for(policy, owners).budgets) if each.scope == scope]
    unit = "tokens" if grant.tokens else "cost"
    raised = {each.per: each for each in of_scope if each.unit == unit and grant.per in (None, each.per or "life")}
    if raised:
        return list(raised.values())
    others = ", ".join(sorted({_spell_kind(each.unit, each.per or "life") for each in of_scope}))
    instead = f"; it has one {others}" if others else ""
    raise BadRequestError(f"The policy has no {scope} budget {_spell_kind(unit, grant.per)}{instead}.")


def _spell_kind(unit: str, per: str | None) -> str:
    period = {None: "", "life": " for life"}.get(per, f" per {per}")
    return f"in {'tokens' if unit == 'tokens' else 'USD'}{period}"


def _ref(context: Context, budget: Budget, owner: str) -> BudgetRef:
    period, ends = period_of(budget, context.policy(), context.now())
    return BudgetRef(budget.scope, owner, period, budget.unit, budget.limit, ends * 1000 or None)


async def _announce(context: Context, entry: AuditEntry, alert: Alert, clears: str) -> None:
    log.info("audit", **to_builtins(entry))
    notice = Notice(alert, f"operator:{secrets.token_hex(8)}", quiet=1, clears=clears)
    # The action has been taken, and an error now would invite a second grant.
    with suppress(StoreUnavailableError):
        await post(Outbox(context.ledger.client), context.policy().alerts.notify, [notice])
