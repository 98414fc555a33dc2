"""The fixed rules: plain thresholds that do not ask whether the agent is getting anywhere."""

from tokenbrake.config.loops import Loops
from tokenbrake.model import Decision
from tokenbrake.policy.loops import notices
from tokenbrake.policy.loops.marks import latest, split
from tokenbrake.policy.loops.trail import Trail, signals


def too_many_resends(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    if rules.max_resends is None or resends < rules.max_resends:
        return None
    what = f"the very same request has been answered {resends} times in a row (loops.max_resends)"
    return notices.refuse("loop_resend", what, "Change the request, or ask an operator to resume the session.")


def too_many_turns(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    if rules.max_turns is None or trail.task.turns < rules.max_turns - 1:
        return None
    intervene = notices.refuse if trail.task.turns >= rules.max_turns else notices.wrap_up
    return intervene("max_turns", f"the task has reached its limit of {rules.max_turns} turns (loops.max_turns)")


def task_too_long(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    if rules.task_timeout is None or not trail.task.started or now - trail.task.started <= rules.task_timeout:
        return None
    return notices.refuse("task_timeout", f"the task has run for over {rules.task_timeout:g} s (loops.task_timeout)")


def same_call(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    if rules.same_call is None:
        return None
    window = split(latest(trail.task.calls, rules.same_call.window))
    counted = [(window.count(call.key), call.name) for call in trail.task.latest]
    times, name = max((entry for entry in counted if rules.tools.get(entry[1]) != "repeatable"), default=(0, ""))
    if times < max(2, rules.same_call.times - 1):
        return None
    intervene = notices.refuse if times >= rules.same_call.times else notices.nudge
    what = f"{notices.tool(name)} was called with the same arguments {times} times in the last {len(window)} calls"
    return intervene("same_call", f"{what} (loops.same_call)")


def any_two_signs(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    if not rules.any_two:
        return None
    signs, found = rules.signs, []
    if trail.task.turns > signs.turns:
        found.append(f"the task has taken {trail.task.turns} turns")
    if signals(trail).growth_streak(signs.growth) >= signs.growth_turns:
        found.append(f"the prompt keeps growing more than {signs.growth:g}-fold a turn")
    if trail.task.unchanged >= signs.unchanged_results:
        found.append(f"the results of {notices.tool(trail.task.latest[0].name)} have stopped changing")
    return notices.refuse("any_two", f"{' and '.join(found)} (loops.any_two)") if len(found) >= 2 else None
