"""Reduces a tool call to hashes that see through key order, spacing and nonces."""

import re
from functools import lru_cache

import msgspec
from msgspec import Struct

from tokenbrake.model import ToolCall
from tokenbrake.policy.loops.marks import Mark, mark
from tokenbrake.policy.loops.noise import quiet, without_stray_ids

_LONGEST_NAME = 128
_LONGEST_PARSED = 16_384
_LONGEST_CLEANED = 300
_MOST_VALUES = 64
_NONCE = re.compile(r"nonce|idempotency|cache.?bust|(?:attempt|retry)(?:.?(?:count|number|no))?$|^_$")
_LIKELY_NOISE = re.compile(
    r"(?:req(?:uest)?|trace|correlation).?id|timestamp|timeout|^(?:ts?|limit|now|reason|explanation|description)$"
)
_NAMES_A_THING = re.compile(r"(?:ids?|path|file|name|sha|commit)$")
_POSITION = re.compile(r"page|offset|cursor|skip|start|limit|max|top|size|query|search|keyword|term|^[qkn]$")
_ASKS = re.compile(r"^$|question|topic|pattern|phrase|prompt|input|sql|cmd|command|关键|查询|搜索|问题|词")
_PAGE = re.compile(r"page|offset|cursor|页")
_IDENTIFIER = re.compile(r"[!-~]{1,200}")
_HAS_DIGIT = re.compile(r"\d")
_PAUSES = re.compile(r"(?<![a-z])(?:sleep|wait|poll|watch)(?![a-z]{2})|等待")
_STEPS = re.compile(r"(?<![a-z])(?:(?:key)?press|scroll|swipe)|^key$|按键|滚动")
_YIELDS = re.compile(r"(?<![a-z])(?:next|pop|dequeue|receive|consume|claim|generate|random|new)(?![a-z])|下一|生成")
_CACHE_BUSTER = re.compile(r"[?&](?:_|ts?|cb|rand(?:om)?)=[\w.]+")
_SEARCHES = re.compile(r"search|find|look.?up|retriev|(?<![a-z])(?:grep|list|read)(?![a-z])|搜索|查找|检索")
_GETS = re.compile(r"(?<![a-z])(?:get|fetch|query|check|read|list)|查询|获取")


class Call(Struct, frozen=True, array_like=True):
    name: str
    key: Mark
    """The same for calls that ask the same thing."""
    outline: Mark
    """The same for calls that differ only in what is probably noise, such as a timestamp or a random word."""
    subject: Mark
    """What the call is about, as opposed to how it words its question and its place in a list."""
    link: Mark
    """The id that its result will bear."""
    pauses: bool
    steps: bool
    """It moves by one step, as a key does."""
    yields: bool
    """It hands out one thing after another, so a new id in its result is news."""
    searches: bool
    gets: bool
    """It reads something, so its result is an answer and no mere receipt."""
    pages: bool


def read_call(call: ToolCall) -> Call:
    name = call.name[:_LONGEST_NAME].encode(errors="replace").decode()
    values = _values(call.arguments)
    salt = mark(name)
    key = mark("\0".join([f"{label}={text}" for label, text in values]), salt)
    outline = _outline(values) if len(call.arguments) <= _LONGEST_CLEANED else ""
    steps, yields, searches, gets = _habits(name)
    subject = [text for label, text in values if _is_subject(label, text, searches and not gets)]
    opening = " ".join([name, *[text[:24] for _, text in values[:2]]]).lower()
    return Call(
        name=name,
        key=key,
        outline=mark(outline, salt) if outline else key,
        subject=mark("\0".join(subject), salt),
        link=mark(call.id),
        pauses=_PAUSES.search(opening) is not None,
        steps=steps,
        yields=yields,
        searches=searches,
        gets=gets,
        pages=any(_PAGE.search(label) for label, _ in values),
    )


@lru_cache(maxsize=1024)
def _habits(name: str) -> tuple[bool, ...]:
    return tuple(verbs.search(name.lower()) is not None for verbs in (_STEPS, _YIELDS, _SEARCHES, _GETS))


def _is_subject(label: str, text: str, searches: bool) -> bool:
    if _POSITION.search(label):
        return False
    return bool(_IDENTIFIER.fullmatch(text) or _NAMES_A_THING.search(label) or not (searches or _ASKS.search(label)))


def _values(arguments: str) -> list[tuple[str, str]]:
    """Each argument's label and value, in a fixed order, without nonces."""
    if len(arguments) > _LONGEST_PARSED:
        return [("", arguments)]
    values: list[tuple[str, str]] = []
    try:
        _flatten("", msgspec.json.decode(arguments), values)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return [("", arguments.strip())]
    # A call's only argument is its point, whatever its label.
    return [value for value in values if not _NONCE.search(value[0])] or values


def _flatten(label: str, value: object, values: list[tuple[str, str]]) -> None:
    if isinstance(value, dict) and len(value) + len(values) <= _MOST_VALUES:
        for name in sorted(value):
            if isinstance(value[name], dict):
                values.append((name.lower(), ""))
            _flatten(name.lower(), value[name], values)
    elif isinstance(value, str):
        values.append((label, value.strip()))
    elif value is not None:
        values.append((label, msgspec.json.encode(value, order="sorted").decode()))


def _outline(values: list[tuple[str, str]]) -> str:
    kept = []
    for label, text in values:
        if _LIKELY_NOISE.search(label):
            continue
        if _HAS_DIGIT.search(text) and not _NAMES_A_THING.search(label):
            text = _CACHE_BUSTER.sub("", text)
            # A time on its own is a real argument; one inside a sentence or a command is more often a clock.
            text = without_stray_ids(quiet(text.lower()) if text.count(" ") > 1 else text.lower())
        kept.append(" ".join(text.lower().split()))
    return "\0".join(kept).strip("\0")
