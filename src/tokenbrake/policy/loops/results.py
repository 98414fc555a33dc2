"""Reads a tool's result: what kind of outcome it reports, and hashes of it at three levels of detail."""

import re
from enum import Enum, auto
from functools import cached_property, lru_cache

from tokenbrake.config.loops import Vocabulary
from tokenbrake.model import ToolResult
from tokenbrake.policy.loops.marks import Mark, joined, mark
from tokenbrake.policy.loops.noise import quiet, without_stray_ids, wording, words

_EDGE = 200
"""Results say how they went at their start or their end."""
_CLEANED_EDGE = 4096
_QUOTED = re.compile(
    r"(?<![\w{\[,:])(?<![:,] )(?:'[^'\n]{1,120}'|\"[^\"\n]{1,120}\")(?!:)|“[^”]{1,120}”|「[^」]{1,120}」"
)
_NOTHING = re.compile(r"\W{0,2}(?:\[\]|\{\})\W{0,2}|\{[^\[\]]{1,100}\[\s?\][^\[\]]{0,160}\}")
_NONE_FOUND = re.compile(rb" no (?:\w+ ){1,3}found ")
_NEGATED = re.compile(rb" (?:no|0|without) (?:error|fail)\w*|(?:error|fail)\w* (?:null|none|false|0)(?= )")
_STATE = re.compile(rb"(?:status|state|phase|\xe7\x8a\xb6\xe6\x80\x81)\S{0,20}(?: \S+){1,2} ")
_GAUGE = re.compile(
    r"\d ?[%％]|\d ?(?:/|of) ?\d|\d (?:failed|passed|errors|failures|remaining|left)|剩余|通过|percent|progress"
)
_NUMBER = re.compile(r"\d{1,18}", re.ASCII)


class Outcome(Enum):
    DONE = auto()
    WAITING = auto()
    EMPTY = auto()
    FAILED = auto()
    BUSY = auto()
    """A failure that may pass by itself."""


class Result:
    """Each property is worked out when first asked for: a new result of a new call needs few of them."""

    def __init__(self, result: ToolResult, vocabulary: Vocabulary) -> None:
        self._text = text = result.text.strip()
        self._is_error = result.is_error
        self._vocabulary = vocabulary
        self.is_short = len(text) <= 2 * _EDGE
        self._edges = (text if self.is_short else f"{text[:_EDGE]}\n{text[-_EDGE:]}").lower()
        self.exact = mark(text)
        self._wording = wording(self._edges)
        self.gist = joined(self._wording)
        """The same for results that start and end in the same words, whatever their numbers."""

    @cached_property
    def _cleaned(self) -> str:
        text = self._text
        if len(text) <= 2 * _CLEANED_EDGE:
            return without_stray_ids(quiet(text.lower()))
        middle = mark(text[_CLEANED_EDGE:-_CLEANED_EDGE]).hex()
        return quiet(f"{text[:_CLEANED_EDGE]}\n{text[-_CLEANED_EDGE:]}".lower()) + middle

    @cached_property
    def content(self) -> Mark:
        """The same for results that differ only in noise."""
        return mark(self._cleaned)

    @cached_property
    def complaint(self) -> Mark:
        """The same for failures that differ only in the input that they quote back."""
        return joined(wording(_QUOTED.sub("", self._edges)))

    def count(self, less: int = 0) -> Mark:
        """The wording and the sum of the numbers: `count(1)` equals the last `count()` when a counter has ticked."""
        return mark(str(sum(map(int, _NUMBER.findall(self._cleaned))) - less), self.gist)

    @property
    def has_gauge(self) -> bool:
        """It ends in a percentage, a fraction or a tally, so that a change of number is news."""
        return _GAUGE.search(self._cleaned[-_EDGE:]) is not None

    @property
    def has_words(self) -> bool:
        return bool(self._wording)

    @cached_property
    def outcome(self) -> Outcome:
        waiting, busy, empty, failed = _phrases(self._vocabulary)
        text = words(self._edges)
        if self.is_short and (_mentions(text, empty) or _NONE_FOUND.search(text)) and not _mentions(text, waiting):
            return Outcome.EMPTY
        if self._is_error or (_mentions(text, failed) and _mentions(_NEGATED.sub(b" ", text), failed)):
            return Outcome.BUSY if self.is_short and _mentions(text, busy + waiting) else Outcome.FAILED
        if _mentions(text if self.is_short else b" ".join(_STATE.findall(text)), waiting):
            return Outcome.WAITING
        return Outcome.EMPTY if _NOTHING.fullmatch(self._text) else Outcome.DONE


def _mentions(text: bytes, phrases: tuple[bytes, ...]) -> bool:
    return max(map(text.find, phrases), default=-1) >= 0


@lru_cache(maxsize=32)
def _phrases(vocabulary: Vocabulary) -> list[tuple[bytes, ...]]:
    kinds = (vocabulary.waiting, vocabulary.busy, vocabulary.empty, vocabulary.failed)
    return [tuple(_phrase(entry) for entry in entries) for entries in kinds]


def _phrase(entry: str) -> bytes:
    phrase = words(entry)
    # Scripts such as Chinese put no spaces around words.
    if entry[0] == "*" or not entry[0].isascii():
        phrase = phrase.lstrip()
    if entry[-1] == "*" or not entry[-1].isascii():
        phrase = phrase.rstrip()
    return phrase
