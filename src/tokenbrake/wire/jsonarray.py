"""A JSON array of objects that arrives an element at a time."""

import re

from tokenbrake.wire import json
from tokenbrake.wire.framing import Frame, Framer

_SEPARATORS = b"[, \t\r\n"
_STRING_REST = rb'[^"\\]*(?:\\.[^"\\]*)*(?:(?P<closed>")|(?P<escaping>\\))?'
_IN_STRING = re.compile(_STRING_REST, re.DOTALL)
_TOKEN = re.compile(rb'(?P<open>\{)|(?P<close>\})|"' + _STRING_REST, re.DOTALL)


class JsonArrayFramer(Framer):
    """A frame is an element with the bracket or comma before it, so another element can follow any frame."""

    started = False
    """The opening bracket has been let through."""
    _depth = 0
    _in_string = False
    _escaping = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        if not self._depth and not self._in_string and chunk.endswith(b"}") and json.is_json(chunk.lstrip(_SEPARATORS)):
            self._finish(chunk, frames)
        elif chunk:
            self._scan(chunk, frames)
        self.started = self.started or bool(frames)
        return frames

    def _scan(self, chunk: bytes, frames: list[Frame]) -> None:
        start = at = 0
        if self._in_string and (rest := _IN_STRING.match(chunk, self._escaping)):
            self._note_string(rest)
            at = rest.end()
        for token in _TOKEN.finditer(chunk, at):
            if token.lastgroup == "open":
                self._depth += 1
            elif token.lastgroup != "close":
                self._note_string(token)
            elif self._depth:
                self._depth -= 1
                if not self._depth:
                    self._finish(chunk[start : token.end()], frames)
                    start = token.end()
        if start < len(chunk):
            self._extend(chunk[start:], frames)

    def _note_string(self, string: re.Match[bytes]) -> None:
        self._in_string = string.lastgroup != "closed"
        self._escaping = string.lastgroup == "escaping"

    def _frame(self, raw: bytes) -> Frame:
        start = raw.find(b"{")
        return Frame(raw, raw[start:] if start >= 0 else b"")
