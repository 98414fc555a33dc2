"""The default detector. A turn that brings nothing new uses up a share of one allowance; news gives some back."""

from collections.abc import Sequence

from tokenbrake.config.loops import Loops
from tokenbrake.model import Decision
from tokenbrake.policy.loops import notices
from tokenbrake.policy.loops.findings import NEWS, Finding, share, weigh
from tokenbrake.policy.loops.results import Outcome, Result
from tokenbrake.policy.loops.steps import Reply
from tokenbrake.policy.loops.trail import NUDGE_AT, Task, Trail

_KEPT_AFTER_NEWS = 0.6
_SHORTEST_STALL = 3
"""Turns in a row without news before any stop."""
_ALMOST = 0.999

_PATTERNS = {
    "repeat": "{tool} keeps being called for the same result",
    "same_error": "{tool} keeps failing",
    "no_results": "{tool} keeps finding nothing new",
    "endless_wait": "{tool} keeps being polled, with no change",
    "dialogue": "the same messages keep going back and forth",
}


def observe_calls(task: Task, reply: Reply, results: Sequence[Result], rules: Loops) -> None:
    task.unchanged = task.unchanged + 1 if all(result.exact in task.results for result in results) else 0
    task.waiting = max(0, task.waiting - 1)
    pairs = zip(reply.calls, results, strict=True)
    findings = [weigh(task, call, result, reply, rules) for call, result in pairs]
    # Calls made together are as good as the best of them.
    finding = NEWS if NEWS in findings else min(findings, key=lambda each: each.adds + each.defers)
    task.stale_calls = len(findings) + (task.stale_calls if finding.pattern else 0)
    _apply(task, finding)


def observe_talk(task: Task, reply: Reply, hears_new: bool, says_new: bool, answer: Result, rules: Loops) -> None:
    """A reply that asked for no action, answered by something other than a new human message."""
    allow = rules.progress
    if task.strikes:
        finding = Finding(task.pattern, task.tool)
    elif not hears_new and not says_new:
        finding = Finding("dialogue", adds=share(allow.repeats if reply.reasoned else allow.rechecks), closes=True)
    elif not hears_new and (answer.failed or answer.outcome is Outcome.EMPTY):
        finding = Finding("dialogue", adds=share(allow.attempts))
    else:
        finding, task.stale_calls = NEWS, 0
    _apply(task, finding)


def observe_goodbyes(task: Task, rules: Loops) -> None:
    """Both sides took their leave, in whatever words, and yet the conversation went on."""
    _apply(task, Finding("dialogue", adds=share(rules.progress.rechecks)))


def _apply(task: Task, finding: Finding) -> None:
    task.last_concern = task.concern
    if not finding.pattern:
        task.stall = min(task.stall, 1) * _KEPT_AFTER_NEWS
        task.deferred = task.run = task.strikes = task.failures = 0
        return
    if not task.run and task.stall < NUDGE_AT / 4:
        task.onset = task.turns
    task.pattern, task.tool = finding.pattern, finding.tool
    task.run += 1
    task.stall += finding.adds
    task.deferred += finding.defers
    if finding.closes:
        task.stall, task.deferred = task.stall + task.deferred, 0
    # No agent is stopped without a nudge first.
    if task.run < _SHORTEST_STALL or task.last_concern < NUDGE_AT:
        task.stall = min(task.stall, _ALMOST)
    task.strikes += task.stall >= 1


def lack_of_progress(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    task = trail.task
    if not rules.progress.enabled or task.concern < NUDGE_AT:
        return None
    reason, what = f"loop_{task.pattern}", _PATTERNS[task.pattern].format(tool=notices.tool(task.tool))
    if task.strikes > 1:
        return notices.refuse(reason, what)
    if task.strikes:
        return notices.wrap_up(reason, what)
    # A slow stall, such as a long wait, is nudged at each further tenth of the allowance, not on every turn.
    return notices.nudge(reason, what) if int(task.concern * 10) > int(task.last_concern * 10) else None
