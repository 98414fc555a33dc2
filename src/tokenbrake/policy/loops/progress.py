"""The default detector. A turn that brings nothing new uses up a share of one allowance; news gives some back."""

from collections.abc import Sequence

from msgspec import Struct

from tokenbrake.config.loops import Loops
from tokenbrake.model import Decision
from tokenbrake.policy.loops import notices
from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import joined, latest, remember
from tokenbrake.policy.loops.results import Outcome, Result
from tokenbrake.policy.loops.steps import Reply
from tokenbrake.policy.loops.trail import NUDGE_AT, Task, Trail

K = dict(keep=0.6, recheck=0, frecheck=0.5, run=3, ladder=1, neutral=1)
_WAIT_LASTS = 4
_ALMOST = 0.999
_COUNTS_KEPT = 8

_PATTERNS = {
    "repeat": "{tool} keeps being called for the same result",
    "same_error": "{tool} keeps failing",
    "no_results": "{tool} keeps finding nothing new",
    "endless_wait": "{tool} keeps being polled, with no change",
    "dialogue": "the same messages keep going back and forth",
}


class Finding(Struct, frozen=True):
    """What one call or message does to the stall. With no pattern, it is news."""

    pattern: str = ""
    tool: str = ""
    adds: float = 0
    defers: float = 0
    """Added only if the calls turn out to go round with no news between them."""
    closes: bool = False
    """They did go round."""


NEWS = Finding()


def observe_calls(task: Task, reply: Reply, results: Sequence[Result], rules: Loops) -> None:
    task.unchanged = task.unchanged + 1 if all(result.exact in task.results for result in results) else 0
    task.waiting = max(0, task.waiting - 1)
    findings = []
    for call, result in zip(reply.calls, results, strict=True):
        again = call.key in task.calls
        finding = _weigh_again(task, call, result, reply.reasoned, rules) if again else _weigh_first(task, call, result, rules)
        _record(task, call, result, again)
        findings.append(finding)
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
        finding = Finding("dialogue", adds=_share(allow.repeats if reply.reasoned else allow.rechecks), closes=True)
    elif not hears_new and answer.failed:
        finding = Finding("dialogue", adds=_share(allow.attempts))
    else:
        finding = NEWS
    if finding is NEWS:
        task.stale_calls = 0
    _apply(task, finding)


def observe_goodbyes(task: Task, rules: Loops) -> None:
    """Both sides took their leave, in whatever words, and yet the conversation went on."""
    _apply(task, Finding("dialogue", adds=_share(rules.progress.rechecks)))


def _share(allowance: int) -> float:
    # The last turn of an allowance is the wrap-up. A hair more keeps rounding from adding a turn.
    return 1.000001 / (allowance - 1)


def _record(task: Task, call: Call, result: Result, again: bool) -> None:
    exact = joined(call.key, result.exact)
    # Cleaning a long result is the costly part, and wasted on a call that never comes again.
    content = joined(call.key, result.content) if again or result.is_short else exact
    task.calls = remember(task.calls, call.key)
    task.subjects = remember(task.subjects, call.subject)
    task.exact = remember(task.exact, exact)
    task.contents = remember(task.contents, content)
    task.gists = remember(task.gists, joined(call.key, result.gist))
    task.outlines = remember(task.outlines, joined(call.outline, result.complaint))
    task.results = remember(task.results, result.exact + result.complaint)
    if again or not result.has_words:
        task.counts = latest(task.counts + result.count(), _COUNTS_KEPT)


def _weigh_first(task: Task, call: Call, result: Result, rules: Loops) -> Finding:
    """A call that is new in this task is news, unless it is one more way of getting nothing."""
    allow = rules.progress
    familiar = result.complaint in task.results
    if not familiar and not result.is_short:
        return NEWS
    retried = joined(call.outline, result.complaint) in task.outlines
    if result.failed and familiar:
        return Finding("same_error", call.name, _share(allow.rechecks if retried else allow.attempts))
    same_subject = call.subject in task.subjects
    same_answer = result.exact in task.results and (call.searches or not result.is_short)
    if result.outcome is Outcome.WAITING:
        return Finding("endless_wait", call.name, _share(allow.waits)) if retried and result.exact in task.results else NEWS
    if retried and same_answer:
        return Finding("repeat", call.name, _share(allow.rechecks))
    if result.outcome is Outcome.EMPTY or (same_answer and same_subject):
        return Finding("no_results", call.name, _share(allow.attempts if same_subject else allow.waits))
    return Finding("same_error", call.name, _share(allow.waits)) if result.failed else NEWS


def _weigh_again(task: Task, call: Call, result: Result, reasoned: bool, rules: Loops) -> Finding:
    """A call that was made before is news only if its result has really changed."""
    allow, tag = rules.progress, rules.tools.get(call.name)
    waiting = Finding("endless_wait", call.name, _share(allow.waits))
    if tag != "deterministic":
        if result.outcome is Outcome.WAITING or (call.pauses and not result.failed):
            task.waiting = _WAIT_LASTS
        if not _is_unchanged(task, call, result):
            if result.has_gauge:
                return NEWS
            if not result.is_short or result.count(less=1) not in task.counts:
                stuck = task.pattern == "same_error" and task.run and not task.waiting and K["neutral"]
                return Finding(task.pattern, task.tool) if stuck and not task.calls.endswith(call.key) else NEWS
            if result.has_words or not reasoned:
                return waiting
        if tag == "repeatable" or (task.waiting and not result.failed):
            return waiting
    alone = task.calls.endswith(call.key)
    may_change = result.outcome is Outcome.BUSY or (result.outcome is Outcome.EMPTY and _has_changed(task, call, result))
    stubborn = tag == "deterministic" or result.outcome is Outcome.FAILED or (reasoned and not (alone and may_change))
    share = _share(allow.repeats if stubborn else allow.rechecks)
    pattern = "same_error" if result.failed else "repeat"
    if call.key in latest(task.calls, task.stale_calls):
        return Finding(pattern, call.name, share, closes=not alone)
    # Something has happened since this call was last made, so there was a reason to look again.
    adds = share * K["frecheck" if result.failed else "recheck"]
    return Finding(pattern, call.name, adds, defers=share - adds)


def _is_unchanged(task: Task, call: Call, result: Result) -> bool:
    if joined(call.key, result.exact) in task.exact or joined(call.key, result.content) in task.contents:
        return True
    if joined(call.key, result.gist) not in task.gists:
        return False
    if not result.is_short and task.calls.count(call.key) == 1:
        return True  # The first result was never cleaned, so its gist is all there is to go by.
    return (result.failed or result.outcome is Outcome.EMPTY) and not result.has_gauge


def _has_changed(task: Task, call: Call, result: Result) -> bool:
    return task.calls.count(call.key) > task.gists.count(joined(call.key, result.gist))


def _apply(task: Task, finding: Finding) -> None:
    task.last_stall = task.stall
    if not finding.pattern:
        task.stall = min(task.stall, 1) * K["keep"]
        task.deferred = task.run = task.strikes = 0
        return
    if not task.run and task.stall < NUDGE_AT / 4:
        task.onset = task.turns
    task.pattern, task.tool = finding.pattern, finding.tool
    task.run += 1
    task.stall += finding.adds
    task.deferred += finding.defers
    if finding.closes:
        task.stall, task.deferred = task.stall + task.deferred, 0
    if task.run < K["run"] or (K["ladder"] and task.last_stall < NUDGE_AT):
        task.stall = min(task.stall, _ALMOST)
    task.strikes += task.stall >= 1


def lack_of_progress(trail: Trail, rules: Loops, now: float, resends: int) -> Decision | None:
    task = trail.task
    if not rules.progress.enabled or task.stall < NUDGE_AT:
        return None
    reason, what = f"loop_{task.pattern}", _PATTERNS[task.pattern].format(tool=notices.tool(task.tool))
    if task.strikes > 1:
        return notices.refuse(reason, what)
    if task.strikes:
        return notices.wrap_up(reason, what)
    # A slow stall, such as a long wait, is nudged at each further tenth of the allowance, not on every turn.
    return notices.nudge(reason, what) if int(task.stall * 10) > int(task.last_stall * 10) else None
