"""The books: admit a call, keep its hold alive, settle it."""

import asyncio
import secrets
from itertools import count
from typing import Any

import structlog
from msgspec.msgpack import encode

from tokenbrake.store.batch import BOOKS, Batches, RedisClock
from tokenbrake.store.connection import Client, StoreUnavailableError
from tokenbrake.store.lane import Lane
from tokenbrake.store.messages import Admission, Answer, Receipt, Settlement
from tokenbrake.store.names import TENANTS_KEY
from tokenbrake.store.scripts import Script, ScriptError, command

_EXTEND = Script("extend", BOOKS, flags="allow-oom")
_RENEW = Script("renew", BOOKS, flags="allow-oom")
_SWEEP = Script("sweep", BOOKS, flags="allow-oom")
_JOB = Script("job", flags="no-writes")
_SWEPT_AT_ONCE = 200
_TENANT_LIFE = 400 * 86400
log = structlog.get_logger()


class Ledger:
    """Methods that wait for Redis raise StoreUnavailableError; `settle` never does."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.clock = RedisClock()
        self._worker = secrets.token_hex(8)
        self._sequence = count(1)
        self._lanes: dict[str, Lane] = {}
        self._probe_fault = ""

    @property
    def backlog(self) -> int:
        """Settlements that Redis has not acknowledged yet."""
        return sum(lane.backlog for lane in self._lanes.values())

    @property
    def fault(self) -> str:
        """Why Redis is taken to be away, for any tenant."""
        return next((lane.fault for lane in self._lanes.values() if lane.fault), "")

    def is_away(self, tenant: str) -> bool:
        return bool(self._lane(tenant).fault)

    def admit(self, tenant: str, admission: Admission) -> asyncio.Future[Answer]:
        return self._lane(tenant).admit(encode(admission))

    def settle(
        self, tenant: str, settlement: Settlement, memo: bytes, entry: bytes, job: bytes = b""
    ) -> asyncio.Future[Receipt | None]:
        """Queued until Redis takes it, and applied once. The receipt is None if an earlier try had applied it."""
        return self._lane(tenant).settle((next(self._sequence), encode(settlement), memo, entry, job))

    def release(self, tenant: str, call: str) -> None:
        """Frees the hold, if there is one, of a call that went nowhere and is not worth a record."""
        self._lane(tenant).settle((next(self._sequence), encode({"call": call}), b"", b"", b""))

    def confirm_settlements(self) -> None:
        """Finds and repairs what Redis has lost of tenants that have had no call since."""
        for lane in self._lanes.values():
            lane.confirm()

    async def is_reachable(self) -> bool:
        try:
            await command(self.client, "EXISTS", TENANTS_KEY)
        except StoreUnavailableError as error:
            # Until a call comes, nothing else would say why.
            if str(error) != self._probe_fault:
                log.error("store did not answer a probe", cause=str(error))
            self._probe_fault = str(error)
            return False
        self._probe_fault = ""
        return not self.fault

    async def extend(self, tenant: str, call: str, tokens: int) -> tuple[int, int, bool]:
        """The output tokens added to a hold, the budget that limited them, and whether only other holds did."""
        added, budget, busy = await self._run(_EXTEND, tenant, call, tokens)
        return added, budget, bool(busy)

    async def renew(self, tenant: str, leases: list[tuple[str, int, int]]) -> set[str]:
        """Takes (call, lease, output so far). Returns the sessions that were stopped in the last minute."""
        return {session.decode() for session in await self._run(_RENEW, tenant, encode(leases))}

    async def find_job(self, tenant: str, name: str) -> bytes | None:
        job: bytes | None = await _JOB.run(self.client, tenant, name)
        return job

    async def sweep(self, tenant: str) -> int:
        """Charges the holds of dead sidecars; returns how many there were. Those on damaged records stay."""
        total, skipped, size, more = 0, 0, _SWEPT_AT_ONCE, True
        while more:
            try:
                lapsed, more = await _SWEEP.run(self.client, tenant, skipped, size)
                total += lapsed
            except ScriptError:
                if size == 1:
                    skipped += 1
                size = 1
                if skipped > _SWEPT_AT_ONCE:
                    raise
        if skipped:
            log.error("lapsed holds on damaged records cannot be charged", tenant=tenant, count=skipped)
        return total

    async def register_tenants(self) -> None:
        """Lists the tenants that had calls lately, so that any replica can sweep and show them."""
        seen, now = [tenant for tenant in self._lanes if tenant], self.clock.now()
        if seen:
            await command(self.client, "ZADD", TENANTS_KEY, *(part for tenant in seen for part in (now, tenant)))
            await command(self.client, "ZREMRANGEBYSCORE", TENANTS_KEY, "-inf", now - _TENANT_LIFE)
            await command(self.client, "EXPIRE", TENANTS_KEY, _TENANT_LIFE)
        for tenant in seen:
            if self._lanes[tenant].is_idle:
                del self._lanes[tenant]

    async def tenants(self, active_within: float = _TENANT_LIFE) -> list[str]:
        since = self.clock.now() - active_within
        return [
            "",
            *(name.decode() for name in await command(self.client, "ZRANGEBYSCORE", TENANTS_KEY, since, "+inf")),
        ]

    async def close(self) -> None:
        for lane in self._lanes.values():
            lane.close()
        await self.client.aclose()

    async def _run(self, script: Script, tenant: str, *args: bytes | str | int) -> Any:
        """A failure spares the tenant's next calls the wait for a timeout of their own."""
        try:
            return await script.run(self.client, tenant, *args)
        except StoreUnavailableError as error:
            if not isinstance(error, ScriptError):
                self._lane(tenant).note_fault(error)
            raise

    def _lane(self, tenant: str) -> Lane:
        if tenant not in self._lanes:
            self._lanes[tenant] = Lane(tenant, Batches(self.client, tenant, self._worker, self.clock))
        return self._lanes[tenant]
