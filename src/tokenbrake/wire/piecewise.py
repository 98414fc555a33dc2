"""Decodes a long JSON value in short steps, since no other thread can run during one."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, TypeAlias

from msgspec import Raw
from xxhash import xxh3_64

from tokenbrake.wire import json
from tokenbrake.wire.limits import KB, MAX_TURN_CHARS

Pause: TypeAlias = Callable[[], object]
"""Called between steps, for the caller to let other work run."""

_PIECE_BYTES = 256 * KB
# A character takes at most 12 bytes, so every piece holds this many.
_END_CHARS = 16 * KB
# Opening a value reads all of it again, and costs more for each member than decoding a short one does.
_DEEPEST_OPENED = 8
_LEAST_BYTES_PER_MEMBER = KB
# The start of an escape that is no second half of a pair, or of a character out of any escape's reach.
_CUT = re.compile(rb"(?<!\\)\\(?=[^u]|u[^dD]|u[dD][^c-fC-F])|(?<=[^\\]{5})[^\\\x80-\xbf]")
_CUT_REACH = 64


def no_pause() -> None:
    pass


def is_long_text(data: Raw) -> bool:
    return len(data) > _PIECE_BYTES and memoryview(data)[0] == ord('"')


class Loader:
    def __init__(self, pause: Pause) -> None:
        self._pause = pause
        self.shadowed: list[Any] = []
        """The values that a repeated key kept out."""
        self.left_out: list[str] = []
        """The middles of huge texts, in pieces. Joined, they could take four times the memory of the body."""

    def load(self, data: Raw, depth: int = 0) -> Any:
        """As `json.loads`, except that a huge text is its two ends around a hash of the whole."""
        if len(data) > _PIECE_BYTES:
            if is_long_text(data):
                return self._abridge(self._decode_pieces(memoryview(data)[1:-1]))
            if depth < _DEEPEST_OPENED and (opened := self._load_members(data, depth + 1)):
                return opened
        value = json.loads(data)
        self.shadowed += json.shadowed(data, value)
        return value

    def _load_members(self, data: Raw, depth: int) -> Any:
        """Empty or None for a value that is better decoded at once."""
        is_object = memoryview(data)[0] == ord("{")
        members: list[Any] = _keyed(data) if is_object else json.elements(data)
        self._pause()
        if len(members) > len(data) // _LEAST_BYTES_PER_MEMBER:
            return None
        kept: dict[str | int, Any] = {}
        for key, member in members if is_object else enumerate(members):
            if key in kept:
                self.shadowed.append(kept[key])
            kept[key] = self.load(member, depth)
            self._pause()
        return kept if is_object else list(kept.values())

    def _decode_pieces(self, spelled: memoryview) -> list[str]:
        marks = range(_PIECE_BYTES, len(spelled) - _PIECE_BYTES, _PIECE_BYTES)
        cuts = [cut.start() for at in marks if (cut := _CUT.search(spelled, at, at + _CUT_REACH))]
        pieces = []
        for start, stop in pairwise([0, *cuts, len(spelled)]):
            pieces.append(json.loads(b'"%b"' % bytes(spelled[start:stop])))
            self._pause()
        return pieces

    def _abridge(self, pieces: list[str]) -> str:
        head, middle, tail = pieces[0], pieces[1:-1], pieces[-1]
        # Media is billed by its length and not as text, so whatever may be base64 stays whole.
        if sum(map(len, pieces)) <= MAX_TURN_CHARS or all(piece.isascii() and " " not in piece for piece in middle):
            return "".join(pieces)
        whole = xxh3_64()
        for piece in pieces:
            whole.update(piece.encode())
            self._pause()
        self.left_out += [head[_END_CHARS:], *middle, tail[:-_END_CHARS]]
        return head[:_END_CHARS] + whole.hexdigest() + tail[-_END_CHARS:]


def _keyed(data: Raw) -> list[tuple[str, Raw]]:
    try:
        return [(str(key), member) for key, member in json.pairs(data).items()]
    except json.UNREADABLE:  # a key that is not UTF-8
        return []
