"""Takes out of a text what changes on every call and means nothing: clocks, durations, request ids, attempts."""

import re

_LABEL = (
    r"(?:request|req|trace|span|correlation|call|event_?ref|ray|incident|error|log)[ _-]?id|idempotency(?:[ _-]?key)?"
    r"|nonce|traceparent|timestamp|cache[ _-]?bust\w{0,3}|attempts?|retry|retries|tries|polls?|checks?|elapsed|uptime"
    r"|latency|duration|took|ts|now"
    r"|请求 ?(?:id|编号|号)|追踪 ?(?:id|号)|流水号|时间戳|随机数|耗时|用时|重试|尝试"
)
_SUFFIX = r"(?:[ _-]?(?:count|number|num|no|ms|s|secs?|seconds|time|after)|次数)?"
NOISE_KEY = re.compile(rf"(?:x-|client_?)?(?:{_LABEL}){_SUFFIX}|_")
"""Names of arguments whose values mean nothing. Match the whole name, in lower case."""

_LABELLED = re.compile(
    rf"(?<![a-z])(?:{_LABEL}){_SUFFIX}[\s\\\"':=#：]{{0,6}}(?:[a-z_-]{{0,24}}\d[\w.-]{{0,64}}(?: ?(?:/|of) ?\d+)?)"
    rf"|(?:(?:request|req|trace|correlation)[ _-]?id|nonce)[\s\\\"':=]{{1,6}}[\w+/=-]{{1,64}}"
    r"|第 ?\d{1,6} ?次|\b(?:mon|tue|wed|thu|fri|sat|sun)\b",
    re.ASCII,
)
_CLOCK = re.compile(
    r"\d(?<![\d.]\d)(?:"
    r"\d{3}[-/.年]\d\d?[-/.月]\d\d?日?[t _]{0,2}\d\d?[:时点]\d\d?分?(?::?\d\d?秒?)?(?:[.,]\d{1,9})?"
    r"|\d?[:时点]\d\d?[:分]\d\d?(?:[.,]\d{1,9})?(?: ?[ap]m\b)?|\d?:\d\d(?!\d)(?: ?[ap]m\b)?"
    r"|\d{7}t\d{6}"
    r"|(?<=1)[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\d)"
    r"|\d{0,9}(?:\.\d{1,9})? ?(?:(?:[nuµm]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h|hours?)\b|毫秒|秒|分钟|小时)"
    r"|\d?[hm] ?\d\d?[ms](?: ?\d\d?s)?\b"
    r"|\d{0,5}(?:st|nd|rd|th) (?:attempt|try|time)"
    r")",
    re.ASCII,
)
_LONG_WORD = re.compile(r"[a-z0-9_-]{6,}")
_RANDOM = re.compile(r"\d[a-z]+\d|[a-z]\d+[a-z]")
_NAMES_A_THING = re.compile(r"(?:id|key|cursor|token|sha|commit|name)[\\\"']{0,2}[:=] ?[\\\"']{0,2}$")
_MOST_STRAY_IDS = 3
_SEPARATORS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_DIGIT_IN_WORD = re.compile(rb"(?<![a-z0-9])[a-z]*+\d[a-z0-9]*+")
_UUID = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-")


def quiet(text: str) -> str:
    """Lower-case text without its clocks and labelled noise."""
    return _CLOCK.sub("", _LABELLED.sub("", text))


def without_stray_ids(text: str) -> str:
    """Drops a few random-looking words. Many of them, or one given as a thing's id, are the content itself."""
    strays = [
        word[0]
        for word in _LONG_WORD.finditer(text)
        if not word[0].isalpha()
        and _is_random(word[0])
        and not _NAMES_A_THING.search(text, max(0, word.start() - 16), word.start())
    ]
    if len(set(strays)) <= _MOST_STRAY_IDS:
        for stray in set(strays):
            text = text.replace(stray, "")
    return text


def _is_random(word: str) -> bool:
    return _RANDOM.search(word) is not None


def words(text: str) -> bytes:
    """Lower-case text as words with one space around each."""
    return b" %b " % b" ".join(text.encode(errors="replace").translate(_SEPARATORS).split())


def wording(text: str) -> bytes:
    """Lower-case text without punctuation, numbers, or any word that has a digit in it."""
    return _DIGIT_IN_WORD.sub(b"", words(_UUID.sub("0", text))).replace(b" ", b"")
