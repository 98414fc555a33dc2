"""Groups turns into steps: one reply, and what the client sent back."""

from collections.abc import Sequence

from msgspec import Struct

from tokenbrake.model import ToolCall, ToolResult, Turn
from tokenbrake.policy.loops import talk
from tokenbrake.policy.loops.calls import Call, read_call
from tokenbrake.policy.loops.marks import Mark, mark

_MOST_CALLS = 16
_SHORTEST_REASON = 20
_AS_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class Step(Struct):
    reply: list[Turn]
    answer: list[Turn]


class Reply(Struct, frozen=True, array_like=True):
    """One reply of the model, as hashes."""

    text: Mark
    identity: Mark
    calls: tuple[Call, ...]
    reasoned: bool
    """It has at least a sentence besides its calls."""
    means_to_wait: bool
    written: bool = False
    """It used no tool API, so any calls were read from its text."""
    saying: Mark = b""
    parting: int = 0


def steps(turns: Sequence[Turn]) -> list[Step]:
    """A reply that nothing follows is a prefill, and no step."""
    found = []
    step = Step([], [])
    for turn in turns:
        if turn.role == "user":
            if not step.answer:
                found.append(step)
            step.answer.append(turn)
        elif turn.role == "assistant":
            if step.answer:
                step = Step([], [])
            step.reply.append(turn)
    return found


def text_of(turns: Sequence[Turn]) -> str:
    return "\n".join([turn.text for turn in turns if turn.text])


def read_reply(turns: Sequence[Turn]) -> Reply:
    reasons = text = text_of(turns)
    asked = [call for turn in turns for call in turn.calls]
    written = not asked
    if written:
        reasons, asked = talk.written_calls(text)
    if len(asked) > _MOST_CALLS:
        rest = asked[_MOST_CALLS - 1 :]
        asked[_MOST_CALLS - 1 :] = [ToolCall(rest[0].name, "\0".join(call.name + call.arguments for call in rest))]
    calls = tuple([read_call(call) for call in asked])
    digest = mark(text)
    identity = digest + mark("", b"".join([call.key + call.link for call in calls]))
    reasoned = len(reasons.strip()) >= _SHORTEST_REASON
    waits = talk.means_to_wait(reasons)
    if not written:
        return Reply(digest, identity, calls, reasoned, waits)
    return Reply(digest, identity, calls, reasoned, waits, True, talk.saying(text, b"model"), talk.parting(text))


def results_of(step: Step, calls: Sequence[Call], written: bool) -> list[ToolResult]:
    """One result for each call: by id where ids tell them apart, else in order, with any surplus in the last."""
    results = [result for turn in step.answer for result in turn.results]
    if written and not results:
        results = [ToolResult(talk.unlabelled(turn.text)) for turn in step.answer]
        results[len(calls) :] = [result for result in results[len(calls) :] if talk.typed_part(result.text)]
    elif len(order := {call.link: position for position, call in enumerate(calls)}) == len(calls) > 1:
        results.sort(key=lambda result: order.get(mark(result.call_id), len(calls)))
    results += [ToolResult("")] * (len(calls) - len(results))
    # A screenshot is part of the result. It is spelled in letters, because a number might be taken for noise.
    pictures = [str(turn.media_digest).translate(_AS_LETTERS) for turn in step.answer if turn.media_digest]
    last = len(calls) - 1
    if pictures or len(results) > len(calls):
        text = "\n".join([result.text for result in results[last:]] + pictures)
        results[last:] = [ToolResult(text, is_error=results[last].is_error)]
    return results
