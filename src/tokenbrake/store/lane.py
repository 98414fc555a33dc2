"""One tenant's queue for Redis. Calls that arrive while a batch is out share the next one."""

import asyncio
from collections import deque
from itertools import islice
from typing import Any

import msgspec
import structlog

from tokenbrake.store.batch import Args, Batches, LostWritesError
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import Answer, Receipt
from tokenbrake.store.scripts import ScriptError

_BATCH = 64
_RETRY_SECONDS = 0.25
_read_answer = msgspec.msgpack.Decoder(Answer).decode
_read_receipt = msgspec.msgpack.Decoder(Receipt).decode
log = structlog.get_logger()

_Admission = tuple[bytes, asyncio.Future[Answer]]


class Lane:
    def __init__(self, tenant: str, batches: Batches) -> None:
        self._tenant, self._batches = tenant, batches
        self._admissions: list[_Admission] = []
        self._settlements: deque[tuple[Args, asyncio.Future[Receipt | None]]] = deque()
        self._must_confirm = False
        self._sending: asyncio.Task[None] | None = None
        self._recovering: asyncio.Task[None] | None = None
        self.fault = ""
        """Why Redis is taken to be away; empty while it is not."""

    @property
    def backlog(self) -> int:
        return len(self._settlements)

    @property
    def is_idle(self) -> bool:
        return not (self._sending or self._recovering or self._batches.kept)

    def admit(self, admission: bytes) -> asyncio.Future[Answer]:
        """Once the answer is cancelled, the admission is either never sent or precedes all later settlements."""
        answer: asyncio.Future[Answer] = asyncio.Future()
        self._admissions.append((admission, answer))
        self._wake()
        return answer

    def settle(self, args: Args) -> asyncio.Future[Receipt | None]:
        receipt: asyncio.Future[Receipt | None] = asyncio.Future()
        self._settlements.append((args, receipt))
        self._wake()
        return receipt

    def confirm(self) -> None:
        """Has Redis show that it still has the kept settlements, as it does with every batch."""
        if self._batches.kept:
            self._must_confirm = True
            self._wake()

    def note_fault(self, error: StoreUnavailableError) -> None:
        if str(error) != self.fault:
            log.error("store is away", tenant=self._tenant, cause=str(error))
        self.fault = str(error)
        self._recovering = self._recovering or asyncio.create_task(self._await_recovery())

    def close(self) -> None:
        for task in (self._sending, self._recovering):
            if task:
                task.cancel()

    def _wake(self) -> None:
        self._sending = self._sending or asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._admissions or self._settlements or self._must_confirm:
            # An admission waits for all earlier settlements, or it would be judged against too little spend.
            admissions = self._admissions[:_BATCH] if self.backlog <= _BATCH else []
            try:
                await self._send(min(self.backlog, _BATCH), admissions)
            except LostWritesError as lost:
                count = len(lost.settlements)
                log.warning("store lost writes; sending recent settlements again", tenant=self._tenant, count=count)
                self._settlements.extendleft((args, asyncio.Future()) for args in reversed(lost.settlements))
            except StoreUnavailableError as error:
                self.note_fault(error)
                _fail(self._admissions, error)
                await asyncio.sleep(_RETRY_SECONDS)
            self._admissions = _unanswered(self._admissions)
        self._sending = None

    async def _send(self, oldest: int, admissions: list[_Admission]) -> None:
        """Sends that many settlements from the head of the queue, and the admissions."""
        settlements, admissions = [args for args, _ in islice(self._settlements, oldest)], _unanswered(admissions)
        try:
            receipts, answers = await self._batches.send(settlements, [packed for packed, _ in admissions])
        except ScriptError as error:
            if oldest + len(admissions) > 1:
                await self._send_singly(oldest, admissions)
                return
            failure = "admission failed" if admissions else "settlement failed; its hold will lapse into an estimate"
            log.error(failure, tenant=self._tenant, cause=str(error))
            _fail(admissions, error)
            receipts, answers = [b""] * oldest, []
        self._must_confirm = False
        for packed in receipts:
            _, receipt = self._settlements.popleft()
            if not receipt.cancelled():
                receipt.set_result(_receipt(packed))
        # Admissions that missed their deadline stay in the queue, and go again by the clock just heard.
        for (_, waiting), packed, memo in zip(admissions, answers[::2], answers[1::2], strict=False):
            if not waiting.done():
                _answer(waiting, packed, memo)

    async def _send_singly(self, oldest: int, admissions: list[_Admission]) -> None:
        """So that a damaged record fails only its own calls."""
        for _ in range(oldest):
            await self._send(1, [])
        for admission in admissions:
            await self._send(0, [admission])

    async def _await_recovery(self) -> None:
        """Admissions resume once the backlog is in the books, or they would be judged against too little spend."""
        while self.fault:
            await asyncio.sleep(_RETRY_SECONDS)
            try:
                await self._batches.probe()
            except StoreUnavailableError as error:
                self.note_fault(error)
            else:
                self.confirm()
                if await self._caught_up():
                    log.info("store is back", tenant=self._tenant)
                    self.fault = ""
        self._recovering = None

    async def _caught_up(self) -> bool:
        if not self._sending:
            return True
        last: asyncio.Future[Any] = self._settlements[-1][1] if self._settlements else self._sending
        done, _ = await asyncio.wait([last], timeout=_RETRY_SECONDS)
        return bool(done) and self.backlog <= _BATCH


def _answer(waiting: asyncio.Future[Answer], packed: bytes, memo: bytes) -> None:
    try:
        answer = _read_answer(packed)
    except msgspec.DecodeError as error:
        waiting.set_exception(ScriptError(f"a record holds a value of the wrong kind: {error}"))
    else:
        answer.memo = memo
        waiting.set_result(answer)


def _receipt(packed: bytes) -> Receipt | None:
    """The charge stands even if a damaged record makes its receipt unreadable."""
    try:
        return _read_receipt(packed)
    except msgspec.DecodeError:
        return None


def _unanswered(admissions: list[_Admission]) -> list[_Admission]:
    return [each for each in admissions if not each[1].done()]


def _fail(admissions: list[_Admission], error: Exception) -> None:
    for _, waiting in _unanswered(admissions):
        waiting.set_exception(error)
