"""Server-sent events."""

import re

from tokenbrake.wire.framing import Frame, Framer
from tokenbrake.wire.json import BOM

# A CR after an LF waits for the next byte, so that a CRLF stream is never forwarded between its CR and its LF.
_EVENT_END = re.compile(rb"\n\n|\n\r\n|\r\r|\n\r(?=[^\n])")
_LINE_END = re.compile(rb"[\r\n]")
_BLANK_LINES = re.compile(rb"[\r\n]+")
_USUAL_ENDS = (b"\n\n", b"\r\n\r\n")


def write_event(data: bytes, name: str = "") -> bytes:
    return (b"event: %s\n" % name.encode() if name else b"") + b"data: %s\n\n" % data


class SseFramer(Framer):
    """A frame's payload is its data. The formats repeat an event's name inside the data, so it is not read."""

    _end = _EVENT_END

    def feed(self, chunk: bytes) -> list[Frame]:
        if not self._held and chunk.endswith(_USUAL_ENDS) and len(chunk) <= self._limit:
            # Nearly every chunk is exactly one event with one line of data.
            lines = chunk.splitlines()
            if lines[-2][:6] == b"data: " and (len(lines) == 2 or (len(lines) == 3 and chunk[:6] == b"event:")):
                return [Frame(chunk, lines[-2][6:])]
        return self._scan(chunk)

    def _scan(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        overlap = bytes(self._held[-2:])
        data = overlap + chunk
        start, search_from = len(overlap), 0
        while start < len(data):
            if not self._held:
                if blank := _BLANK_LINES.match(data, start):
                    frames.append(Frame(blank[0]))
                    start = blank.end()
                    continue
                # A keep-alive comment goes on at once, with or without a blank line after it.
                self._end = _LINE_END if data.startswith(b":", start) else _EVENT_END
                search_from = start
            end = self._end.search(data, search_from)
            if not end:
                self._extend(data[start:], frames)
                break
            self._finish(data[start : end.end()], frames)
            start = end.end()
        return frames

    def _frame(self, raw: bytes) -> Frame:
        event = raw.removeprefix(BOM)
        if event.startswith(b"{"):  # Gemini ends a failed stream with bare JSON
            return Frame(raw, event)
        data = [line[5:].removeprefix(b" ") for line in event.splitlines() if line.startswith(b"data:")]
        return Frame(raw, b"\n".join(data))
