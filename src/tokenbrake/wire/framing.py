"""What the framers share: feed bytes, get frames. The frames' `raw` parts always add up to the bytes fed."""

from abc import ABC, abstractmethod

from msgspec import Struct

from tokenbrake.wire import json
from tokenbrake.wire.limits import EXCERPT_BYTES, MAX_EVENT_BYTES, MB

GAP = b"\n\0\n"
"""Stands for the middle of an oversized event, and keeps its two ends from reading as JSON."""


class Frame(Struct, gc=False):
    raw: bytes
    payload: bytes = b""
    """Empty for bytes that carry no event, such as a comment."""
    name: str = ""


class Framer(ABC):
    """Holds an unfinished event back. Past the limit it lets the bytes through and keeps only their two ends."""

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._end_bytes = min(EXCERPT_BYTES, limit // 2)
        self._held = bytearray()
        self._head = b""
        """The start of an oversized event; `_held` is then its latest bytes, already let through."""

    @abstractmethod
    def feed(self, chunk: bytes) -> list[Frame]: ...

    @abstractmethod
    def _frame(self, raw: bytes) -> Frame: ...

    def close(self) -> list[Frame]:
        """Whatever is still held when the body ends."""
        frames: list[Frame] = []
        if self._held:
            self._finish(b"", frames)
        return frames

    @property
    def mid_event(self) -> bool:
        """Part of an event has been let through."""
        return bool(self._head)

    def unfinished(self) -> bytes:
        return self._head + GAP + self._held[-self._end_bytes :] if self._head else bytes(self._held)

    def _extend(self, piece: bytes, frames: list[Frame]) -> None:
        self._held += piece
        if self._head:
            frames.append(Frame(piece))
        elif len(self._held) > self._limit:
            frames.append(Frame(bytes(self._held)))
            self._head = bytes(self._held[: self._end_bytes])
        if self._head:
            del self._held[: -self._end_bytes]

    def _finish(self, piece: bytes, frames: list[Frame]) -> None:
        if not self._held and len(piece) <= self._limit:
            frames.append(self._frame(piece))
            return
        self._extend(piece, frames)
        frames.append(Frame(b"", self.unfinished()) if self._head else self._frame(bytes(self._held)))
        self._held.clear()
        self._head = b""


class WholeBody(Framer):
    """A reply that is one JSON object. It ends when the object does, since a client may hang up right then."""

    size = 0
    _checked = 0

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        self.size += len(chunk)
        self._extend(chunk, frames)
        if chunk[-16:].rstrip().endswith(b"}") and not self._head and self._checked <= 4 * self.size + MB:
            self._checked += len(self._held)
            if json.is_json(self._held):
                self._finish(b"", frames)
        return frames

    def _frame(self, raw: bytes) -> Frame:
        return Frame(raw, raw.strip())
