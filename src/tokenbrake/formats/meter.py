"""The part of metering that no format changes: decode, frame, forward."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import msgspec

from tokenbrake.formats.draft import Draft
from tokenbrake.formats.salvage import salvage_fields, salvage_text
from tokenbrake.model import Refusal, Turn, Usage
from tokenbrake.wire import json
from tokenbrake.wire.compression import CorruptError, Decompressor, TooLargeError, UnknownEncodingError
from tokenbrake.wire.eventstream import EventStreamFramer
from tokenbrake.wire.framing import Frame, Framer, WholeBody
from tokenbrake.wire.json import Object
from tokenbrake.wire.jsonarray import JsonArrayFramer
from tokenbrake.wire.limits import MAX_DECODED_REPLY_BYTES, MAX_EVENT_BYTES, MAX_ID_CHARS, MAX_TURN_CHARS
from tokenbrake.wire.sse import SseFramer

_PADDING = b" \t\r\n" + json.BOM


def label(value: Any) -> str:
    """A name or an id from a reply."""
    return value[:MAX_ID_CHARS] if type(value) is str else ""


class Meter(ABC):
    """Reads one successful reply as its bytes go by. It never raises: an unreadable reply passes whole."""

    is_stream: bool
    """Taken from the headers at first, and corrected by the first bytes."""
    decodes = False
    """The reply is compressed and `feed` gives it decoded, so its content-encoding and content-length must go."""
    usage: Usage | None = None
    """The provider's own report so far."""
    usage_is_final = False
    """False while the report may still grow, as after Anthropic's `message_start`."""
    model = ""
    """The model that really served; empty if the reply has not named one."""
    response_id = ""
    """Set by formats whose replies can be chained or fetched again."""
    pending = False
    """The provider accepted a background job; its usage comes with a later fetch."""
    finished = False
    """The event after which a client stops reading has gone by, or a complete reply has ended."""
    failed = False
    """The provider sent an error under status 200."""

    _decoder: ClassVar[msgspec.json.Decoder[Any]] = json.ANY
    """May skip the keys that the format never reads. An event that it rejects is decoded in full."""
    _event_limit: ClassVar[int] = MAX_EVENT_BYTES
    _stopped = False
    """The model has said why it stopped, so a stream that ends now is complete."""
    _framer: Framer | None = None
    _decompressor: Decompressor | None = None
    _unreadable = False
    _forwards = True
    """False when the client gets the bytes as they come, whatever we make of them."""
    _peeked_size = 0
    _peeked_chars = 0

    def __init__(self, headers: Mapping[str, str], streams_json: bool = False) -> None:
        content_type = headers.get("content-type", "").lower()
        self._is_sse = "text/event-stream" in content_type
        self.is_stream = self._is_sse or "amazon.eventstream" in content_type or streams_json
        self.draft = Draft("assistant", MAX_TURN_CHARS)
        if encoding := headers.get("content-encoding"):
            self._expect_encoding(encoding)

    def _expect_encoding(self, encoding: str) -> None:
        try:
            decompressor = Decompressor(encoding, MAX_DECODED_REPLY_BYTES)
        except UnknownEncodingError:
            self._unreadable = True
            self.is_stream = self._forwards = False
            return
        if decompressor.encoding:
            self._decompressor = decompressor
            self.decodes = self._forwards = self.is_stream

    @property
    def signed(self) -> bool:
        """The reply holds thinking whose signature covers the history before it."""
        return self.draft.signed

    def feed(self, chunk: bytes, last: bool) -> bytes | None:
        """The bytes to forward, or None for the chunk as it came. A stream is forwarded in whole events."""
        forward = self._feed_encoded(chunk, self._decompressor) if self._decompressor else self._feed_plain(chunk)
        if last:
            forward += self._close()
            if self._stopped:
                self._finish()
        return forward if self.decodes or (self._forwards and forward != chunk) else None

    def take_output(self) -> str:
        """Text, reasoning and tool arguments generated since the last take."""
        text = "".join(self.draft.output)
        self.draft.output.clear()
        if type(self._framer) is not WholeBody:
            return text
        # The body may never end. It is looked into only when it has doubled, which keeps the work linear.
        if not text and self._framer.size >= 2 * self._peeked_size:
            self._peeked_size = self._framer.size
            text = salvage_text(self._framer.unfinished())
        fresh = text[self._peeked_chars :]
        self._peeked_chars += len(fresh)
        return fresh

    def turn(self) -> Turn:
        """The reply as `Request.read` would see it in the next request."""
        return self.draft.turn()

    def cut(self, refusal: Refusal) -> bytes:
        """Bytes that follow what `feed` has forwarded and make the format's SDK raise the refusal's message."""
        if not self.is_stream:
            return b""
        inside_event = type(self._framer) is SseFramer and self._framer.mid_event
        return b"\n\n" * inside_event + self._error_event(refusal)

    @abstractmethod
    def read_event(self, event: Object, name: str) -> bool | None:
        """Take in a stream event or a whole reply. True keeps the event from the client."""

    @abstractmethod
    def _error_event(self, refusal: Refusal) -> bytes: ...

    def _finish(self) -> None:
        self.finished = True
        self.usage_is_final = self.usage is not None

    def _feed_encoded(self, chunk: bytes, decompressor: Decompressor) -> bytes:
        forward = []
        try:
            for piece in decompressor.feed(chunk):
                events = self._feed_plain(piece)
                if self.decodes:
                    forward.append(events)
        except (CorruptError, TooLargeError):
            # A body that fails from its first bytes was mislabelled, and is read as it is.
            self._decompressor = None
            forward.append(self._close())
            self._unreadable = self._framer is not None
            forward.append(self._feed_plain(chunk))
        return b"".join(forward)

    def _feed_plain(self, chunk: bytes) -> bytes:
        if self._unreadable:
            return chunk
        if self._framer is None:
            return self._start(chunk)
        frames = self._framer.feed(chunk)
        forward = self._pass_on(frames[0]) if len(frames) == 1 else b"".join(map(self._pass_on, frames))
        return forward if self.is_stream else chunk

    def _start(self, chunk: bytes) -> bytes:
        """Servers mislabel replies, so the first byte that means anything picks the framing."""
        body = chunk.lstrip(_PADDING)
        if not body:
            return chunk
        if body.startswith(b"["):
            self._framer = JsonArrayFramer()
        elif body[0] <= 1:  # the high byte of a frame's length
            self._framer = EventStreamFramer()
        elif body.startswith((b"d", b"e", b":")) or (self._is_sse and not body.startswith(b"{")):
            self._framer = SseFramer()
        else:
            self._framer = WholeBody(self._event_limit)
            self._forwards = False
        self.is_stream = self._forwards
        return chunk[: -len(body)] + self._feed_plain(body)

    def _close(self) -> bytes:
        forward = b"".join(map(self._pass_on, self._framer.close())) if self._framer else b""
        return forward if self.is_stream else b""

    def _pass_on(self, frame: Frame) -> bytes:
        if not frame.payload:
            return frame.raw
        is_hidden = self._read_payload(frame.payload, frame.name)
        if not self.is_stream:
            self._finish()
        return b"" if is_hidden else frame.raw

    def _read_payload(self, payload: bytes, name: str) -> bool | None:
        try:
            event = self._decoder.decode(payload)
        except json.UNREADABLE:
            event = json.load_or_none(payload)
        try:
            if type(event) is dict:
                return self.read_event(event, name)
        except RecursionError:
            pass
        self._salvage(payload, name)
        return False

    def _salvage(self, payload: bytes, name: str) -> None:
        if payload.strip() == b"[DONE]":
            self._finish()
            return
        fields = salvage_fields(payload)
        if fields.get("usage") or fields.get("usageMetadata"):
            self.read_event(fields, name)
            if self.is_stream:
                return
        self.model = self.model or label(fields.get("model"))
        text = salvage_text(payload)
        if not text and not self.is_stream and not payload.startswith(b"{"):
            text = payload[:MAX_TURN_CHARS].decode(errors="replace")
        self.draft.output.append(text)


MeterFactory: TypeAlias = Callable[[Mapping[str, str]], Meter]
