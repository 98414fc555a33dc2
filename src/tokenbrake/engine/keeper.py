"""A worker's background duties: renew its leases, obey operators' stops, and sweep up after dead sidecars."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from math import ceil

import structlog

from tokenbrake.engine import refusals
from tokenbrake.engine.services import LiveCall, Services
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.scripts import ScriptError
from tokenbrake.telemetry import metrics

_TICK_SECONDS = 0.5
_RENEWALS_AT_ONCE = 16
_TENANTS_PER_SWEEP = 200
_MOST_SWEEPS_PER_ROUND = 10
_ACTIVE_TENANT_SECONDS = 9 * 86400
log = structlog.get_logger()


async def tend_calls(services: Services) -> None:
    while True:
        await asyncio.sleep(min(_TICK_SECONDS, services.rules.policy.holds.lease / 6))
        now, ledger = time.monotonic(), services.ledger
        by_tenant: dict[str, list[LiveCall]] = defaultdict(list)
        for call in services.live:
            if now - call.started > _TICK_SECONDS / 2:
                by_tenant[call.tenant].append(call)
        tenants = iter(by_tenant.items())
        await asyncio.gather(*(_renew(services, tenants, now) for _ in range(min(len(by_tenant), _RENEWALS_AT_ONCE))))
        if not ledger.fault and services.outage.is_on:
            services.outage.end()
        metrics.set_worker_state(
            len(services.live), ledger.backlog, not ledger.fault, services.outage.spent, services.has_vocabulary
        )


async def _renew(services: Services, tenants: Iterator[tuple[str, list[LiveCall]]], now: float) -> None:
    for tenant, calls in tenants:
        if services.ledger.is_away(tenant):
            continue
        with suppress(StoreUnavailableError):
            stopped = await services.ledger.renew(tenant, [due for call in calls if (due := call.renewal(now))])
            for call in calls:
                if call.session in stopped:
                    call.interrupt(refusals.STOPPED)


async def sweep(services: Services) -> None:
    ledger, tenants, share, was_away = services.ledger, deque[str](), 0, True
    while True:
        await asyncio.sleep(services.rules.policy.holds.lease / 12)
        ledger.confirm_settlements()
        try:
            if not tenants:
                tenants.extend(await ledger.tenants(_ACTIVE_TENANT_SECONDS))
                share = max(_TENANTS_PER_SWEEP, ceil(len(tenants) / _MOST_SWEEPS_PER_ROUND))
            # Right after an outage, live calls on every replica have yet to renew their leases.
            for _ in range(0 if was_away else min(len(tenants), share)):
                await _sweep(ledger, tenants.popleft())
            was_away = bool(ledger.fault)
        except StoreUnavailableError:
            was_away = True
        with suppress(StoreUnavailableError):
            await ledger.register_tenants()


async def _sweep(ledger: Ledger, tenant: str) -> None:
    try:
        metrics.count_lapsed(await ledger.sweep(tenant))
    except ScriptError as error:
        log.error("sweep failed", tenant=tenant, cause=str(error))
