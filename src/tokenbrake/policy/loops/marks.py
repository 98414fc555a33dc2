"""Short hashes, and bounded lists of them packed as bytes: cheap to store, and searched by `in`."""

from typing import TypeAlias

from xxhash import xxh3_64_digest

from tokenbrake.config.loops import MEMORY
from tokenbrake.policy.hashing import hash_text

Mark: TypeAlias = bytes
MARK_SIZE = 4


def mark(text: str, salt: bytes = b"") -> Mark:
    return hash_text(text, salt)[:MARK_SIZE]


def joined(*marks: Mark) -> Mark:
    return xxh3_64_digest(b"".join(marks))[:MARK_SIZE]


def latest(marks: bytes, count: int) -> bytes:
    return marks[max(0, len(marks) - count * MARK_SIZE) :]


def remember(marks: bytes, new: bytes) -> bytes:
    return latest(marks + new, MEMORY)


def split(marks: bytes) -> list[Mark]:
    return [marks[start : start + MARK_SIZE] for start in range(0, len(marks), MARK_SIZE)]
