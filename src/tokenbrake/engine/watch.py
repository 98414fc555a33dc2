"""Looks at each settled call for something that a person should hear of. The telling happens off the call's path."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice

import structlog

from tokenbrake.config.alerts import SEVERITIES, Severity
from tokenbrake.config.policy import Policy
from tokenbrake.engine.alerts.baselines import Baselines, Usual
from tokenbrake.engine.alerts.delivery import Delivery
from tokenbrake.engine.alerts.posting import Notice, post
from tokenbrake.engine.alerts.signs import Signs, of_store_memory
from tokenbrake.model import Money
from tokenbrake.report import CallReport, Standing
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.memory import read_memory
from tokenbrake.store.outbox import Outbox
from tokenbrake.telemetry import metrics

MOST_WAITING = 5000
"""Of each severity, so that heartbeats cannot crowd out a page."""
_BATCH = 50
_NO_PEERS = Usual()
log = structlog.get_logger()


class Watch:
    def __init__(self, ledger: Ledger, policy: Callable[[], Policy]) -> None:
        self._ledger, self._policy = ledger, policy
        self._outbox = Outbox(ledger.client)
        self._baselines = Baselines(ledger, policy)
        self._waiting: dict[Severity, dict[tuple[str, str], Notice]] = {each: {} for each in reversed(SEVERITIES)}

    def call_settled(self, report: CallReport, standing: Standing) -> None:
        # One-call sessions are no part of what is usual, and are not held against it.
        usual = self._baselines.of(report.tenant, standing.agent) if standing.calls > 1 else _NO_PEERS
        for notice in Signs(report, standing, self._ledger.clock.now()).notices(usual):
            self._queue(notice)

    def outlier_cost(self, tenant: str, agent: str) -> Money | None:
        typical = self._baselines.of(tenant, agent).typical
        return round(typical * self._policy().burn.outlier_multiple) if typical else None

    async def run(self, console_url: str) -> None:
        """Until cancelled. `console_url` is for the links in alerts, unless the policy names one."""
        delivery = Delivery(self._outbox, self._policy, console_url)
        try:
            await asyncio.gather(
                _every(0.25, self.flush),
                _every(0.5, self._baselines.refresh),
                _every(1, delivery.follow_policy),
                _every(15, self._note_memory),
            )
        finally:
            with suppress(StoreUnavailableError):
                await self.flush()
            await delivery.close()

    async def flush(self) -> None:
        """Hands the waiting alerts to Redis, the gravest first."""
        for waiting in self._waiting.values():
            while batch := dict(islice(waiting.items(), _BATCH)):
                await post(self._outbox, self._policy().alerts.notify, list(batch.values()))
                for name in batch:
                    waiting.pop(name, None)

    def _queue(self, notice: Notice) -> None:
        waiting, name = self._waiting[notice.alert.severity], (notice.subject, notice.alert.kind)
        if len(waiting) < MOST_WAITING:
            waiting.setdefault(name, notice)
        elif name not in waiting:
            metrics.ALERTS_DROPPED.inc()

    async def _note_memory(self) -> None:
        used, limit = await read_memory(self._ledger.client)
        metrics.set_store_memory(used, limit)
        if notice := of_store_memory(used, limit, self._ledger.clock.now(), self._policy().alerts.repeat_after):
            self._queue(notice)


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as error:
            # An outage is for the ledger to report.
            if type(error) is not StoreUnavailableError:
                log.exception("a chore of the watch failed")
        await asyncio.sleep(seconds)
