"""What the catalogue does not say about a model. In each table the first pattern found in the name wins."""

import re
from typing import TypeVar

T = TypeVar("T")

DEFAULT_MAX_OUTPUT = 128_000

_MAX_OUTPUT = {
    r"claude-3[-.]5": 8_192,
    r"claude-3[-.]7": 128_000,
    r"claude-(3|2|v\d|instant)": 4_096,
    r"claude-(opus-4([-.][01]\b|[-@]2025|$)|4-opus)": 32_000,
    r"claude-(\w+-4([-.][05]\b|[-@]2025|$)|4-sonnet)": 64_000,
    r"claude": 128_000,
    r"gpt-3\.?5|gpt-4-(turbo|vision|\d{4}-preview)|gpt-4o-2024-05-13": 4_096,
    r"gpt-4o|gpt-4\.5|gpt-audio|gpt-5[.\d]*-chat": 16_384,
    r"gpt-4\.1|o1-preview": 32_768,
    r"gpt-5-pro": 272_000,
    r"gpt-[5-9]": 128_000,
    r"o1-mini": 65_536,
    r"(^|[/:])o[134]\b|codex-mini": 100_000,
    r"gemini-(1\.|2\.0)": 8_192,
    r"gemini-.*image": 32_768,
    r"gemini-(2\.5|3|omni|[a-z-]+-latest)": 65_536,
    r"(^|/)deepseek-(chat$|reasoner|flash|v4)": 393_216,
    r"nova-2": 65_536,
    r"nova-(micro|lite|pro|premier)": 10_000,
}

_REASONS = {
    r"non-reasoning|-chat|-image|-search|-tts|gpt-5\.[124](?!.*(pro|codex))|gemini-2\.5-flash-lite": False,
    r"(^|[/:])o[134]\b|gpt-[5-9]|codex|gemini-(2\.5|[3-9]|(flash|pro)-latest)|grok-([4-9]|3-mini|code|build)": True,
    r"claude-[a-z]+-[5-9]": True,
}

# Tokens per o200k token, then what the provider's own prompt adds to every call, and what it adds with tools.
# tests/bench/estimates.py measures the error that is left.
_TOKENIZERS = {
    r"embed|gpt-(3\.?5|4$|4-)": (1.2, 0, 0),
    r"gpt-oss": (1.0, 70, 10),
    r"gpt-[5-9]|codex": (1.0, 0, 70),
    r"gpt|(^|[/:])o[134]\b": (1.0, 0, 0),
    r"claude-3[-.][57]": (1.2, 30, 360),
    r"claude-(3|2|v\d|instant|4-|\w+-4([-.][0156]\b|[-@]2025|$))": (1.2, 30, 520),
    r"claude": (1.6, 30, 700),
    r"gemini": (1.1, 0, 20),
    r"grok": (1.05, 190, 120),
    r"(mis|minis|magis|codes|devs|pix|vox)tral": (1.15, 10, 20),
    r"nova-2": (1.2, 50, 820),
    r"nova": (1.4, 0, 350),
    r"deepseek|qwen": (1.1, 40, 270),
}
_OTHER_TOKENIZER = (1.15, 40, 80)


def _look_up(table: dict[str, T], name: str, default: T) -> T:
    return next((value for pattern, value in table.items() if re.search(pattern, name)), default)


def max_output(name: str, context_window: int | None) -> int:
    return _look_up(_MAX_OUTPUT, name, context_window or DEFAULT_MAX_OUTPUT)


def reasons(name: str) -> bool:
    return _look_up(_REASONS, name, False)


def tokenizer(name: str) -> tuple[float, int, int]:
    return _look_up(_TOKENIZERS, name, _OTHER_TOKENIZER)


def image_surcharge(name: str) -> int:
    """gpt-4o-mini counts 33 times the tokens for an image, so that it costs what it does with gpt-4o."""
    return 35_000 if "gpt-4o-mini" in name else 0


def caches_on_request(name: str) -> bool:
    return "claude" in name or "nova" in name
