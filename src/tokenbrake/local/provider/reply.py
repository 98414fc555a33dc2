"""An answer turned into tokens and cut to the call's cap, ready for any format to write."""

import json
import re
import secrets
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tokenbrake.local.provider.models import output_limit
from tokenbrake.local.provider.script import Answer, Call, Json, words
from tokenbrake.tokens import count_tokens

# Cuts at which the counts of the pieces add up to the count of the whole.
_PIECE_EDGE = re.compile(r'(?<=[^\W_])(?=[ \n",.，。])')


class Piece(NamedTuple):
    text: str
    tokens: int


@dataclass
class Part:
    kind: Literal["thinking", "text", "tool"]
    pieces: list[Piece]
    name: str = ""
    id: str = ""
    is_cut: bool = False
    is_custom: bool = False
    namespace: str = ""

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def tokens(self) -> int:
        return sum(piece.tokens for piece in self.pieces)

    @property
    def arguments(self) -> Json:
        return {} if self.is_cut else dict(json.loads(self.text))


class Reply:
    def __init__(self, call: Call, answer: Answer, *, generates: bool) -> None:
        self.call = call
        self.answer = answer
        self.key = secrets.token_hex(12)
        self.model = answer.model or call.model
        self.input = call.input_tokens if answer.input_tokens is None else answer.input_tokens
        self.cache_read = min(answer.cache_read, self.input)
        self.cache_write = min(answer.cache_write, self.input - self.cache_read)
        self.uncached = self.input - self.cache_read - self.cache_write

        wanted = _parts(answer) if generates else []
        cap = output_limit(call.model) if call.output_cap is None else call.output_cap
        self.is_cut = not answer.ignore_cap and sum(part.tokens for part in wanted) > cap
        self.parts = _within(wanted, cap) if self.is_cut else wanted
        self.output = sum(part.tokens for part in self.parts) * call.choices
        self.thinking = sum(part.tokens for part in self.of_kind("thinking")) * call.choices

    def of_kind(self, kind: str) -> list[Part]:
        return [part for part in self.parts if part.kind == kind]

    def ending(self, *, done: str, tools: str, cut: str) -> str:
        if self.is_cut:
            return cut
        return tools if self.of_kind("tool") else done

    def report(self, **usage: Json) -> Json:
        """The usage field, unless the script withholds it."""
        return {} if self.answer.omit_usage else usage


def _pieces(content: str | int) -> list[Piece]:
    if isinstance(content, int):
        return [Piece(word, 1) for word in words(content)]
    return [Piece(text, count_tokens(text)) for text in _PIECE_EDGE.split(content) if text]


def _parts(answer: Answer) -> list[Part]:
    text = _pieces(answer.text) + _pieces(answer.tokens)
    if not text and not answer.tool_calls:
        text = _pieces("This is a simulated reply.")
    parts = [Part("thinking", _pieces(answer.thinking)), Part("text", text)]
    for use in answer.tool_calls:
        given = use.arguments
        pieces = _pieces(given if isinstance(given, str) else json.dumps(given, ensure_ascii=False))
        call_id, is_custom = secrets.token_hex(12), isinstance(given, str)
        parts.append(Part("tool", pieces, use.name, call_id, is_custom=is_custom, namespace=use.namespace))
    return [part for part in parts if part.pieces]


def _within(parts: list[Part], room: int) -> list[Part]:
    kept = []
    for part in parts:
        pieces = []
        for piece in part.pieces:
            if piece.tokens > room:
                part.is_cut = True
                if room:
                    pieces.append(Piece(piece.text[: len(piece.text) * room // piece.tokens], room))
                room = 0
                break
            pieces.append(piece)
            room -= piece.tokens
        if pieces:
            part.pieces = pieces
            kept.append(part)
    return kept
