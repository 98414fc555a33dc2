"""Claude's own parameters, which Anthropic takes at the top of a body and Bedrock Converse under a key."""

import re

from tokenbrake.wire.document import Document

THINKING_LEFT_OUT = "(thinking left out)"
"""Stands in a reply that held nothing else, since a message may not be empty."""

SCHEMA_PROMPT_TOKENS = 150
"""The instructions that Anthropic puts around a response schema."""

CALL_MARKUP_TOKENS = 25
"""What Claude's markup around a tool call takes beyond OpenAI's. Nova's is as long."""

BEFORE_SYSTEM_MESSAGES = re.compile(r"claude-(?:3|[a-z]+-4-(?:[0-7]\b|2025))")
"""Models that reject a system message within the history."""

_BEFORE_ADAPTIVE_THINKING = re.compile(r"claude-(?:3|[a-z]+-4-(?:[015]\b|2025))")


def thinks(document: Document, under: tuple[str, ...]) -> bool | None:
    kind = document.get(*under, "thinking", "type")
    return None if kind is None else kind != "disabled"


def suit_model(document: Document, under: tuple[str, ...], model: str) -> None:
    document.pop(*under, "speed")
    document.pop(*under, "fallbacks")
    if not _BEFORE_ADAPTIVE_THINKING.search(model):
        return
    document.pop(*under, "output_config", "effort")
    document.pop(*under, "output_config", "task_budget")
    if document.get(*under, "thinking", "type") in ("adaptive", "between_tools"):
        document.pop(*under, "thinking")
        # Its edits that clear old thinking are rejected once thinking is off.
        document.pop(*under, "context_management")
