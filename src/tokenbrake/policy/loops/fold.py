"""Folds a conversation's turns into its trail."""

from collections.abc import Sequence

from tokenbrake.config.loops import Loops
from tokenbrake.model import Action, ToolCall, ToolResult, Turn
from tokenbrake.policy.loops import progress
from tokenbrake.policy.loops.calls import Call, read_call
from tokenbrake.policy.loops.marks import Mark, joined, mark, remember
from tokenbrake.policy.loops.noise import quiet, wording
from tokenbrake.policy.loops.results import Result
from tokenbrake.policy.loops.steps import Step, is_observation, results_of, steps, typed_part, written_calls
from tokenbrake.policy.loops.trail import Reply, Task, Trail
from tokenbrake.policy.loops.verdict import judge

_MOST_CALLS = 16
_PROMPTS_KEPT = 9
_LONGEST_CLEANED = 600


def advance(trail: Trail, turns: Sequence[Turn], rules: Loops, now: float) -> None:
    """Fold in a whole history, or what has been added to it from the last reply on."""
    trail.task.started = trail.task.started or now
    history = list(steps(turns))
    for step in history:
        text = "\n".join([turn.text for turn in step.answer if turn.text])
        reply = _read_reply(step.reply, is_observation(text)) if step.reply else trail.pending
        if reply is None:
            trail.said = remember(trail.said, mark(text.strip().lower()))
            _start_task(trail, now)
        elif step is history[0] and reply.identity == trail.open_step:
            _retry(trail, text, now)
        else:
            _fold(trail, reply, step, text, rules, now)
            if step is not history[-1] and text and _was_lifted(trail, reply, text, rules, now):
                _start_task(trail, now)
    if history and reply:
        trail.open_step = reply.identity
        trail.open_text = (len(text), mark(text), _wording(text))


def note_reply(trail: Trail, reply: Turn, input_tokens: int, chained: bool) -> None:
    """Record a successful reply. `chained` says that the next request may leave it out."""
    trail.open_step = b""
    trail.pending = _read_reply([reply], observed=False) if chained else None
    if input_tokens > 0:
        trail.prompts = (*trail.prompts, input_tokens)[-_PROMPTS_KEPT:]


def _start_task(trail: Trail, now: float) -> None:
    trail.task = Task(started=now)
    trail.prompts = ()


def _read_reply(turns: Sequence[Turn], observed: bool) -> Reply:
    text = "\n".join([turn.text for turn in turns if turn.text])
    asked = [call for turn in turns for call in turn.calls]
    written = not asked
    if written:
        asked = written_calls(text) or ([ToolCall("", text)] if observed else [])
    if len(asked) > _MOST_CALLS:
        rest = asked[_MOST_CALLS - 1 :]
        asked[_MOST_CALLS - 1 :] = [ToolCall(rest[0].name, "\0".join(call.name + call.arguments for call in rest))]
    calls = tuple(read_call(call) for call in asked)
    identity = mark(text, b"".join([call.key + call.link for call in calls]))
    return Reply(identity, b"" if calls else _saying(text, b"model"), calls, written)


def _fold(trail: Trail, reply: Reply, step: Step, text: str, rules: Loops, now: float) -> None:
    task = trail.task
    task.turns += 1
    task.latest = reply.calls
    if reply.calls:
        results = _paired(reply.calls, results_of(step.answer, reply.written))
        progress.observe_calls(task, reply.calls, [Result(result, rules.vocabulary) for result in results], rules)
        return
    media = b"".join([b"%d" % turn.media_digest for turn in step.answer if turn.media_digest])
    typed = typed_part(text)
    heard = _saying(typed or text, media)
    is_new, says_new = heard not in trail.said, reply.saying not in trail.said
    trail.said = remember(trail.said, reply.saying * says_new + heard * is_new)
    if is_new and (typed or media):
        _start_task(trail, now)
    else:
        progress.observe_talk(task, is_new, says_new, Result(ToolResult(text), rules.vocabulary), rules)


def _paired(calls: Sequence[Call], results: list[ToolResult]) -> list[ToolResult]:
    """One result for each call: by id where ids tell them apart, else in order, with any surplus in the last."""
    order = {call.link: position for position, call in enumerate(calls)}
    if len(order) == len(calls) > 1:
        results.sort(key=lambda result: order.get(mark(result.call_id), len(calls)))
    last = len(calls) - 1
    if len(results) > len(calls):
        results[last:] = [ToolResult("\n".join(result.text for result in results[last:]))]
    return results + [ToolResult("")] * (len(calls) - len(results))


def _retry(trail: Trail, text: str, now: float) -> None:
    """The step was folded in before and got no reply. Only what a person has added to it matters."""
    length, digest, earlier_wording = trail.open_text
    if _wording(text) == earlier_wording:
        return
    if _hear(trail, text[length:] if mark(text[:length]) == digest else text):
        _start_task(trail, now)


def _was_lifted(trail: Trail, reply: Reply, text: str, rules: Loops, now: float) -> bool:
    """A history that goes on past a refusal, with new words beside the results, shows a person lifting it."""
    return not reply.written and judge(trail, rules, now).action == Action.REFUSE and _hear(trail, text)


def _hear(trail: Trail, text: str) -> bool:
    """Whether this is a new human message. A scaffold's note with another number in it is not."""
    typed = typed_part(text)
    heard = _saying(typed, b"") + _wording(typed)
    is_new = bool(typed) and heard[:4] not in trail.said and heard[4:] not in trail.said
    if is_new:
        trail.said = remember(trail.said, heard)
    return is_new


def _saying(text: str, salt: bytes) -> Mark:
    text = text.strip().lower()
    return mark(quiet(text) if len(text) <= _LONGEST_CLEANED else text, salt)


def _wording(text: str) -> Mark:
    return joined(wording(text[-_LONGEST_CLEANED:].lower())) if text else b""
