"""One worker process: wires the parts together, reloads the policy, and drains on SIGTERM."""

import asyncio
import gc
import signal
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import structlog
from aiohttp import web

from tokenbrake import admin
from tokenbrake.admin.tokens import Token
from tokenbrake.config.load import PolicyError, load_policy
from tokenbrake.engine import keeper
from tokenbrake.engine.rules import Rules
from tokenbrake.engine.services import Services
from tokenbrake.extproc.scheduling import schedule_by_load
from tokenbrake.extproc.server import Server, Tls
from tokenbrake.store.connection import StoreUnavailableError, connect
from tokenbrake.store.ledger import Ledger
from tokenbrake.telemetry import logs, metrics
from tokenbrake.tokens import load_vocabulary

_POLICY_POLL_SECONDS = 0.5
_LEAST_FLUSH_SECONDS = 5
log = structlog.get_logger()


@dataclass(frozen=True)
class Settings:
    config: Path | None
    redis_url: str
    redis_password: str | None
    listen: str
    admin: tuple[str, int] | None
    console_url: str
    tokens: Sequence[Token]
    tls: Tls | None
    drain_timeout: float
    max_calls: int


async def run_worker(settings: Settings, is_reachable: Callable[[], Awaitable[bool]] | None = None) -> None:
    """`is_reachable` adds a condition to readiness. Raises PolicyError or OSError if the worker cannot start."""
    logs.configure()
    stopping, hangup = asyncio.Event(), asyncio.Event()
    for number, event in ((signal.SIGTERM, stopping), (signal.SIGINT, stopping), (signal.SIGHUP, hangup)):
        asyncio.get_running_loop().add_signal_handler(number, event.set)

    version = _file_version(settings.config)
    ledger = Ledger(connect(settings.redis_url, settings.redis_password))
    services = Services(load_policy(settings.config), ledger, load_vocabulary(), settings.max_calls)
    if not services.has_vocabulary:
        log.warning("no tokenizer vocabulary, so estimates come from bytes; run `tokenbrake vocabulary`")
    server = Server(services, settings.listen, settings.tls)

    async def is_ready() -> bool:
        return not stopping.is_set() and (not is_reachable or await is_reachable())

    async with AsyncExitStack() as stack:
        stack.push_async_callback(ledger.close)
        _warm_up(services)
        await server.start()
        stack.push_async_callback(server.stop)
        if settings.admin:
            await _serve_admin(stack, services, settings.admin, settings.tokens, is_ready)
        duties = [keeper.tend_calls(services), keeper.sweep(services), services.watch.run(settings.console_url)]
        duties.append(schedule_by_load())
        duties += [_follow_policy(services, settings.config, version, hangup)] if settings.config else []
        # A duty that dies takes the worker with it, rather than leave leases unrenewed.
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(duty) for duty in duties]
            log.info("serving", listen=settings.listen, mode=services.rules.policy.mode)
            await stopping.wait()
            await _drain(services, server, settings.drain_timeout)
            for task in tasks:
                task.cancel()


def _warm_up(services: Services) -> None:
    """Loads the price catalogue now rather than under the first call, and spares the collector all that is loaded."""
    services.rules.prices.find("gpt-4o", "", time.time())
    # Once glibc has freed a block this large, it keeps smaller ones for reuse, and bodies stop costing page faults.
    bytes(16 << 20)
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


async def _serve_admin(
    stack: AsyncExitStack,
    services: Services,
    address: tuple[str, int],
    tokens: Sequence[Token],
    is_ready: Callable[[], Awaitable[bool]],
) -> None:
    application = admin.create_app(services.ledger, lambda: services.rules.policy, tokens, is_ready)
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    await web.TCPSite(runner, *address).start()


async def _drain(services: Services, server: Server, seconds: float) -> None:
    log.info("draining", calls=services.open_calls)
    deadline = time.monotonic() + seconds
    await server.drain(seconds)
    deadline = max(deadline, time.monotonic() + _LEAST_FLUSH_SECONDS)
    while (services.open_calls or services.ledger.backlog) and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    if services.ledger.backlog:
        log.error("exiting with settlements that Redis did not take", count=services.ledger.backlog)
    with suppress(StoreUnavailableError):
        await services.ledger.register_tenants()


async def _follow_policy(services: Services, path: Path, version: object, hangup: asyncio.Event) -> None:
    seen = version
    while True:
        with suppress(TimeoutError):
            await asyncio.wait_for(hangup.wait(), _POLICY_POLL_SECONDS)
        before, seen = seen, _file_version(path)
        # An editor empties a file before it writes it, and an empty policy is a valid one. So a change must hold still.
        if hangup.is_set() or version != seen == before:
            hangup.clear()
            version = seen
            await _reload(services, path)


async def _reload(services: Services, path: Path) -> None:
    try:
        services.rules = Rules(await asyncio.to_thread(load_policy, path))
    except PolicyError as error:
        log.error("policy not reloaded; the old one stays", cause=str(error))
        metrics.count_reload(ok=False)
    else:
        log.info("policy reloaded", mode=services.rules.policy.mode)
        metrics.count_reload(ok=True)


def _file_version(path: Path | None) -> object:
    """Follows symbolic links, which is how a ConfigMap changes."""
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_ino, status.st_mtime_ns, status.st_size)
