"""Reads a tool's result: what kind of outcome it reports, and hashes of it at several levels of detail."""

import re
from enum import Enum, auto
from functools import cached_property

import msgspec

from tokenbrake.config.loops import Vocabulary
from tokenbrake.model import ToolResult
from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import Mark, joined, mark
from tokenbrake.policy.loops.noise import quiet, without_own_id, without_stray_ids, wording, words
from tokenbrake.policy.loops.vocabulary import lists_of

_EDGE = 200
"""Results say how they went at their start or their end."""
_CLEANED_EDGE = 4096
_SHORTEST_STEM = 4
_LONGEST_RECEIPT = 24
_QUOTED = re.compile(r"(?<=[\w:] )(?<![\"']: )(?:'[^'\n]{1,120}'|\\?\"[^\"\n]{1,120}\")|“[^”]{1,120}”|「[^」]{1,120}」")
_CLAUSE_END = re.compile(r": |\n")
_NOTHING = re.compile(r"\[\]|\{\}|null|\{[^\[\]]{1,100}\[\s?\][^\[\]]{0,160}\}")
_MORE_TO_COME = re.compile(r"(?:next|cursor|token)\w{0,12}\": ?(?:\"[^\"]|\d)|more\": ?true")
_NONE_FOUND = re.compile(rb" no (?:\w+ ){1,3}(?:found|match\w*) ")
_NEGATED = re.compile(
    r" (?:no|0|without) (?:error|fail)\w*|(?:error|fail)\w* (?:null|none|false|0|rate)(?= )"
    r"|(?:没有|未|无|(?<!\d)0 ?(?:个|条)?)(?:发现|检测到)?(?:错误|失败|异常)"
    r"|(?:错误|失败|异常)(?:数)?(?:：| )?0(?!\d)".encode()
)
_STATE = re.compile(r"(?:(?:status|state|phase|状态)\W{1,6}|\t(?=[a-z_ ]{3,20}\t))(\w[\w -]{0,20})")
_UNDER_WAY = re.compile(
    r"(?:^(?!billing|shipping|setting|booking|meeting|pricing)|(?:status|state|phase)\W{1,6})"
    r"(?!\w{0,5}thing|missing|warning|string)[a-z]{3,16}ing\b|\w中(?!\w)"
    r"|\d(?<![\d.]\d)\d?(?:\.\d+)? ?%|(?<![\w/.])(\d{1,9})/(?!\1\b)\d{1,9}(?![\w/])"
)
_GAUGE = re.compile(
    r"\d ?[%％]|\d ?(?:/|of) ?\d|\d (?:failed|passed|errors|failures)|(?:failed|errors|failures)(?:\": ?|=)\d"
    r"|remaining|left|total|percent|progress|剩余|通过|进度|(?:done|processed|completed|已完成|已处理)\W{0,3}\d"
)
_NUMBER = re.compile(r"[0-9]{1,18}")


class Outcome(Enum):
    DONE = auto()
    WAITING = auto()
    EMPTY = auto()
    FAILED = auto()
    BUSY = auto()
    """A failure that may pass by itself."""


class Result:
    """Most properties are worked out when first asked for: a new result of a new call needs few of them."""

    def __init__(self, result: ToolResult, vocabulary: Vocabulary, call: Call | None = None) -> None:
        self._text = text = result.text.strip()
        self._is_error = result.is_error
        self._call = call
        self._lists = lists_of(vocabulary)
        self.is_short = len(text) <= 2 * _EDGE
        self.is_receipt = len(text) <= _LONGEST_RECEIPT
        self._edges = (text if self.is_short else f"{text[:_EDGE]}\n{text[-_EDGE:]}").lower()
        spelled = wording(self._edges)
        self.has_words = bool(spelled)
        self.exact = mark(text)
        self.gist = joined(spelled)
        """The same for results that start and end in the same words, whatever their numbers."""
        self.complaint = self._read_complaint()
        """The same for failures that differ only in the input that they quote back."""

    def _read_complaint(self) -> Mark:
        failures = self._lists.failed
        opening = self._edges if self.is_short else self._edges[:_EDGE]
        if failures.are_in(words(opening)):
            for clause in dict.fromkeys([*_CLAUSE_END.split(opening), *opening.split("\n")]):
                # Every traceback opens in the same words, whatever its cause.
                if clause.count(" ") > 1 and "traceback" not in clause and failures.are_in(words(clause)):
                    return joined(wording(_QUOTED.sub("", clause)))
        is_quoting = self.is_short and _QUOTED.search(opening)
        return joined(wording(_QUOTED.sub("", opening))) if is_quoting else self.gist

    @cached_property
    def _cleaned(self) -> str:
        text = self._text
        if len(text) <= 2 * _CLEANED_EDGE:
            text = quiet(_in_key_order(text).lower())
            return text if self._call and self._call.yields else without_stray_ids(without_own_id(text))
        middle = mark(text[_CLEANED_EDGE:-_CLEANED_EDGE]).hex()
        return middle + quiet(f"{text[:_CLEANED_EDGE]}\n{text[-_CLEANED_EDGE:]}".lower())

    @cached_property
    def content(self) -> Mark:
        """The same for results that differ only in noise."""
        return mark("".join(self._cleaned.split()))

    def count(self, less: int = 0) -> Mark:
        """The wording and the sum of the numbers: `count(1)` equals the last `count()` when a counter has ticked."""
        return mark(str(sum(map(int, _NUMBER.findall(self._cleaned[-2 * _EDGE :]))) - less), self.gist)

    @property
    def has_gauge(self) -> bool:
        """It ends in a percentage, a fraction or a tally, so that a change of number is news."""
        return _GAUGE.search(self._cleaned[-_EDGE:]) is not None

    @property
    def failed(self) -> bool:
        return self.outcome in (Outcome.FAILED, Outcome.BUSY)

    @cached_property
    def outcome(self) -> Outcome:
        waiting, busy, empty, failed = self._lists
        text = words(self._edges)
        # A long result may mention anything in passing, so only a status field or a table's cell can say "waiting".
        waits = waiting.are_in(text if self.is_short else self._states())
        if self.is_short and (empty.are_in(text) or _NONE_FOUND.search(text)):
            return Outcome.WAITING if waits else Outcome.EMPTY
        if self._is_error or (failed.are_in(text) and failed.are_in(self._own_words(text))):
            return Outcome.BUSY if waits or (self.is_short and busy.are_in(text)) else Outcome.FAILED
        if waits or (self.is_short and _UNDER_WAY.search(self._edges)):
            return Outcome.WAITING
        is_empty = _NOTHING.fullmatch(self._text) and not _MORE_TO_COME.search(self._edges)
        return Outcome.EMPTY if is_empty else Outcome.DONE

    def _own_words(self, text: bytes) -> bytes:
        """Without "no errors" and the like, or what the tool's name promises: `reject_claim` answers "rejected"."""
        text = _NEGATED.sub(b" ", text)
        for word in words(self._call.name.lower() if self._call else "").split():
            if len(word) >= _SHORTEST_STEM:
                text = text.replace(word, b"_")
        return text

    def _states(self) -> bytes:
        return words(" ".join(_STATE.findall(f"{self._text[:_CLEANED_EDGE].lower()}\n{self._edges}")))


def _in_key_order(text: str) -> str:
    if not text.startswith(('{"', "{\n", "[{", "[\n")):
        return text
    try:
        return msgspec.json.encode(msgspec.json.decode(text), order="sorted").decode()
    except (ValueError, msgspec.DecodeError, RecursionError):
        return text
