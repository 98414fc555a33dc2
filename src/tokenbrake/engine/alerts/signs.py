"""What a settled call gives cause to say, and how loudly."""

import re
from collections.abc import Iterator

from msgspec import Struct

from tokenbrake.config.alerts import Severity
from tokenbrake.config.limits import Budget
from tokenbrake.engine.alerts.baselines import Usual
from tokenbrake.engine.alerts.posting import Notice, trips_of_budget, trips_of_session
from tokenbrake.model import Action
from tokenbrake.report import CallReport, Level, Standing
from tokenbrake.store.names import escape
from tokenbrake.telemetry.alerts import Alert, spell_usd

_SESSION_LIFE = 8 * 86400
_CROSSING_QUIET = 120
"""One call alone sees a threshold crossed, so this only has to outlast a write that is sent twice."""
_TURNS_FOR_A_REPEAT_RATE = 5
_MEMORY_WARNING, _MEMORY_PAGE = 0.8, 0.95
# Nothing is wrong with the session, or somebody knows already.
_NOT_NEWS = frozenset({"stopped", "store_unavailable", "budget_busy"})
_SLOWED = {
    "rate_limited": "A rate limit is holding a session back",
    "budget_unearned": "A session is spending too fast to earn more budget",
}
_LOOP = ("loop", "A looping agent was stopped")
_TRIPS = {
    "same_call": _LOOP,
    "any_two": _LOOP,
    "agent_cycle": ("cycle", "Agents that delegate in a circle were stopped"),
    "max_turns": ("limit", "A session reached its limit of turns"),
    "task_timeout": ("limit", "A task ran out of time"),
    "call_timeout": ("limit", "A call ran out of time"),
    "stream_repetition": ("loop", "A reply that kept repeating itself was cut"),
}
# What the agent is told to do is of no use to the person on call.
_AROUND_THE_CAUSE = re.compile(r"^\[?tokenbrake\]?:? (?:[\w ]+: )?|\. [A-Z].*|\.$", re.DOTALL)


class Signs(Struct):
    report: CallReport
    standing: Standing
    now: float

    def notices(self, usual: Usual) -> list[Notice]:
        found: list[Notice] = []
        record, signs = self.report.record, self.report.policy.alerts.signs
        if record.reason or record.shadow_reason:
            found += self._of_decisions()
        for level in self.standing.levels:
            if level.added and level.limit:
                found += self._of_budget(level)
        if record.cost and (usual.typical or usual.baseline):
            found += self._among_peers(usual)
        if record.ending != "refused" and (signs.turns or signs.growth_turns or signs.repeat_rate):
            found += self._of_conversation()
        return found

    def _of_decisions(self) -> Iterator[Notice]:
        record = self.report.record
        action = Action.REFUSE if record.ending == "cut" else record.action
        if record.reason in _SLOWED:
            yield self._trip("p3", "slowed", _SLOWED[record.reason])
        elif action is Action.DEGRADE:
            yield self._trip("p3", "degraded", f"A session is on step {record.step} of the degrade ladder")
        elif action is Action.NUDGE:
            yield self._trip("p3", "loop", "An agent was warned that it may be looping")
        elif action in (Action.WRAP_UP, Action.REFUSE) and record.reason not in _NOT_NEWS:
            yield self._stop()
        if record.shadow_action in (Action.WRAP_UP, Action.REFUSE) and record.shadow_reason not in _NOT_NEWS:
            yield self._trip("p3", "shadow", f"Shadow mode would have stopped a session ({record.shadow_reason})")

    def _stop(self) -> Notice:
        report, reason = self.report, self.report.record.reason
        severity, budget = report.policy.alerts.stopped_session, report.limit
        if reason.startswith("loop_"):
            return self._trip(severity, *_LOOP)
        if reason != "budget_spent":
            return self._trip(severity, *_TRIPS.get(reason, ("limit", f"A session was stopped ({reason})")))
        if not budget or budget.scope == "session":
            return self._trip(severity, "budget_spent", "A session has spent its budget")
        notice = self._trip("p1", "budget_spent", f"{_name(budget, report.limit_owner)} is spent")
        notice.subject = trips_of_budget(report.tenant, budget.scope, report.limit_owner)
        return notice

    def _trip(self, severity: Severity, kind: str, title: str) -> Notice:
        cause = _AROUND_THE_CAUSE.sub("", self.report.message)
        alert = self._alert(severity, kind, title, f"Cause: {cause}." if cause else "")
        return Notice(alert, trips_of_session(self.report.session), self.report.policy.alerts.repeat_after)

    def _of_budget(self, level: Level) -> list[Notice]:
        policy, before = self.report.policy, level.spent - level.added
        found = []
        tenths = min(10, 10 * level.spent // level.limit)
        if tenths > 10 * before // level.limit:
            found.append(self._crossing(level, "info", "heartbeat", tenths / 10))
        if before < policy.alerts.warn_at * level.limit <= level.spent:
            found.append(self._crossing(level, "p2", "budget_warning", policy.alerts.warn_at))
        if level.recent >= policy.burn.share * level.limit:
            title = f"{_name(level.budget, level.owner)} is burning fast"
            spent, limit = level.budget.spell(level.recent), level.budget.spell(level.limit)
            detail = f"{spent} of {limit} went within {policy.burn.within:g} s."
            found.append(self._about_budget(level, "p2", "fast_burn", title, detail, policy.alerts.repeat_after))
        return found

    def _crossing(self, level: Level, severity: Severity, kind: str, share: float) -> Notice:
        title = f"{_name(level.budget, level.owner)} is {share:.0%} spent"
        detail = f"{level.budget.spell(level.spent)} of {level.budget.spell(level.limit)}."
        notice = self._about_budget(level, severity, kind, title, detail, _CROSSING_QUIET)
        notice.subject += f":{round(share * level.limit)}"
        return notice

    def _about_budget(
        self, level: Level, severity: Severity, kind: str, title: str, detail: str, quiet: float
    ) -> Notice:
        if severity == "p2" and "shadow" in (self.report.policy.mode, level.budget.mode):
            severity, title = "p3", f"{title}, in shadow mode"
        parts = (escape(self.report.tenant), level.budget.scope, escape(level.owner), level.period, level.budget.unit)
        return Notice(self._alert(severity, kind, title, detail), f"budget:{':'.join(parts)}", quiet)

    def _among_peers(self, usual: Usual) -> Iterator[Notice]:
        policy, cost = self.report.policy, self.standing.cost
        if usual.typical and cost >= policy.burn.outlier_multiple * usual.typical:
            title = f"A session has cost {cost / usual.typical:.0f} times the typical one"
            yield self._once("p3", "outlier", title, f"This agent's median session costs {spell_usd(usual.typical)}.")
        if not usual.baseline:
            return
        rules = policy.alerts.baseline
        # Sessions that name no agent may have nothing in common, which is too weak a ground to wake anyone.
        tiers: dict[Severity, float | None] = {"p1": rules.p1} if self.standing.agent else {}
        tiers |= {"p2": rules.p2, "p3": rules.p3}
        for severity, multiple in tiers.items():
            if multiple and cost >= multiple * usual.baseline:
                title = f"A session has cost {cost / usual.baseline:.1f} times its agent's baseline"
                detail = f"{rules.quantile:.0%} of this agent's past sessions cost {spell_usd(usual.baseline)} or less."
                yield self._once(severity, "baseline", title, detail)
                return

    def _of_conversation(self) -> Iterator[Notice]:
        report, turn = self.report, self.report.record.turn
        signs = report.policy.alerts.signs
        if signs.turns and turn > signs.turns:
            yield self._once(signs.severity, "turns", f"A task has run for more than {signs.turns} turns")
        if signs.growth_turns and report.growth_streak >= signs.growth_turns:
            title = f"A prompt has grown by more than half for {report.growth_streak} turns in a row"
            yield self._once(signs.severity, "growth", title, f"It is now {report.record.input:,} tokens.")
        if signs.repeat_rate and round(report.repeat_rate, 6) > signs.repeat_rate and turn >= _TURNS_FOR_A_REPEAT_RATE:
            yield self._once(
                signs.severity, "repeats", f"{report.repeat_rate:.0%} of an agent's tool calls are repeats"
            )

    def _once(self, severity: Severity, kind: str, title: str, detail: str = "") -> Notice:
        return Notice(self._alert(severity, kind, title, detail), f"session:{self.report.session}", _SESSION_LIFE)

    def _alert(self, severity: Severity, kind: str, title: str, detail: str) -> Alert:
        report, record = self.report, self.report.record
        return Alert(
            at=self.now,
            severity=severity,
            kind=kind,
            title=title,
            detail=detail,
            session=report.session,
            tenant=report.tenant,
            user=record.user,
            team=record.team,
            agent=record.agent,
            calls=self.standing.calls,
            cost=self.standing.cost,
        )


def of_store_memory(used: int, limit: int, now: float, quiet: float) -> Notice | None:
    if not limit or used < _MEMORY_WARNING * limit:
        return None
    alert = Alert(
        at=now,
        severity="p1" if used >= _MEMORY_PAGE * limit else "p2",
        kind="store_memory",
        title=f"Redis is {min(1, used / limit):.0%} full",
        detail=f"{used >> 20:,} of {limit >> 20:,} MB in use. A full Redis admits no calls, so raise its maxmemory.",
    )
    return Notice(alert, "store", quiet)


def _name(budget: Budget, owner: str) -> str:
    period = {None: "", "hour": "hourly ", "day": "daily ", "week": "weekly ", "month": "monthly "}[budget.per]
    if budget.scope == "session":
        return f"A session's {period}budget"
    scope = budget.scope.replace("_", " ")
    return f"The {period}budget of {scope} {owner[:64]}" if owner else f"The {period}budget of callers with no {scope}"
