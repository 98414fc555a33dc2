"""Reduces a tool call to hashes that see through key order, spacing and nonces."""

import re

import msgspec
from msgspec import Struct

from tokenbrake.model import ToolCall
from tokenbrake.policy.loops.marks import Mark, mark
from tokenbrake.policy.loops.noise import NOISE_KEY

_LONGEST_NAME = 128
_LONGEST_PARSED = 16_384
_MOST_VALUES = 64
_PAUSE = re.compile(r"(?<![a-z])(?:sleep|wait|poll|watch)(?![a-z])|等待")
_POSITION = re.compile(r"page|offset|cursor|skip|start|limit|max|top|size|query|search|keyword|term|^[qkn]$")
_IDENTIFIER = re.compile(r"[!-~]{1,200}")


class Call(Struct, frozen=True, array_like=True):
    name: str
    key: Mark
    """The same for calls that ask the same thing."""
    subject: Mark
    """The ids and paths that the call is about, as opposed to its free text."""
    link: Mark
    """The id that its result will bear."""
    pauses: bool


def read_call(call: ToolCall) -> Call:
    values = _values(call.arguments)
    salt = mark(call.name)
    subject = [text for name, text in values if _IDENTIFIER.fullmatch(text) and not _POSITION.search(name)]
    return Call(
        name=call.name[:_LONGEST_NAME].encode(errors="replace").decode(),
        key=mark("\0".join(f"{name}={text}" for name, text in values), salt),
        subject=mark("\0".join(subject), salt),
        link=mark(call.id),
        pauses=_PAUSE.search(f"{call.name[:_LONGEST_NAME]} {call.arguments[:60]}".lower()) is not None,
    )


def _values(arguments: str) -> list[tuple[str, str]]:
    """Each argument's name and value, in a fixed order, without those that are noise."""
    if len(arguments) > _LONGEST_PARSED:
        return [("", arguments)]
    values: list[tuple[str, str]] = []
    try:
        _flatten("", msgspec.json.decode(arguments), values)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return [("", arguments.strip())]
    return values


def _flatten(path: str, value: object, values: list[tuple[str, str]]) -> None:
    if isinstance(value, dict) and len(value) + len(values) <= _MOST_VALUES:
        for name in sorted(value):
            # A call's only argument is its point, whatever it is named.
            if len(value) == 1 or not NOISE_KEY.fullmatch(name.lower()):
                _flatten(f"{path}.{name}".lower().removeprefix("."), value[name], values)
    elif isinstance(value, str):
        values.append((path, value.strip()))
    elif value is not None:
        values.append((path, msgspec.json.encode(value, order="sorted").decode()))
