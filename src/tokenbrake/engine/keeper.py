"""A worker's background duties: renew its leases, obey operators' stops, and sweep up after dead sidecars."""

import asyncio
import time
from collections import defaultdict, deque
from contextlib import suppress

from tokenbrake.engine import refusals
from tokenbrake.engine.services import LiveCall, Services
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.telemetry import metrics

_TICK_SECONDS = 0.5
_TENANTS_PER_SWEEP = 200
_ACTIVE_TENANT_SECONDS = 9 * 86400


async def tend_calls(services: Services) -> None:
    while True:
        await asyncio.sleep(min(_TICK_SECONDS, services.rules.policy.holds.lease / 6))
        now, ledger = time.monotonic(), services.ledger
        by_tenant: dict[str, list[LiveCall]] = defaultdict(list)
        for call in services.live:
            if now - call.started > _TICK_SECONDS / 2:
                by_tenant[call.tenant].append(call)
        for tenant, calls in by_tenant.items():
            if not ledger.is_away(tenant):
                await _renew(services, tenant, calls, now)
        if not ledger.fault and services.outage.is_on:
            services.outage.end()
        metrics.set_worker_state(
            len(services.live), ledger.backlog, not ledger.fault, services.outage.spent, services.has_vocabulary
        )


async def _renew(services: Services, tenant: str, calls: list[LiveCall], now: float) -> None:
    with suppress(StoreUnavailableError):
        stopped = await services.ledger.renew(tenant, [due for call in calls if (due := call.renewal(now))])
        for call in calls:
            if call.session in stopped:
                call.interrupt(refusals.STOPPED)


async def sweep(services: Services) -> None:
    ledger, tenants = services.ledger, deque[str]()
    while True:
        await asyncio.sleep(services.rules.policy.holds.lease / 12)
        # Right after an outage, live calls have yet to renew their leases.
        if ledger.fault or services.outage.is_on:
            continue
        with suppress(StoreUnavailableError):
            await ledger.register_tenants()
            tenants = tenants or deque(await ledger.tenants(_ACTIVE_TENANT_SECONDS))
            for _ in range(min(len(tenants), _TENANTS_PER_SWEEP)):
                metrics.count_lapsed(await ledger.sweep(tenants.popleft()))
