"""One round trip to Redis that settles some calls and admits others."""

import time
from collections import deque
from collections.abc import Sequence
from itertools import chain
from typing import Any, TypeAlias

from tokenbrake.store.connection import Client
from tokenbrake.store.scripts import TIMEOUT, Script

BOOKS = ("sessions", "budgets", "rates", "statistics", "books")
_LIBRARIES = (*BOOKS, "threads", "ladder", "graph", "verdict", "settle", "admit")
_ADMITTING = Script("batch", _LIBRARIES)
# Settling frees holds and must not be lost, so by itself it runs when Redis is full too.
_SETTLING = Script("batch", _LIBRARIES, flags="allow-oom")
# After a manual failover, Sentinel lets the old primary take writes for 10 s or more, and then discards them.
_KEEP_SECONDS = 30

Args: TypeAlias = tuple[int, bytes, bytes, bytes, bytes]
"""A settlement's sequence number, itself, its memo, its timeline entry and its parked job."""


class LostWritesError(Exception):
    """The batch did nothing, and these settlements must go before it. Redis skips those that it did not lose."""

    def __init__(self, settlements: list[Args]) -> None:
        self.settlements = settlements


class RedisClock:
    """Redis's time as last heard. It runs a little behind, which errs on the safe side of a deadline."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def hear(self, milliseconds: int) -> None:
        self._offset = milliseconds / 1000 - time.monotonic()


class Batches:
    """Of one worker and one tenant, sent one at a time."""

    def __init__(self, client: Client, tenant: str, worker: str, clock: RedisClock) -> None:
        self._client, self._tenant, self._worker, self._clock = client, tenant, worker, clock
        self.kept: deque[tuple[float, list[Args]]] = deque()
        """Settlements that Redis acknowledged lately, and could yet lose to a failover or a crash."""

    async def send(self, settlements: Sequence[Args], admissions: Sequence[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The receipts, and each admission's answer and memo. Late admissions do nothing, and get none."""
        kept, now = self.kept, time.monotonic()
        acknowledged = kept[-1][1][-1][0] if kept else 0
        reply = await self._run(_ADMITTING if admissions else _SETTLING, acknowledged, settlements, admissions)
        if not reply:
            again = [args for _, batch in kept for args in batch]
            kept.clear()
            raise LostWritesError(again)
        while kept and kept[0][0] < now - _KEEP_SECONDS:
            kept.popleft()
        if settlements:
            # Without the memos, which are most of the bytes and none of the money.
            kept.append((now, [(number, packed, b"", entry, job) for number, packed, _, entry, job in settlements]))
        receipts, answers = reply
        return receipts, answers

    async def probe(self) -> None:
        """Fails as an admission would, and changes nothing."""
        await self._run(_ADMITTING, 0, (), ())

    async def _run(
        self, script: Script, acknowledged: int, settlements: Sequence[Args], admissions: Sequence[bytes]
    ) -> list[list[bytes]]:
        deadline = int((self._clock.now() + 0.9 * TIMEOUT) * 1000)
        head = self._worker, acknowledged, deadline, len(settlements)
        reply: list[Any] = await script.run(self._client, self._tenant, *chain[Any](head, *settlements, admissions))
        self._clock.hear(reply[0])
        return reply[1:]
