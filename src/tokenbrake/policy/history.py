"""A request's history, at the cost of what is new in it: entries seen before are hashed, never parsed again."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Raw
from msgspec.msgpack import encode
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from tokenbrake.formats.base import Request
from tokenbrake.model import Turn
from tokenbrake.tokens import turn_tokens

_TOKENS_PER_REQUEST = 3


class Digest(NamedTuple):
    tokens: int
    fingerprint: bytes
    """Of the neutral turn, so that it survives a client moving its cache markers or spelling JSON differently."""
    is_assistant: bool


class DigestCache:
    """Two generations, the older dropped whole: nearly LRU, for the price of a dict, and safe across threads."""

    def __init__(self, seed: int, size: int = 50_000) -> None:
        """The seed is secret, so that no client can craft an entry that passes for another."""
        self.seed, self._size = seed, size
        self.young: dict[int, Digest] = {}
        self._old: dict[int, Digest] = {}

    def revive(self, key: int) -> Digest | None:
        digest = self._old.get(key)
        return digest and self.add(key, digest)

    def add(self, key: int, digest: Digest) -> Digest:
        if len(self.young) >= self._size:
            self._old, self.young = self.young, {}
        self.young[key] = digest
        return digest


class History:
    """Built in two steps, so that a caller can move `digest` to a thread when `new_bytes` is large."""

    def __init__(self, request: Request, format_name: str, cache: DigestCache) -> None:
        self._request, self._cache = request, cache
        self._parts = [*request.preamble, *request.items]
        self._first_item = len(request.preamble)
        seed = xxh3_64_intdigest(format_name.encode(), cache.seed)
        self._keys = [xxh3_64_intdigest(part, seed + 1) for part in request.preamble]
        self._keys += [xxh3_64_intdigest(item, seed) for item in request.items]
        self._found = list(map(cache.young.get, self._keys))
        self._new = [at for at, digest in enumerate(self._found) if digest is None and not self._revive(at)]
        self._turns: dict[int, Turn] = {}
        self.new_bytes = sum(len(self._parts[at]) for at in self._new)

    def digest(self) -> None:
        for at in self._new:
            turn = self._read(at)
            fingerprint = xxh3_64_digest(encode((turn.role, turn.text, turn.calls, turn.results, turn.media_digest)))
            if not (turn.text or turn.calls or turn.results):
                fingerprint = xxh3_64_digest(fingerprint + turn.aside.encode())
            digest = Digest(turn_tokens(turn), fingerprint, turn.role == "assistant")
            self._found[at] = self._cache.add(self._keys[at], digest)
        tokens, fingerprints, by_assistant = zip(*self._found, strict=True) if self._found else ((), (), ())
        first = self._first_item
        self.tokens: int = _TOKENS_PER_REQUEST + sum(tokens)
        self.item_tokens: Sequence[int] = tokens[first:]
        self.preamble_fingerprint = b"".join(fingerprints[:first])
        self._fingerprints = b"".join(fingerprints[first:])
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
        return self._found[at] is not None

    def _read(self, at: int) -> Turn:
        if at in self._turns:
            return self._turns[at]
        read: Callable[[Raw], Turn] = self._request.read if at >= self._first_item else self._request.read_preamble
        turn = read(self._parts[at])
        # The last step is read again for links and for loop detection; keeping more would only double the memory.
        if at >= len(self._parts) - 16:
            self._turns[at] = turn
        return turn
