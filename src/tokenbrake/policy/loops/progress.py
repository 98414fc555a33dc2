"""The default detector. A turn that brings nothing new uses up a share of one allowance; news gives some back."""

from collections.abc import Sequence

from msgspec import Struct

from tokenbrake.config.loops import Loops
from tokenbrake.model import Decision
from tokenbrake.policy.loops import notices
from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import joined, latest, remember
from tokenbrake.policy.loops.results import Outcome, Result
from tokenbrake.policy.loops.trail import Task, Trail

NUDGE_AT = 0.5
_WAIT_LASTS = 3
K = dict(new=0.5, changed=0.5, recheck=0.5, frecheck=1.0, newfail=0.8, ack=0.5)

_PATTERNS = {
    "repeat": "{tool} keeps being called in the same way, with the same result",
    "same_error": "{tool} keeps failing in the same way",
    "no_results": "{tool} keeps finding nothing",
    "endless_wait": "{tool} keeps being polled, with no change",
    "dialogue": "the same messages keep going back and forth",
}


class Finding(Struct, frozen=True):
    """What one call does to the stall: it is multiplied by `keeps`, then `adds` is added."""

    adds: float = 0
    keeps: float = 1
    pattern: str = ""
    tool: str = ""


def observe_calls(task: Task, calls: Sequence[Call], results: Sequence[Result], rules: Loops) -> None:
    unchanged = all(result.exact in task.results for result in results)
    findings = [_weigh(task, call, result, rules) for call, result in zip(calls, results, strict=True)]
    task.unchanged = task.unchanged + 1 if unchanged else 0
    task.waiting = max(0, task.waiting - 1)
    _apply(task, min(findings, key=lambda finding: (finding.adds, finding.keeps)))


def observe_talk(task: Task, hears_new: bool, says_new: bool, answer: Result, rules: Loops) -> None:
    """A reply that asked for no action, answered by something other than a new human message."""
    if not hears_new and not says_new:
        finding = Finding(_share(rules.progress.repeats), pattern="dialogue")
    elif task.strikes:
        finding = Finding(_share(rules.progress.repeats), pattern=task.pattern, tool=task.tool)
    elif not hears_new and answer.outcome is Outcome.FAILED:
        finding = Finding(_share(rules.progress.attempts), pattern="dialogue")
    else:
        finding = Finding(keeps=K["new"])
    _apply(task, finding)


def _share(allowance: int) -> float:
    # The last turn of an allowance is the wrap-up. A hair more keeps rounding from adding a turn.
    return 1.000001 / (allowance - 1)


def _weigh(task: Task, call: Call, result: Result, rules: Loops) -> Finding:
    again = call.key in task.calls
    exact, gist = joined(call.key, result.exact), joined(call.key, result.gist)
    content = joined(call.key, result.content) if again or result.is_short else exact
    if again:
        finding = _weigh_again(task, call, result, rules, exact, content, gist)
    else:
        finding = _weigh_first(task, call, result, rules)
    task.calls = remember(task.calls, call.key)
    task.subjects = remember(task.subjects, call.subject)
    task.exact = remember(task.exact, exact)
    task.contents = remember(task.contents, content)
    task.gists = remember(task.gists, gist)
    task.results = remember(task.results, result.exact + result.complaint)
    task.stale_calls = task.stale_calls + 1 if finding.adds else 0
    return finding


def _weigh_first(task, call, result, rules):
    allow = rules.progress
    known = result.complaint in task.results
    if not known and not result.is_short:
        return Finding(keeps=K["new"])
    outcome = result.outcome
    sweeps = call.subject not in task.subjects
    if outcome is Outcome.EMPTY:
        return Finding(_share(allow.waits if sweeps else allow.attempts), pattern="no_results", tool=call.name)
    if outcome in (Outcome.FAILED, Outcome.BUSY):
        if known:
            return Finding(_share(allow.attempts), pattern="same_error", tool=call.name)
        return Finding(keeps=K["newfail"])
    return Finding(keeps=K["ack"] if known else K["new"])


def _weigh_again(task, call, result, rules, exact, content, gist):
    allow = rules.progress
    outcome = result.outcome
    tag = rules.tools.get(call.name)
    failed = outcome in (Outcome.FAILED, Outcome.BUSY)
    same = exact in task.exact or content in task.contents or tag == "deterministic"
    ticks = False
    if not same and gist in task.gists and not result.has_gauge:
        same = failed or outcome is Outcome.EMPTY
        ticks = result.is_short and result.count(less=1) in task.counts
        same = same or (ticks and not result.has_words) or (not result.has_words and not task.counts)
    if result.is_short:
        task.counts = latest(task.counts + result.count(), 8)
    if not same and not ticks:
        return Finding(keeps=K["changed"])
    if tag != "deterministic" and (outcome is Outcome.WAITING or (call.pauses and not failed)):
        task.waiting = _WAIT_LASTS + 1
    if not same or tag == "repeatable" or (task.waiting and not failed):
        return Finding(_share(allow.waits), pattern="endless_wait", tool=call.name)
    recheck = call.key not in latest(task.calls, task.stale_calls + 1)
    if outcome is Outcome.FAILED:
        return Finding(_share(allow.failures) * (K["frecheck"] if recheck else 1), pattern="same_error", tool=call.name)
    return Finding(_share(allow.repeats) * (K["recheck"] if recheck else 1), pattern="repeat", tool=call.name)


def _apply(task: Task, finding: Finding) -> None:
    task.last_stall = task.stall
    task.stall = min(task.stall, 1) * finding.keeps + finding.adds
    task.strikes = task.strikes + 1 if task.stall >= 1 else 0
    if finding.adds:
        task.pattern, task.tool = finding.pattern, finding.tool
        if task.last_stall < 0.05:
            task.onset = task.turns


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
