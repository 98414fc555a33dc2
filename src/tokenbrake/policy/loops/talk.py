"""Reads plain text: the actions in a reply where there is no tool API, and who wrote a user message."""

import re

from tokenbrake.model import ToolCall
from tokenbrake.policy.loops.marks import Mark, joined, mark
from tokenbrake.policy.loops.noise import quiet, wording
from tokenbrake.policy.loops.notices import REFUSAL_OPENING

_LONGEST_READ = 32_768
_LONGEST_CLEANED = 400
_LONGEST_GOODBYE = 200
_MOST_TAGS = 32
_FENCE = re.compile(r"^```(.*)$", re.MULTILINE)
_LABELLED_ACTION = re.compile(
    r"^\W{0,3}(?:action|行动|动作)\W{0,3}[:：](?=\W{0,9}([\w.-]*))", re.MULTILINE | re.IGNORECASE
)
_CLOSING_TAG = re.compile(r"</([\w:-]{1,40})>$")
_OPENING_TAG = re.compile(r"<([A-Za-z][\w:-]{0,39})(?: [^<>]{0,200})?>")
_OBSERVATION = re.compile(
    r"\s{0,9}(?:\[?(?:observation|(?:tool|command|code|execution|function)[ _](?:output|result|response)s?|exit ?code"
    r"|观察(?:结果)?|执行结果|工具(?:结果|输出))\]?[:：]|\[[^\n]{1,200}\] result:)",
    re.IGNORECASE,
)
_REMINDER = re.compile(r"\W{0,3}(?:system|reminder|系统|提醒)[\w ]{0,12}[:：\]】]", re.IGNORECASE)
_PERSONAL = re.compile(
    r"[?？]$|(?<![\w/.-])(?:i|me|my|you|please|thanks|now|make|write|add)[ ,.!']|[请你我]", re.IGNORECASE
)
_GOODBYE = re.compile(
    r"bye\b|take care|see you|farewell|have an? \w+ (?:day|evening|night|weekend|one)|再见|拜拜|祝[您你]"
)
_REQUEST = re.compile(r"[?？请]|\b(?:please|now|next|also)\b(?<!for now)")
_WAITING = re.compile(r"wait(?:ing)? (?:for|until|on|a|another|longer)\b|\bpoll|等待|稍等")
_SERIAL = re.compile(
    r"[(\[（](?:(?:message|msg|turn|round|消息)[ #]{0,2}\d+|(?:\w{1,9}:? )?(?=[\d-]{0,35}[a-f])[0-9a-f-]{8,36})[)\]）]"
    r"|(?:\bref|参考号|消息编号)[ :#：]{1,3}[0-9a-f-]{6,36}"
)
_COURTESY = re.compile(r"thank|welcome|pleasure|you too|likewise|谢|不客气")


def written_calls(text: str) -> tuple[str, list[ToolCall]]:
    """A reply's reasons, and the actions that it ends in: fenced blocks, an XML element or an `Action:` line."""
    text = text[-_LONGEST_READ:].rstrip()
    if text.endswith("```"):
        return _closing_blocks(text)
    if (tag := _CLOSING_TAG.search(text[-44:])) and (start := text.rfind(f"<{tag[1]}")) >= 0:
        return text[:start], [ToolCall(tag[1], text[start:])]
    if action := _LABELLED_ACTION.search(text):
        return text[: action.start()], [ToolCall(action[1], text[action.end() :])]
    return text, []


def _closing_blocks(text: str) -> tuple[str, list[ToolCall]]:
    fences = list(_FENCE.finditer(text))
    blocks: list[ToolCall] = []
    end = len(text)
    while len(fences) >= 2 and not text[fences[-1].end() : end].strip():
        closing, opening = fences.pop(), fences.pop()
        blocks.append(ToolCall(opening[1].strip(), text[opening.end() : closing.start()]))
        end = opening.start()
    return text[:end], blocks[::-1]


def is_observation(text: str) -> bool:
    return _OBSERVATION.match(text) is not None


def unlabelled(text: str) -> str:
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
        quotes_a_person = any(word in tag[1] for word in ("user_", "feedback", "question", "query"))
        kept.append(text[position : end if quotes_a_person else tag.start()])
        position = end + len(f"</{tag[1]}>")
    typed = ("".join(kept) + text[position:]).strip()
    return "" if is_observation(typed) or _REMINDER.match(typed) or REFUSAL_OPENING in typed else typed


def sounds_personal(text: str) -> bool:
    """Tells a person's answer to a reply that ends in code from the bare output of running that code."""
    first_line = typed_part(text)[:_LONGEST_GOODBYE].partition("\n")[0]
    return _PERSONAL.search(first_line) is not None


def means_to_wait(reasons: str) -> bool:
    return _WAITING.search(reasons[-_LONGEST_GOODBYE:].lower()) is not None


def asks_for_more(text: str) -> bool:
    return _REQUEST.search(text[:_LONGEST_GOODBYE].lower()) is not None


def parting(text: str) -> int:
    """2 for a short goodbye, 1 for a short courtesy, else 0."""
    if len(text) > _LONGEST_GOODBYE:
        return 0
    text = text.lower()
    return 2 if _GOODBYE.search(text) else int(_COURTESY.search(text) is not None)


def saying(text: str, salt: bytes = b"") -> Mark:
    """The same for short messages that differ only in noise."""
    text = text.strip()
    return mark(_SERIAL.sub("", quiet(text.lower())) if len(text) <= _LONGEST_CLEANED else text, salt)


def phrasing(text: str) -> Mark:
    """The same for messages that end in the same words, whatever their numbers."""
    return joined(wording(text[-_LONGEST_CLEANED:].lower()))
