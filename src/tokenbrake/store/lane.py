"""One tenant's traffic to Redis. Calls that arrive while a script runs share the next one."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

import msgspec
import structlog

from tokenbrake.store.connection import Client, StoreUnavailableError
from tokenbrake.store.messages import Answer, Receipt
from tokenbrake.store.scripts import TIMEOUT, Script, ScriptError

BOOKS = ("sessions", "budgets", "rates", "statistics", "books")
_ADMIT = Script("admit", (*BOOKS, "threads", "ladder", "graph", "verdict"))
# Settling frees holds and must not be lost, so it runs when Redis is full too.
_SETTLE = Script("settle", (*BOOKS, "threads"), flags="allow-oom")
_BATCH = 64
_GATHER_SECONDS = 0.005
_RETRY_SECONDS = 0.25
# After a manual failover, Sentinel lets the old primary take writes for 10 s or more, and then discards them.
_KEEP_SECONDS = 30
_read_answer = msgspec.msgpack.Decoder(Answer).decode
_read_receipt = msgspec.msgpack.Decoder(Receipt).decode
log = structlog.get_logger()


class RedisClock:
    """Redis's time as last heard. It runs a little behind, which errs on the safe side of a deadline."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()

    def now(self) -> float:
        return time.monotonic() + self._offset

    def hear(self, milliseconds: int) -> None:
        self._offset = milliseconds / 1000 - time.monotonic()


Args: TypeAlias = tuple[int, bytes, bytes, bytes, bytes]
"""A settlement's sequence number, itself, its memo, its timeline entry and its parked job."""


@dataclass(slots=True)
class _Queued:
    args: Args
    receipt: asyncio.Future[Receipt | None]


class Lane:
    def __init__(self, client: Client, tenant: str, worker: str, clock: RedisClock) -> None:
        self._client, self._tenant, self._worker, self._clock = client, tenant, worker, clock
        self._admissions: list[tuple[bytes, asyncio.Future[Answer]]] = []
        self._settlements: deque[_Queued] = deque()
        self._kept: deque[tuple[float, list[Args]]] = deque()
        """Batches that Redis acknowledged lately, and could yet lose to a failover or a crash."""
        self._admitting: asyncio.Task[None] | None = None
        self._settling: asyncio.Task[None] | None = None
        self._recovering: asyncio.Task[None] | None = None
        self.fault = ""
        """Why Redis is taken to be away; empty while it is not."""

    @property
    def backlog(self) -> int:
        return len(self._settlements)

    @property
    def is_idle(self) -> bool:
        return not (self._admitting or self._settling or self._recovering or self._kept)

    def admit(self, admission: bytes) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._admissions.append((admission, answer))
        self._admitting = self._admitting or asyncio.create_task(self._admit_all())
        return answer

    def settle(self, args: Args) -> asyncio.Future[Receipt | None]:
        queued = _Queued(args, asyncio.get_running_loop().create_future())
        self._settlements.append(queued)
        self._settling = self._settling or asyncio.create_task(self._settle_all())
        return queued.receipt

    def confirm(self) -> None:
        """Has Redis show that it still has the kept settlements, as it does with every batch."""
        if self._kept:
            self._settling = self._settling or asyncio.create_task(self._settle_all())

    def note_fault(self, error: StoreUnavailableError) -> None:
        if str(error) != self.fault:
            log.error("store is away", tenant=self._tenant, cause=str(error))
        self.fault = str(error)
        self._recovering = self._recovering or asyncio.create_task(self._await_recovery())

    def close(self) -> None:
        for task in (self._admitting, self._settling, self._recovering):
            if task:
                task.cancel()

    async def _admit_all(self) -> None:
        size = _BATCH
        while self._admissions:
            batch, self._admissions = self._admissions[:size], self._admissions[size:]
            try:
                await self._admit(batch)
            except ScriptError as error:
                if len(batch) > 1:
                    size, self._admissions = 1, batch + self._admissions
                else:
                    log.error("admission failed", tenant=self._tenant, cause=str(error))
                    _fail(batch, error)
            except StoreUnavailableError as error:
                self.note_fault(error)
                _fail(batch + self._admissions, error)
                self._admissions = []
            else:
                await _gather(len(batch), len(self._admissions), size)
        self._admitting = None

    async def _admit(self, batch: list[tuple[bytes, asyncio.Future[Answer]]]) -> None:
        reply: list[Any] = []
        # A batch that missed its deadline did nothing. It is sent again, by the clock just heard.
        while len(reply) != 1 + 2 * len(batch):
            deadline = int((self._clock.now() + 0.9 * TIMEOUT) * 1000)
            reply = await _ADMIT.run(self._client, self._tenant, deadline, *(admission for admission, _ in batch))
            self._clock.hear(reply[0])
        for (_, waiting), packed, memo in zip(batch, reply[1::2], reply[2::2], strict=True):
            if waiting.done():
                continue
            try:
                answer = _read_answer(packed)
            except msgspec.DecodeError as error:
                waiting.set_exception(ScriptError(f"a record holds a value of the wrong kind: {error}"))
            else:
                answer.memo = memo
                waiting.set_result(answer)

    async def _await_recovery(self) -> None:
        """Admissions resume once the backlog is in the books, or they would be judged against too little spend."""
        while self.fault:
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._admit([])
            except StoreUnavailableError as error:
                self.note_fault(error)
            else:
                self.confirm()
                if await self._caught_up():
                    log.info("store is back", tenant=self._tenant)
                    self.fault = ""
        self._recovering = None

    async def _caught_up(self) -> bool:
        if not self._settling:
            return True
        last: asyncio.Future[Any] = self._settlements[-1].receipt if self._settlements else self._settling
        done, _ = await asyncio.wait([last], timeout=_RETRY_SECONDS)
        return bool(done) and self.backlog <= _BATCH

    async def _settle_all(self) -> None:
        size, receipts = _BATCH, None
        while self._settlements or receipts is None:
            batch = [queued.args for queued in islice(self._settlements, size)]
            try:
                receipts = await self._settle(batch)
            except ScriptError as error:
                if len(batch) > 1:
                    size = 1
                    continue
                log.error("settlement failed; its hold will lapse into an estimate", cause=str(error))
                receipts = [b""] * len(batch)
            except StoreUnavailableError as error:
                self.note_fault(error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            for packed in receipts:
                self._settlements.popleft().receipt.set_result(_receipt(packed))
            await _gather(len(batch), len(self._settlements), size)
        self._settling = None

    async def _settle(self, batch: list[Args]) -> list[bytes]:
        kept, now = self._kept, time.monotonic()
        acknowledged = kept[-1][1][-1][0] if kept else 0
        args = chain[Any](*batch)
        reply: list[bytes] = await _SETTLE.run(self._client, self._tenant, self._worker, acknowledged, *args)
        if not reply:
            self._queue_kept()
            return []
        while kept and kept[0][0] < now - _KEEP_SECONDS:
            kept.popleft()
        if batch:
            # Without the memos, which are most of the bytes and none of the money.
            kept.append((now, [(number, settlement, b"", entry, job) for number, settlement, _, entry, job in batch]))
        return reply[1:]

    def _queue_kept(self) -> None:
        """Redis skips those that it did not lose."""
        again = [args for _, batch in self._kept for args in batch]
        log.warning("store lost writes; sending recent settlements again", tenant=self._tenant, count=len(again))
        self._kept.clear()
        self._settlements.extendleft(_Queued(args, asyncio.Future()) for args in reversed(again))


def _receipt(packed: bytes) -> Receipt | None:
    """The charge stands even if a damaged record makes its receipt unreadable."""
    try:
        return _read_receipt(packed)
    except msgspec.DecodeError:
        return None


async def _gather(sent: int, waiting: int, size: int) -> None:
    """A script costs far more than one more call in it, so while calls overlap, a batch gets a moment to fill."""
    if sent + waiting > 1 and waiting < size:
        await asyncio.sleep(_GATHER_SECONDS)


def _fail(admissions: list[tuple[bytes, asyncio.Future[Answer]]], error: Exception) -> None:
    for _, waiting in admissions:
        if not waiting.done():
            waiting.set_exception(error)
