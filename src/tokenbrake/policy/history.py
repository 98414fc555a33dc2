"""A request's history, at the cost of what is new in it: entries seen before are hashed, never parsed again."""

import struct
from collections.abc import Sequence
from itertools import repeat
from typing import TypeAlias

from msgspec.msgpack import encode
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from tokenbrake.formats.base import Request
from tokenbrake.model import Turn
from tokenbrake.policy.hashing import hash_text
from tokenbrake.tokens import turn_tokens
from tokenbrake.wire.piecewise import Pause, no_pause

_TOKENS_PER_REQUEST = 3

Digest: TypeAlias = bytes
"""An entry's fingerprint, its tokens, and whether the assistant wrote it. Each takes one word of 8 bytes."""
_DIGEST = struct.Struct("=8sQ?7x")


class DigestCache:
    """Two generations, the older dropped whole: nearly LRU, for the price of a dict, and safe across threads."""

    def __init__(self, seed: int, size: int = 50_000) -> None:
        """The seed is secret, so that no client can craft an entry that passes for another."""
        self.seed, self._size = seed, size
        self.young: dict[int, Digest] = {}
        self._old: dict[int, Digest] = {}

    def revive(self, key: int) -> Digest:
        digest = self._old.get(key, b"")
        return digest and self.add(key, digest)

    def add(self, key: int, digest: Digest) -> Digest:
        if len(self.young) >= self._size:
            self._old, self.young = self.young, {}
        self.young[key] = digest
        return digest


class History:
    """Built in two steps, so that a caller can move `digest` to a thread when `new_bytes` is large."""

    def __init__(self, request: Request, format_name: str, cache: DigestCache, pause: Pause = no_pause) -> None:
        self._request, self._cache, self._pause = request, cache, pause
        self._parts = [*request.preamble, *request.items]
        self._first_item = len(request.preamble)
        seed = xxh3_64_intdigest(format_name.encode(), cache.seed)
        self._keys = [xxh3_64_intdigest(part, seed + 1) for part in request.preamble]
        self._keys += map(xxh3_64_intdigest, request.items, repeat(seed))
        self._found = list(map(cache.young.get, self._keys, repeat(b"")))
        self._new = [at for at, digest in enumerate(self._found) if not digest and not self._revive(at)]
        self._turns: dict[int, Turn] = {}
        self.new_bytes = sum(len(self._parts[at]) for at in self._new)

    def digest(self) -> None:
        for at in self._new:
            turn = self._read(at)
            digest = _DIGEST.pack(_fingerprint(turn), turn_tokens(turn), turn.role == "assistant")
            self._found[at] = self._cache.add(self._keys[at], digest)
        fingerprints, tokens, by_assistant = _columns(self._found)
        first = self._first_item
        self.tokens: int = _TOKENS_PER_REQUEST + sum(tokens)
        self.item_tokens: Sequence[int] = tokens[first:]
        self.preamble_fingerprint = bytes(fingerprints[:first])
        self._fingerprints = bytes(fingerprints[first:])
        self._by_assistant = bytes(by_assistant[first:])
        self.before_prefill = len(self._by_assistant.rstrip(b"\1"))
        """The entries, less a reply at the end that the model is to continue."""

    def __len__(self) -> int:
        return len(self._by_assistant)

    def fingerprints(self, start: int, stop: int) -> bytes:
        return self._fingerprints[8 * max(start, 0) : 8 * stop]

    def hash_of(self, entries: int) -> bytes:
        return xxh3_64_digest(self.fingerprints(0, entries))

    def turns(self, start: int, stop: int | None = None) -> list[Turn]:
        return [self._read(self._first_item + at) for at in range(start, len(self) if stop is None else stop)]

    def step_before(self, stop: int) -> tuple[int, int] | None:
        """Where the last run of assistant entries before `stop` begins and ends."""
        last = self._by_assistant.rfind(1, 0, stop)
        return None if last < 0 else (self._by_assistant.rfind(0, 0, last) + 1, last + 1)

    def step_starts(self) -> list[int]:
        flags = self._by_assistant
        return [at for at, flag in enumerate(flags) if flag and not (at and flags[at - 1])]

    def _revive(self, at: int) -> bool:
        self._found[at] = self._cache.revive(self._keys[at])
        return bool(self._found[at])

    def _read(self, at: int) -> Turn:
        if at in self._turns:
            return self._turns[at]
        read = self._request.read if at >= self._first_item else self._request.read_preamble
        turn = read(self._parts[at], self._pause)
        # The last step is read again for links and for loop detection; keeping more would only double the memory.
        if at >= len(self._parts) - 16:
            self._turns[at] = turn
        return turn


def _columns(digests: list[Digest]) -> tuple[memoryview, memoryview, memoryview]:
    table = memoryview(b"".join(digests))
    words = table.cast("Q")
    return words[0::3], words[1::3], table[2 * words.itemsize :: _DIGEST.size]


def _fingerprint(turn: Turn) -> bytes:
    """Of the neutral turn, so that it survives a client moving its cache markers or spelling JSON differently."""
    calls = [(call.name, hash_text(call.arguments), call.id) for call in turn.calls]
    results = [(hash_text(result.text), result.call_id, result.is_error) for result in turn.results]
    text = turn.text if turn.text or calls or results else turn.aside
    return hash_text(text, encode((turn.role, bool(turn.text), calls, results, turn.media_digest)))
