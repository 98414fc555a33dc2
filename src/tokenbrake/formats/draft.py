"""A turn in the making. A history entry and a streamed reply are read into the same thing."""

import sys
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from tokenbrake.formats.media import Media, find_media
from tokenbrake.model import Role, ToolCall, ToolResult, Turn
from tokenbrake.wire import json

_UNBILLED_KEYS = frozenset({"signature", "encrypted_index", "cache_control", "id", "tool_use_id", "toolUseId"})
_ENCRYPTED_TEXT_KEYS = ("encrypted_content", "encrypted_stdout")
# Charged against the room for every piece, so that empty ones cannot pile up.
_PIECE_COST = 4
# Measured on recorded calls that sent such thinking back: five to eight characters of base64 to a token.
_SEALED_CHARS_PER_TOKEN = 6
_MOST_SEALED_TOKENS = 32_000
_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "assistant": "assistant", "model": "assistant"}


def role_of(message: json.Object) -> Role:
    return _ROLES.get(json.as_text(message.get("role")).lower(), "user")


class Call(Struct):
    name: str
    id: str
    pieces: list[str]
    by_provider: bool
    is_object: bool
    """The arguments come back in the next request as an object, not as the text that was streamed."""

    def arguments(self) -> str:
        text = "".join(self.pieces)
        if not self.is_object:
            return text
        try:
            return json.dumps(json.loads(text.encode() or b"{}"))
        except json.UNREADABLE:
            return text


class Draft:
    def __init__(self, role: Role, room: int = sys.maxsize, output: list[str] | None = None) -> None:
        self.role = role
        self.output = [] if output is None else output
        """What the model generated, in order. Unlike the turn it is never cut short: its reader empties it."""
        self.signed = False
        self.media_tokens = 0
        self._room = room
        self._texts: list[str] = []
        self._asides: list[str] = []
        self._calls: list[Call] = []
        self._results: list[ToolResult] = []
        self._media_digest = 0

    def say(self, text: Any) -> None:
        self._generated(self._texts, text)

    def think(self, text: Any) -> None:
        self._generated(self._asides, text)

    def add_arguments(self, call: Call, text: Any) -> None:
        self._generated(call.pieces, text)

    def _generated(self, pieces: list[str], text: Any) -> None:
        if text and type(text) is str:
            self.output.append(text)
            if self._room > 0:
                pieces.append(text[: self._room])
                self._room -= len(text) + _PIECE_COST

    def _fit(self, text: str) -> str:
        kept = text[: max(self._room, 0)]
        self._room -= len(text) + _PIECE_COST
        return kept

    def note(self, text: str) -> None:
        """Billed text that the model did not write, such as the output of a provider's tool."""
        if kept := self._fit(text):
            self._asides.append(kept)

    def call(self, name: Any, call_id: Any, arguments: Any = None, *, by_provider: bool = False) -> Call:
        """Arguments are an object or text; more text may follow through `add_arguments`."""
        is_object = arguments is not None and type(arguments) is not str
        call = Call(self._fit(json.as_text(name)), self._fit(json.as_text(call_id)), [], by_provider, is_object)
        self.output.append(call.name)
        if self._room > 0:
            self._calls.append(call)
        if arguments != {}:
            self.add_arguments(call, json.dumps(arguments) if is_object else arguments)
        return call

    def result(self, text: str, call_id: Any, is_error: bool = False) -> None:
        if self._room > 0:
            self._results.append(ToolResult(self._fit(text), self._fit(json.as_text(call_id)), is_error))

    def recall(self, sealed: Any, shown: Any = "") -> None:
        """Thinking that comes back encrypted is billed as input, in full, though at most a summary is shown."""
        hidden = len(json.as_text(sealed)) - len(json.as_text(shown))
        self.media_tokens += min(max(hidden, 0) // _SEALED_CHARS_PER_TOKEN, _MOST_SEALED_TOKENS)

    def attach(self, media: Media) -> None:
        self.media_tokens += media.tokens
        self._media_digest = xxh3_64_intdigest(media.source.encode(), self._media_digest)

    def flatten(self, content: Any) -> str:
        """The text in a string, a content part or a list of them. Media is attached instead."""
        if type(content) is str:
            return content
        if type(content) is list:
            return "\n".join(filter(None, map(self.flatten, content)))
        if type(content) is not dict:
            return "" if content is None else json.dumps(content)
        text = content.get("text")
        if not text and (media := find_media(content)):
            self.attach(media)
            return ""
        return text if type(text) is str else json.dumps(self._without_blobs(content, from_provider=True))

    def data(self, value: Any) -> str:
        """A tool's own JSON as text, less any media inside it."""
        return value if type(value) is str else json.dumps(self._without_blobs(value, from_provider=False))

    def _without_blobs(self, value: Any, from_provider: bool) -> Any:
        if type(value) is list:
            return [self._without_blobs(element, from_provider) for element in value]
        if type(value) is not dict:
            return value
        if (media := find_media(value)) and media.inline and " " not in media.source[:256]:
            self.attach(media)
            return media.kind
        kept = {}
        for key, member in value.items():
            if from_provider and key in _ENCRYPTED_TEXT_KEYS:
                # A search result comes back sealed, and is billed as the text inside.
                self.attach(Media("text", json.as_text(member), inline=True))
            elif not (from_provider and key in _UNBILLED_KEYS):
                kept[key] = self._without_blobs(member, from_provider)
        return kept

    def compact(self) -> None:
        """For a reply, whose tokens would otherwise be a string of some 80 bytes each."""
        for pieces in (self._texts, self._asides, *(call.pieces for call in self._calls)):
            pieces[:] = ["".join(pieces)]

    def turn(self, left_out: Sequence[str] = ()) -> Turn:
        calls = tuple(ToolCall(call.name, call.arguments(), call.id) for call in self._calls if not call.by_provider)
        aside = "".join(self._asides + [call.name + call.arguments() for call in self._calls if call.by_provider])
        # A stream splits the model's text anywhere, so its pieces join without a seam.
        text = ("" if self.role == "assistant" else "\n").join(self._texts)
        results = tuple(self._results)
        return Turn(self.role, text, calls, results, aside, self.media_tokens, self._media_digest, tuple(left_out))
