"""Claude's rules on thinking, which hold on Anthropic's API and on Bedrock.

A signature covers the thinking's own text and its prefix: the system prompt, the tools and every earlier message.
Cache markers, earlier thinking and the choice between a string and a text block are no part of the prefix.
"""

import base64
import hashlib
import json
import re
from typing import Any

from tokenbrake.local.provider.dialect import blocks, require
from tokenbrake.local.provider.script import Json

_UNSIGNED_BLOCKS = {"cachePoint", "reasoningContent", "thinking", "redacted_thinking"}
_NO_ADAPTIVE_THINKING = re.compile(r"claude-(3|\w+-4-([015]|2025))")


class Prefix:
    def __init__(self, system: str | list[Json] | None, tools: list[Json] | None) -> None:
        self._digest = hashlib.sha256()
        self.add("system", system)
        self.add("tools", tools)

    def add(self, role: str, content: str | list[Json] | None) -> None:
        for block in blocks(content):
            if block.get("type") not in _UNSIGNED_BLOCKS and not _UNSIGNED_BLOCKS & block.keys():
                self._digest.update(json.dumps([role, _plain(block)], sort_keys=True).encode())

    def sign(self, thinking: str) -> str:
        own = hashlib.sha256(thinking.encode(errors="replace")).digest()
        return base64.b64encode(own[:24] + self._digest.digest()[:24]).decode()


def _plain(block: Json) -> Json:
    plain = {key: value for key, value in block.items() if key != "cache_control" and value is not None}
    if plain.get("type") == "tool_result":
        plain["content"] = [_plain(inner) for inner in blocks(plain.get("content"))]
    return plain


def sign(system: Any, tools: Any, messages: list[Json], thinking: str) -> str:
    prefix = Prefix(system, tools)
    for message in messages:
        prefix.add(message["role"], message["content"])
    return prefix.sign(thinking)


def check_signatures(system: Any, tools: Any, messages: list[Json], setting: Json) -> None:
    signed = [_signed_thinking(message) for message in messages]
    if not any(signed):
        return
    is_lenient = (setting.get("block_binding") or {}).get("prefix_mismatch_behavior") == "drop_block"
    prefix = Prefix(system, tools)
    for number, message in enumerate(messages):
        for text, signature in signed[number]:
            expected = prefix.sign(text)
            invalid = f"messages.{number}: invalid signature in thinking block"
            require(signature[:32] == expected[:32], invalid)
            require(is_lenient or signature == expected, f"{invalid}; it is bound to a different conversation")
        prefix.add(message["role"], message["content"])


def _signed_thinking(message: Json) -> list[tuple[str, str]]:
    found = []
    for block in blocks(message["content"]):
        if block.get("type") == "thinking":
            found.append((block["thinking"], block["signature"]))
        elif reasoning := block.get("reasoningContent", {}).get("reasoningText"):
            found.append((reasoning["text"], reasoning["signature"]))
    return found


def check_setting(setting: Json, model: str, cap: int | None) -> None:
    if setting.get("type") == "enabled":
        budget = setting["budget_tokens"]
        require(budget >= 1024, "thinking.budget_tokens must be at least 1024")
        require(cap is None or cap > budget, "max_tokens must be greater than thinking.budget_tokens")
    elif setting.get("type") == "adaptive":
        require(not _NO_ADAPTIVE_THINKING.search(model), "adaptive thinking is not supported on this model")
