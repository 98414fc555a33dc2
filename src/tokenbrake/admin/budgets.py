"""How full budgets are: the shared ones, and those that one session answers to."""

import heapq
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import unquote

from aiohttp import web

from tokenbrake.admin.context import CONTEXT, LEDGER_LIFE, Arguments, Context, Limit, Name, query_of, reply
from tokenbrake.config.limits import Budget
from tokenbrake.config.policy import Policy
from tokenbrake.model import to_usd
from tokenbrake.policy.identity import Caller
from tokenbrake.policy.periods import period_at
from tokenbrake.policy.selection import selects
from tokenbrake.store.names import escape
from tokenbrake.store.reading import BATCH, Bucket, Listed

SharedScope = Literal["user", "team", "agent", "api_key", "ip", "tenant"]
_PREFIXES = {"spent": "", "held": "held_", "granted": "granted_"}


class Filter(Arguments):
    tenant: Name | None = None
    scope: SharedScope | None = None
    id: Name | None = None
    limit: Limit = 50


async def list_budgets(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, Filter)
    policy, now = context.policy(), context.now()
    # The store also remembers budgets that have since left the policy.
    current = {f"{each.scope} {each.unit} {period_of(each, policy, now)[0]}": each for each in every_budget(policy)}
    rows = []
    for reader in await context.readers(query.tenant, LEDGER_LIFE):
        wanted = query.limit
        async for found in reader.fullest_budgets(BATCH if query.scope or query.id else min(BATCH, wanted)):
            budget = current.get(f"{found.scope} {found.unit} {found.period}")
            if budget and query.scope in (None, found.scope) and query.id in (None, found.owner):
                limit = getattr(found.bucket, f"limit_{found.unit}")
                rows.append(describe_budget(context, budget, reader.tenant, found.owner, found.bucket, limit))
                if not (wanted := wanted - 1):
                    break
    return reply({"budgets": heapq.nlargest(query.limit, rows, key=lambda row: row["share"])})


async def budgets_of_session(context: Context, session: Listed) -> list[dict[str, Any]]:
    """Its own, and those of its user, team, agent and tenant. A session's record names no key or address."""
    record, now, reader = session.record, context.now(), context.reader(session.tenant)
    owners = {scope: unquote(getattr(record, scope)) for scope in ("user", "team", "agent")}
    owners |= {"session": unquote(session.id), "tenant": session.tenant}
    policy = policy_for(context.policy(), owners, unquote(record.model))
    rows = []
    for budget in policy.budgets:
        if (owner := owners.get(budget.scope)) is not None:
            period = period_of(budget, policy, now)[0]
            is_record = budget.scope == "session" and not period
            bucket = record if is_record else await reader.bucket(budget.scope, escape(owner), period)
            rows.append(describe_budget(context, budget, session.tenant, owner, bucket, budget.limit))
    return rows


def describe_budget(
    context: Context, budget: Budget, tenant: str, owner: str, bucket: Bucket, limit: int
) -> dict[str, Any]:
    policy = context.policy()
    period, ends = period_of(budget, policy, context.now())
    amounts = {name: getattr(bucket, prefix + budget.unit) for name, prefix in _PREFIXES.items()}
    amounts["limit"] = limit + amounts["granted"]
    return {
        "tenant": tenant,
        "scope": budget.scope,
        "id": owner,
        "per": budget.per,
        "period": period,
        "resets": ends or None,
        "unit": "tokens" if budget.unit == "tokens" else "usd",
        **{name: amount if budget.unit == "tokens" else to_usd(amount) for name, amount in amounts.items()},
        "share": amounts["spent"] / amounts["limit"] if amounts["limit"] else 1.0,
        "shadow": "shadow" in (policy.mode, budget.mode),
    }


def every_budget(policy: Policy) -> Iterator[Budget]:
    """Those of overrides first, so that in a dict the policy's own wins."""
    for override in policy.overrides:
        yield from override.budgets
    yield from policy.budgets


def policy_for(policy: Policy, owners: dict[str, str], model: str = "") -> Policy:
    """With the overrides that these ids select. Those that a header selects are known only during a call."""
    caller = Caller(**dict.fromkeys(Caller.__struct_fields__, "") | owners)
    return policy.overridden([each for each in policy.overrides if selects(each.when, caller, model, {})])


def period_of(budget: Budget, policy: Policy, now: float) -> tuple[str, int]:
    return period_at(now, budget.per, policy.timezone) if budget.per else ("", 0)
