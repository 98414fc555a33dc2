"""What a script sees of a call, and how it says what to reply."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]

_VOCABULARY = """
the of and to in a is that for it with as was on be by at this from or an we can will after before each more when
order account report customer file test build change result value error request answer question table record search
number market price travel weather garden river window letter morning system network service package version branch
open close read write check find send keep move start finish return update review compare explain follow measure
small large early late quick slow clear simple recent local final second common careful useful different important
"""
_WORDS = [f" {word}" for word in _VOCABULARY.split()]


def words(count: int) -> list[str]:
    """Each is one token, with its leading space."""
    return random.choices(_WORDS, k=count)


def prose(tokens: int) -> str:
    """Text of this many tokens that differs every time."""
    return "".join(words(tokens))


@dataclass(frozen=True)
class Call:
    format: str
    path: str
    """With its query, as it was sent."""
    headers: Mapping[str, str]
    raw: bytes
    body: Json
    model: str
    stream: bool
    output_cap: int | None
    choices: int
    tools_on: bool
    turns: int
    """The assistant's turns so far, those of a stored chain included."""
    last_text: str
    """The last thing that the user or a tool said."""
    input_tokens: int


@dataclass(frozen=True)
class ToolUse:
    name: str
    arguments: Json | str = field(default_factory=dict)
    """Text calls a custom tool. Only Responses has those, and namespaces."""
    namespace: str = ""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    tokens: int = 0
    """This much varied prose follows `text`."""
    tool_calls: Sequence[ToolUse] = ()
    thinking: str | int = ""
    """Text, or a number of tokens. It is shown, hidden or signed as the real provider does."""
    model: str = ""
    """The model that serves, if not the one asked for."""
    input_tokens: int | None = None
    """The input to bill, in place of the counted one."""
    cache_read: int = 0
    cache_write: int = 0
    latency: float = 0
    """Seconds before the reply's headers."""
    gap: float = 0
    """Seconds between events."""

    status: int = 200
    """Anything else is an error in the format's own shape, and bills nothing."""
    reset_after: int | None = None
    """Drop the connection after this many events. At 0, or without a stream, nothing is sent or billed."""
    stall_after: int | None = None
    """Fall silent after this many events. At 0, or without a stream, nothing is sent and the input is billed."""
    ignore_cap: bool = False
    omit_usage: bool = False
    gzip: bool = False
    verbatim: Sequence[bytes] = ()
    """Chunks to send in place of the reply. Only the input is billed."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Added to the reply's own, or in their place."""
