"""Groups turns into steps, and tells actions and observations from talk where a scaffold has no tool API."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tokenbrake.model import ToolCall, ToolResult, Turn

_LONGEST_READ = 32_768
_FENCE = re.compile(r"^```(.*)$", re.MULTILINE)
_LABELLED_ACTION = re.compile(r"^\W{0,3}(?:action|行动|动作)\W{0,3}[:：]", re.MULTILINE | re.IGNORECASE)
_CLOSING_TAG = re.compile(r"</([\w:-]{1,40})>$")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w:-]{0,39})(?: [^<>]{0,200})?>")
_OBSERVATION = re.compile(
    r"\s{0,9}(?:\[?(?:observation|(?:tool|command|code|execution|function)[ _](?:output|result|response)s?|exit ?code"
    r"|观察(?:结果)?|执行结果|工具(?:结果|输出))\]?[:：]|\[[^\n]{1,200}\] result:)",
    re.IGNORECASE,
)
_REMINDER = re.compile(r"\W{0,3}(?:system|reminder|系统|提醒)[\w ]{0,12}[:：\]】]", re.IGNORECASE)
_MOST_TAGS = 32
SIGNATURE = "tokenbrake"
"""Starts every refusal, so that a scaffold that hands one back to its model is not taken for a person."""


class Step(Struct):
    """One reply, and what the client sent back."""

    reply: list[Turn]
    answer: list[Turn]


def steps(turns: Sequence[Turn]) -> Iterator[Step]:
    step = Step([], [])
    for turn in turns:
        if turn.role == "user":
            step.answer.append(turn)
        elif turn.role == "assistant":
            if step.answer:
                yield step
                step = Step([], [])
            step.reply.append(turn)
    if step.answer:
        yield step


def written_calls(text: str) -> list[ToolCall]:
    """The actions that a reply ends in: fenced blocks, an `Action:` line, or an XML element."""
    text = text[-_LONGEST_READ:].rstrip()
    if text.endswith("```") and (blocks := _closing_blocks(text)):
        return blocks
    if (tag := _CLOSING_TAG.search(text[-44:])) and (start := text.rfind(f"<{tag[1]}")) >= 0:
        return [ToolCall(tag[1], text[start:])]
    if action := _LABELLED_ACTION.search(text):
        name = re.match(r"\W*([\w.-]*)", text[action.end() :])
        return [ToolCall(name[1] if name else "", text[action.end() :])]
    return []


def _closing_blocks(text: str) -> list[ToolCall]:
    fences = list(_FENCE.finditer(text))
    blocks: list[ToolCall] = []
    end = len(text)
    while len(fences) >= 2 and not text[fences[-1].end() : end].strip():
        closing, opening = fences.pop(), fences.pop()
        blocks.append(ToolCall(opening[1].strip(), text[opening.end() : closing.start()]))
        end = opening.start()
    return blocks[::-1]


def is_observation(text: str) -> bool:
    return _OBSERVATION.match(text) is not None


def results_of(answer: Sequence[Turn], written: bool) -> list[ToolResult]:
    """A step's results. For written actions they are the user's text. A screenshot is part of its result."""
    results = [result for turn in answer for result in turn.results]
    if written and not results:
        results = [ToolResult(_unlabelled(turn.text)) for turn in answer]
    media = "".join(str(turn.media_digest) for turn in answer if turn.media_digest)
    if media and results:
        # Spelled in letters, because a number might be taken for noise.
        picture = media.translate(str.maketrans("0123456789", "ghijklmnop"))
        results[-1] = ToolResult(f"{results[-1].text} {picture}", results[-1].call_id, results[-1].is_error)
    return results


def _unlabelled(text: str) -> str:
    label = _OBSERVATION.match(text)
    return text[label.end() :] if label else text


def typed_part(text: str) -> str:
    """What a person may have typed: user text that is no observation, reminder, or block between tags."""
    kept = []
    position = 0
    for _ in range(_MOST_TAGS):
        tag = _OPENING_TAG.search(text, position)
        end = text.find(f"</{tag[1]}>", tag.end()) if tag else -1
        if tag is None or end < 0:
            break
        is_quote = "user" in tag[1] or "feedback" in tag[1]
        kept.append(text[position : end if is_quote else tag.start()])
        position = end + len(tag[1]) + 3
    typed = ("".join(kept) + text[position:]).strip()
    return "" if is_observation(typed) or _REMINDER.match(typed) or f"{SIGNATURE} stopped" in typed else typed
