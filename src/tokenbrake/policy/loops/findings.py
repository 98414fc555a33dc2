"""Weighs one call and its result against what the task has seen: is it news, and if not, how bad a sign?"""

from msgspec import Struct

from tokenbrake.config.loops import Loops, Progress
from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import joined, latest, remember
from tokenbrake.policy.loops.results import Outcome, Result
from tokenbrake.policy.loops.steps import Reply
from tokenbrake.policy.loops.trail import Task

_WAIT_LASTS = 4
_COUNTS_KEPT = 8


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


def share(allowance: int) -> float:
    # The last turn of an allowance is the wrap-up. Half a turn of slack lets a mix of signs reach it as soon.
    return 1 / (allowance - 1.5)


def weigh(task: Task, call: Call, result: Result, reply: Reply, rules: Loops) -> Finding:
    """The finding on a call, which the task then remembers."""
    again = call.key in task.calls
    if again:
        finding = _weigh_again(task, call, result, reply, rules)
    else:
        finding = _weigh_first(task, call, result, rules.progress)
    _record(task, call, result, again)
    return finding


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


def _weigh_first(task: Task, call: Call, result: Result, allow: Progress) -> Finding:
    """A call that is new in this task is news, unless it is one more way of getting nothing."""
    if task.failures >= allow.attempts * 2 // 3 and result.exact in task.results:
        # So many remedies have left the failure as it was that the receipt for one more is no news.
        return Finding(task.pattern, task.tool)
    familiar = result.complaint in task.results
    if not familiar and not result.is_short:
        return NEWS
    retried = joined(call.outline, result.complaint) in task.outlines
    # The pages of a log may all open with the same error.
    is_new_page = call.pages and result.gist != result.complaint and result.exact not in task.results
    if result.failed and familiar and not is_new_page:
        return Finding("same_error", call.name, share(allow.rechecks if retried else allow.attempts))
    is_wait = result.outcome is Outcome.WAITING
    if (is_wait and retried and result.exact in task.results) or (call.pauses and task.waiting and familiar):
        return Finding("endless_wait", call.name, share(allow.waits))
    if is_wait:
        return NEWS
    same_subject = call.subject in task.subjects
    same_answer = result.exact in task.results and (call.searches or not result.is_short)
    if retried and (same_answer or (call.gets and result.has_words and result.exact in task.results)):
        return Finding("repeat", call.name, share(allow.rechecks))
    if result.outcome is Outcome.EMPTY or (same_answer and same_subject):
        return Finding("no_results", call.name, share(allow.attempts if same_subject else allow.sweeps))
    return Finding("same_error", call.name, share(allow.sweeps)) if result.failed else NEWS


def _weigh_again(task: Task, call: Call, result: Result, reply: Reply, rules: Loops) -> Finding:
    """A call that was made before is news only if its result has really changed."""
    allow, tag = rules.progress, rules.tools.get(call.name)
    if tag == "deterministic":
        return _weigh_repeat(task, call, result, allow.repeats)
    is_repeatable = tag == "repeatable" or (call.steps and result.is_receipt and not result.failed)
    is_alone = task.calls.endswith(call.key)
    is_patient = (call.pauses or (is_alone and reply.means_to_wait)) and result.outcome is not Outcome.FAILED
    if is_patient or result.outcome is Outcome.WAITING:
        task.waiting = _WAIT_LASTS
    if not _is_unchanged(task, call, result):
        if not _has_only_ticked(task, result):
            return Finding(task.pattern, task.tool) if _is_beside_a_failure(task, call, result) else NEWS
        # A bare number that goes up by one, while the model explains itself, is the id of one more duplicate.
        if result.has_words or not reply.reasoned:
            return Finding("endless_wait", call.name, share(allow.waits if task.waiting else allow.sweeps))
    elif is_repeatable or is_patient or (not result.failed and (task.waiting or _has_moved(task, call, result))):
        return Finding("endless_wait", call.name, share(allow.waits))
    may_change = result.outcome is Outcome.BUSY or (result.outcome is Outcome.EMPTY and _had_more(task, call, result))
    is_recheck = may_change and is_alone
    is_stubborn = result.outcome is Outcome.FAILED or (reply.reasoned and not is_recheck)
    return _weigh_repeat(task, call, result, allow.repeats if is_stubborn else allow.rechecks)


def _weigh_repeat(task: Task, call: Call, result: Result, allowance: int) -> Finding:
    pattern, whole = "same_error" if result.failed else "repeat", share(allowance)
    if result.outcome is Outcome.FAILED:
        task.failures = task.contents.count(joined(call.key, result.content))
    if call.key in latest(task.calls, task.stale_calls):
        # One pass over everything again, as to check it, is not yet a cycle.
        is_third = task.calls.count(call.key) > 1 or call.key in latest(task.calls, task.stale_calls - 1)
        return Finding(pattern, call.name, whole, closes=is_third and not task.calls.endswith(call.key))
    # Something has happened since this call was last made, so there was a reason to look again.
    adds = whole / 2 if result.failed else 0
    return Finding(pattern, call.name, adds, defers=whole - adds)


def _is_unchanged(task: Task, call: Call, result: Result) -> bool:
    if joined(call.key, result.exact) in task.exact or joined(call.key, result.content) in task.contents:
        return True
    if joined(call.key, result.gist) not in task.gists:
        return False
    if not result.is_short and task.calls.count(call.key) == 1:
        return True  # The first result was never cleaned, so its gist is all there is to go by.
    return (result.failed or result.outcome is Outcome.EMPTY) and not result.has_gauge


def _is_beside_a_failure(task: Task, call: Call, result: Result) -> bool:
    """The same remedy after the same failure is no news, whatever it prints."""
    is_failing = task.run > 0 and task.pattern == "same_error"
    return is_failing and not (task.waiting or task.calls.endswith(call.key) or result.has_gauge)


def _has_only_ticked(task: Task, result: Result) -> bool:
    return result.is_short and not result.has_gauge and result.count(less=1) in task.counts


def _has_moved(task: Task, call: Call, result: Result) -> bool:
    """This call has given the same words with other numbers, as a slow job does."""
    gist, content = joined(call.key, result.gist), joined(call.key, result.content)
    # A single other number, later on, may be noise that was not recognised.
    has_varied = task.gists.count(gist) > task.contents.count(content) + 1
    may_move = result.is_short and result.outcome is not Outcome.EMPTY
    return may_move and (has_varied or 0 <= task.gists.find(gist) < task.contents.find(content))


def _had_more(task: Task, call: Call, result: Result) -> bool:
    return task.calls.count(call.key) > task.gists.count(joined(call.key, result.gist))
