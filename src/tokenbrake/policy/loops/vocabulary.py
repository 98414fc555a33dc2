"""Finds the policy's words in a text that `noise.words` has prepared."""

import re
from functools import lru_cache
from typing import NamedTuple

from tokenbrake.config.loops import Vocabulary
from tokenbrake.policy.loops.noise import words

_WHOLE_WORD = re.compile(rb" ([^ ]+) ")


class Words:
    """One list of the vocabulary. Most phrases are ruled out by one set operation on their first words."""

    def __init__(self, entries: tuple[str, ...]) -> None:
        self._by_first_word: dict[bytes, list[bytes]] = {}
        self._open: list[bytes] = []
        for phrase in map(_phrase, entries):
            if whole := _WHOLE_WORD.match(phrase):
                self._by_first_word.setdefault(whole[1], []).append(phrase)
            else:
                self._open.append(phrase)
        self._open_ascii = [phrase for phrase in self._open if phrase.isascii()]

    def are_in(self, text: bytes) -> bool:
        candidates = self._open_ascii if text.isascii() else self._open
        for word in self._by_first_word.keys() & text.split():
            candidates = candidates + self._by_first_word[word]
        return max(map(text.find, candidates), default=-1) >= 0


class Lists(NamedTuple):
    waiting: Words
    busy: Words
    empty: Words
    failed: Words


@lru_cache(maxsize=32)
def lists_of(vocabulary: Vocabulary) -> Lists:
    kinds = (vocabulary.waiting, vocabulary.busy, vocabulary.empty, vocabulary.failed)
    return Lists(*map(Words, kinds))


def _phrase(entry: str) -> bytes:
    phrase = words(entry)
    # Scripts such as Chinese put no spaces around words.
    if entry[0] == "*" or not entry[0].isascii():
        phrase = phrase.lstrip()
    if entry[-1] == "*" or not entry[-1].isascii():
        phrase = phrase.rstrip()
    return phrase
