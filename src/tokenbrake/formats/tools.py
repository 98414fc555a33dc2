"""Tool declarations, read and edited without parsing their schemas."""

from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tokenbrake.wire import json
from tokenbrake.wire.piecewise import is_long_text

_DECLARED_BY_THE_CLIENT = ("", "function", "custom", "namespace")
_BUILT_IN_TOOL_TOKENS = 800


class _Typed(Struct):
    type: str = ""


_decode_type = msgspec.json.Decoder(_Typed).decode


def type_of(entry: Any) -> str:
    """The `type` of a tool, a content block or a history item."""
    try:
        data = entry if type(entry) is Raw else json.to_raw(entry)
        # The decoder would read all of a text before it found it to be no object.
        return "" if is_long_text(data) else _decode_type(data).type
    except json.UNREADABLE:
        return ""


def unshown_tokens(tools: Any) -> int:
    """A tool that the provider defines, such as a text editor, is billed for a schema that the request leaves out."""
    kinds = (json.as_text(tool.get("type")) for tool in json.objects(tools))
    return _BUILT_IN_TOOL_TOKENS * sum(kind not in _DECLARED_BY_THE_CLIENT for kind in kinds)


def described(tool: Any, names: Collection[str], sentence: str, levels: int = 3) -> Any:
    """A tool is declared at the top of its entry, or under one of a few keys."""
    entry = json.members(tool) if levels else {}
    for key in ("function", "custom", "toolSpec"):
        if key in entry:
            inner = described(entry[key], names, sentence, levels - 1)
            return tool if inner is entry[key] else {**entry, key: inner}
    for key in ("functionDeclarations", "function_declarations", "tools"):
        if declared := json.elements(entry.get(key)):
            inner = [described(each, names, sentence, levels - 1) for each in declared]
            return tool if inner == declared else {**entry, key: inner}
    kind, name, description = (json.text_member(entry, key) for key in ("type", "name", "description"))
    # A tool that the provider defines takes no description.
    if name not in names or kind not in ("", "function", "custom"):
        return tool
    return {**entry, "description": f"{description} {sentence}".lstrip()}
