"""Token counts in OpenAI's o200k vocabulary, or an estimate from bytes where that is not installed."""

import hashlib
import os
import re
import string
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import tiktoken
from tiktoken_ext.openai_public import o200k_base  # type: ignore[import-untyped]

from tokenbrake.model import Turn

VOCABULARY_FILE = "fb374d419588a4632f3f557e76b4b70aebbca790"
"""tiktoken names a cached file by the SHA-1 of its address."""
_VOCABULARY_SHA256 = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"

_PER_MESSAGE = 4
_PER_CALL = 8
_PER_RESULT = 4

_SLICE = 32_768
# No token runs from a letter or a digit into one of these, so a cut there leaves the count exact.
_TOKEN_EDGE = re.compile(r'(?<=[^\W_])[ \n",.，。]')
_EDGE_REACH = 2_048

_encode: Callable[[str], list[int]] | None = None


def vocabulary_path() -> Path:
    return Path(os.environ.get("TIKTOKEN_CACHE_DIR") or Path(sys.prefix, "share", "tokenbrake"), VOCABULARY_FILE)


def is_vocabulary(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == _VOCABULARY_SHA256


def has_vocabulary() -> bool:
    try:
        return is_vocabulary(vocabulary_path().read_bytes())
    except OSError:
        return False


def fetch_vocabulary() -> tiktoken.Encoding:
    """Through tiktoken, which downloads the file into the folder unless it is there already."""
    os.environ["TIKTOKEN_CACHE_DIR"] = str(vocabulary_path().parent)
    definition = o200k_base()
    # The same pattern. Grouped, the branches that need no lookahead run as one automaton instead of one by one.
    plain, lookahead, rest = definition["pat_str"].partition(r"|\s+(?!\S)")
    definition["pat_str"] = f"(?:{plain}){lookahead}{rest}"
    encoding = tiktoken.Encoding(**definition)
    # The encoder has made its own copy, and this one takes 30 MB.
    definition["mergeable_ranks"].clear()
    return encoding


def load_vocabulary() -> bool:
    """Never downloads. False means that counts are estimated from bytes."""
    global _encode
    if _encode is None and has_vocabulary():
        _encode = fetch_vocabulary().encode_ordinary
    return _encode is not None


def count_tokens(text: str) -> int:
    if len(text) <= _SLICE:
        return _count(text) if text else 0
    return sum(map(_count, _slices(text)))


def turn_tokens(turn: Turn) -> int:
    tokens = _PER_MESSAGE + count_tokens(turn.text) + count_tokens(turn.aside) + turn.media_tokens
    for piece in turn.left_out:
        tokens += count_tokens(piece)
    for call in turn.calls:
        tokens += _PER_CALL + count_tokens(call.name) + count_tokens(call.arguments)
    for result in turn.results:
        tokens += _PER_RESULT + count_tokens(result.text)
    return tokens


def _count(text: str) -> int:
    return len(_encode(text)) if _encode else estimate_tokens(text)


def _slices(text: str) -> Iterator[str]:
    """Slices bound the memory, the time on one endless word, and how long other threads wait."""
    start = 0
    while start < len(text):
        stop = start + _SLICE
        if edge := _TOKEN_EDGE.search(text, stop, stop + _EDGE_REACH):
            stop = edge.start()
        yield text[start:stop]
        start = stop


def _byte_kinds() -> bytes:
    kinds = bytearray(b"." * 0x80 + b"-" * 0x40 + b"2" * 0x20 + b"3" * 0x10 + b"4" * 0x10)
    for kind, members in {
        "a": string.ascii_lowercase,
        "A": string.ascii_uppercase,
        "0": string.digits,
        " ": " \t\r\n",
    }.items():
        for member in members:
            kinds[ord(member)] = ord(kind)
    return bytes(kinds)


_BYTE_KINDS = _byte_kinds()
"""Letters, digits, space, punctuation, and the first bytes of characters of two, three and four bytes."""
_WEIGHTS = {b"a": 0.2, b"A": 0.3, b"0": 0.5, b" ": 0.1, b".": 0.6, b"2": 0.35, b"3": 0.9, b"4": 2.0}
_WEIGHTS |= {b" a": 0.15, b".a": 0.1, b"aA": 0.8, b"0a": 0.7, b"a0": 0.7, b"0A": 0.7, b"A0": 0.7, b"  ": -0.1}


def estimate_tokens(text: str) -> int:
    """Without the vocabulary: a weighted count of the kinds of bytes, and of the changes of kind that end a token."""
    kinds = text.encode(errors="replace").translate(_BYTE_KINDS)
    return max(1, round(sum(kinds.count(kind) * weight for kind, weight in _WEIGHTS.items())))
