"""Takes out of a text what changes on every call and means nothing: clocks, durations, request ids, attempts.

Every function here expects lower-case text.
"""

import re

_ID_LABEL = (
    r"(?:request|req|trace|span|correlation)[ _-]?id|nonce|idempotency[ _-]?key"
    r"|请求 ?(?:id|编号|号)|追踪 ?(?:id|号)|流水号"
)
_NUMBER_LABEL = (
    r"(?:attempts?|retry|retries|try|tries|polls?|elapsed|waited|latency|duration|took|time(?:stamp)?|_ms)"
    r"(?:[ _-]?(?:count|number|no|ms|s|secs?|seconds|time|after))?|时间戳|耗时|用时|(?:重试|尝试)(?:次数)?"
    r"|(?:call|request|check)(?: ?#|[ _-]?(?:count|number|no))|seq|counter"
    r"|rate.?limit.?(?:remaining|reset)|(?:调用|请求)次数"
)
_LABELLED = re.compile(
    # The first two letters of every form below: ruling places out by them is much quicker than trying each form.
    r"(?=[acdeilnprstw_(][acdehilmoprstuy]|[请追流时耗用重尝调第])(?:"
    rf"(?:{_ID_LABEL})[\s\\\"':=#：]{{0,6}}[\w+/=-]{{1,64}}"
    rf"|(?:{_NUMBER_LABEL})[\s\\\"':=#：]{{0,6}}\d[\d.:]{{0,24}}+(?: ?(?:/|of) ?\d{{1,6}})?(?! ?%)"
    r"|\((?:call|check|req|request|trace) [0-9a-f-]{1,36}(?=[,)])|req_[a-z0-9]{8,64}"
    r"|第 ?\d{1,6} ?次"
    # Codex gives one to the output of every command.
    r"|chunk[ _]id[\s\\\"':]{1,6}[0-9a-f]{6}\b)",
    re.ASCII,
)
# One leading digit, with the forms told apart after it, lets the regex engine skip over plain text.
_CLOCK = re.compile(
    r"\d(?<![\d.]\d)(?:"
    r"\d{3}[-/.年]\d\d?[-/.月]\d\d?日?[t _]{0,2}\d\d?[:时点]\d\d?分?(?::?\d\d?秒?)?(?:[.,]\d{1,9})?"
    r"|\d?[:：时点]\d\d?[:：分]\d\d?(?:[.,]\d{1,9})?|\d?:\d\d(?!\d)"
    r"|\d{7}t\d{6}"
    r"|(?<=1)[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?(?!\d)"
    r"|\d?[hm] ?\d\d?[ms](?: ?\d\d?s)?\b"
    r"|\d{0,9}(?:\.\d{1,9})? ?(?:(?:[nuµm]?s|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|h|hours?)\b|毫秒|秒|分钟|小时)"
    r"|\d{0,9}(?:\.\d{1,9})? ?[a-z]{1,8}/s(?:ec)?\b"
    r"|\d{0,5}(?:(?:st|nd|rd|th) (?:attempt|try|time)| (?:attempts|tries|retries))"
    r")",
    re.ASCII,
)
_LONG_WORD = re.compile(r"(?<![a-z0-9_-])(?=[a-z_-]*+[0-9])[a-z0-9_-]{6,}")
_DIGIT = re.compile(r"[0-9]")
_RANDOM = re.compile(r"\d[a-z]+\d|[a-z]\d+[a-z]|^(?=.*\d)(?:[0-9a-f-]{16,}|(?=.*[a-f])[0-9a-f]{8,})$")
_NAMES_A_THING = re.compile(r"(?:id|key|cursor|token|sha|commit|name)[\\\"']{0,2}[:=] ?[\\\"']{0,2}$")
_OWN_ID = re.compile(r"id[\\\"']{0,2}[:=] ?[\\\"']{0,2}([a-z0-9_-]{6,})")
_MOST_STRAY_IDS = 3
_UUID_MIDDLE = re.compile(r"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-")
_SEPARATORS = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))
_ASCII_WORD = re.compile(r"[a-z0-9]+")


def quiet(text: str) -> str:
    """The text without its clocks and labelled noise."""
    return _CLOCK.sub("", _LABELLED.sub("", text)) if _DIGIT.search(text) else text


def without_stray_ids(text: str) -> str:
    """Drops a few random-looking words. Many of them, or one given as a thing's name, are the content itself."""
    strays = set()
    for word in _LONG_WORD.finditer(text):
        if _is_random(word[0]) and not _NAMES_A_THING.search(text, max(0, word.start() - 16), word.start()):
            strays.add(word[0])
        if len(strays) > _MOST_STRAY_IDS:
            return text
    for stray in sorted(strays):
        text = text.replace(stray, "")
    return text


def without_own_id(text: str) -> str:
    """Drops the id that a result gives itself. Where there are several, they are a list of things."""
    found = _OWN_ID.findall(text)
    return text.replace(found[0], "") if len(found) == 1 and _is_random(found[0]) else text


def _is_random(word: str) -> bool:
    return _RANDOM.search(word) is not None


def words(text: str) -> bytes:
    """The text as words, with one space around each."""
    return b" %b " % b" ".join(_split(text))


def wording(text: str) -> bytes:
    """The text without punctuation, numbers, or words that have a digit in them."""
    text = _UUID_MIDDLE.sub("0", text)
    if not text.isascii():
        # Scripts such as Chinese put no spaces around the numbers and ids in a sentence.
        text = _ASCII_WORD.sub(r" \g<0> ", text)
    return b"".join([word for word in _split(text) if word.isalpha() or not word.isascii()])


def _split(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_SEPARATORS).split()
