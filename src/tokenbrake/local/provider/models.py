"""What the simulated models accept. Kept apart from `tokenbrake.pricing`, as a check on it."""

import re

LISTED = ("gpt-4o", "gpt-4o-mini", "gpt-5", "claude-sonnet-4-5", "claude-haiku-4-5", "gemini-2.5-flash")

_OUTPUT_LIMITS = (
    ("gpt-3.5", 4_096),
    ("gpt-4-turbo", 4_096),
    ("gpt-4o", 16_384),
    ("gpt-4.1", 32_768),
    ("claude-3-haiku", 4_096),
    ("claude-3-5", 8_192),
    ("claude-opus-4-1", 32_000),
    ("claude-opus-4-5", 64_000),
    ("claude-sonnet-4-5", 64_000),
    ("claude-haiku-4-5", 64_000),
    ("gemini-2.0", 8_192),
    ("gemini", 65_536),
    ("nova-micro", 10_000),
    ("nova-lite", 10_000),
    ("nova-pro", 10_000),
)


def output_limit(model: str) -> int:
    if re.match(r"o\d", model):
        return 100_000
    return next((limit for family, limit in _OUTPUT_LIMITS if family in model), 128_000)


def is_openai_reasoner(model: str) -> bool:
    return re.match(r"o\d|gpt-[5-9]", model) is not None


def is_openai_non_reasoner(model: str) -> bool:
    return model.startswith(("gpt-3", "gpt-4"))
