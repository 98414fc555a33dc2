"""The budgets and rates that a call answers to, as the store names them."""

from tokenbrake.config.limits import Budget
from tokenbrake.config.policy import Policy
from tokenbrake.policy.identity import Caller
from tokenbrake.policy.periods import period_at
from tokenbrake.store.messages import Account, BudgetRef, RateRef
from tokenbrake.store.names import escape


def open_account(
    policy: Policy, caller: Caller, call: str, opening: str, now: float
) -> tuple[Account, tuple[Budget, ...]]:
    """The account, and the policy's budget behind each of its own."""
    shadow = policy.mode == "shadow"
    budgets = policy.budgets
    refs = [_budget_ref(budget, budget.scope, _owner(caller, budget.scope), policy, now) for budget in budgets]
    if not caller.session:
        of_session = tuple(budget for budget in budgets if budget.scope == "session")
        refs += [_budget_ref(budget, "opening", opening, policy, now) for budget in of_session]
        budgets += of_session
    rates = [
        RateRef(
            rate.scope,
            _owner(caller, rate.scope),
            rate.unit,
            rate.window * 1000,
            rate.limit,
            rate.degrades,
            shadow or rate.mode == "shadow" or (rate.degrades and policy.degrade.mode == "shadow"),
        )
        for rate in policy.rates
    ]
    user, team, agent = escape(caller.user), escape(caller.team), escape(caller.agent)
    account = Account(
        session=escape(caller.session) or f"auto-{call}",
        user=user,
        team=team,
        agent=agent,
        payer=f"{user} {team} {agent} {caller.api_key}",
        day=period_at(now, "day", policy.timezone)[0],
        budgets=refs,
        rates=rates,
        burn_window=max(1, round(policy.burn.within * 1000)),
        burn_share=policy.burn.share,
        inferred=not caller.session,
        parent_session=escape(caller.parent_session) or None,
    )
    return account, budgets


def _owner(caller: Caller, scope: str) -> str:
    # The store fills in the session, which only it may know.
    return "" if scope == "session" else escape(caller.id_for(scope))


def _budget_ref(budget: Budget, scope: str, owner: str, policy: Policy, now: float) -> BudgetRef:
    is_opening = scope == "opening"
    per = budget.per or ("day" if is_opening else None)
    period, ends = period_at(now, per, policy.timezone) if per else ("", 0)
    start = None if is_opening else budget.starting_limit or None
    shadow = "shadow" in (policy.mode, budget.mode)
    return BudgetRef(scope, owner, period, budget.unit, budget.limit, ends * 1000 or None, start, shadow)
