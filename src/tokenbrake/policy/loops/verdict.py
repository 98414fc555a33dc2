"""Asks every detector, and takes the hardest answer."""

from collections.abc import Callable

from tokenbrake.config.loops import Loops, Rule
from tokenbrake.model import ALLOW, Decision, harder
from tokenbrake.policy.loops import limits, progress
from tokenbrake.policy.loops.trail import Trail

Detector = Callable[[Trail, Loops, float, int], Decision | None]

DETECTORS: dict[Rule, Detector] = {
    "progress": progress.lack_of_progress,
    "resends": limits.too_many_resends,
    "same_call": limits.same_call,
    "any_two": limits.any_two_signs,
    "max_turns": limits.too_many_turns,
    "task_timeout": limits.task_too_long,
}


def judge(trail: Trail, rules: Loops, now: float, resends: int = 0) -> Decision:
    """The verdict of the enforced rules. `resends` is how often in a row this very request was already answered."""
    return _hardest(trail, rules, now, resends, shadowed=False)


def judge_shadow(trail: Trail, rules: Loops, now: float, resends: int = 0) -> Decision:
    """What the rules in shadow would have done."""
    return _hardest(trail, rules, now, resends, shadowed=True) if rules.shadow or rules.mode == "shadow" else ALLOW


def _hardest(trail: Trail, rules: Loops, now: float, resends: int, shadowed: bool) -> Decision:
    verdict = ALLOW
    for rule, detector in DETECTORS.items():
        if rules.in_shadow(rule) == shadowed and (decision := detector(trail, rules, now, resends)):
            verdict = harder(verdict, decision)
    return verdict
