"""Starts and stops a whole local gateway: Envoy, the sidecar and Redis."""

import os
import secrets
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.client import HTTPException
from pathlib import Path
from typing import Self
from urllib.parse import quote

from tokenbrake.local import doctor
from tokenbrake.local.envoy import Routing, bootstrap, envoy_process
from tokenbrake.local.ext_proc import Address, Json, worker_addresses
from tokenbrake.local.processes import LOOPBACK, LaunchError, Process, claim_port, listens
from tokenbrake.local.redis import RedisServer
from tokenbrake.local.upstreams import Upstream

_OPEN_CALL_SECONDS = 5
_REDIS_PATIENCE_SECONDS = 5


@dataclass(frozen=True, kw_only=True)
class Settings:
    routing: Routing
    policy: Path | None = None
    port: int = 0
    """0 picks a free one, here and for the admin port."""
    admin_port: int = 0
    redis_url: str | None = None
    """Without one, the stack runs a Redis of its own."""
    data_dir: Path | None = None
    """Where that Redis keeps the ledger. Without one, the ledger goes when the stack does."""
    workers: int = 1
    replicas: int = 1
    envoy: Path | None = None
    show_log: bool = False
    """Send the sidecar's log to our own output rather than to a file."""
    serve_options: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    edit_envoy: Callable[[Json], object] | None = None
    """Changes Envoy's config in place before it starts."""


@dataclass(frozen=True)
class Sidecar:
    process: Process
    admin_url: str
    sockets: list[Address]

    def start(self) -> None:
        self.process.start()
        self.wait_until_listening()

    def wait_until_listening(self) -> None:
        self.process.wait_until(lambda: all(map(listens, self.sockets)))

    def ready(self) -> bool:
        with suppress(OSError, HTTPException):
            return doctor.fetch(Upstream.parse(self.admin_url), "/readyz")[0] == 200
        return False


class Stack:
    """As a context manager it is ready for calls on entry, and has settled them all on exit."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._address = (LOOPBACK, claim_port(settings.port))
        self.url = f"http://{LOOPBACK}:{self._address[1]}"
        self._scratch = tempfile.TemporaryDirectory(prefix="tokenbrake-")
        self.folder = Path(self._scratch.name)
        self.redis: RedisServer | None = None
        if not settings.redis_url:
            self.redis = RedisServer(settings.data_dir or self.folder / "data", unix_socket=self.folder / "redis")

        env = {**os.environ, "TMPDIR": str(self.folder), **settings.env}
        self.token = env.get("TOKENBRAKE_ADMIN_TOKEN") or secrets.token_urlsafe(24)
        self.redis_url = self.redis.url if self.redis else str(settings.redis_url)
        env |= {"TOKENBRAKE_ADMIN_TOKEN": self.token, "TOKENBRAKE_REDIS_URL": self.redis_url}
        if self.redis:
            env.pop("TOKENBRAKE_REDIS_PASSWORD", None)
        self.sidecars = [self._sidecar(index, env) for index in range(settings.replicas)]
        self.admin_url = self.sidecars[0].admin_url

        workers = [socket for sidecar in self.sidecars for socket in sidecar.sockets]
        config = bootstrap(self._address, settings.routing, workers)
        if settings.edit_envoy:
            settings.edit_envoy(config)
        self.envoy = envoy_process(config, self.folder, settings.envoy, threads=settings.workers)

    @property
    def console_url(self) -> str:
        return f"{self.admin_url}/#token={quote(self.token, safe='')}"

    @property
    def processes(self) -> list[Process]:
        return [
            self.envoy,
            *(sidecar.process for sidecar in self.sidecars),
            *([self.redis.process] if self.redis else []),
        ]

    def start(self, *, wait_for_calls: bool = True) -> None:
        """Without `wait_for_calls`, a stack that cannot serve (its Redis is away, say) starts all the same."""
        try:
            if self.redis:
                self.redis.start()
            for sidecar in self.sidecars:
                sidecar.process.start()
            # Envoy comes last, so that its first health check finds every worker.
            for sidecar in self.sidecars:
                sidecar.wait_until_listening()
            self.envoy.start()
            self.envoy.wait_until(lambda: listens(self._address))
            if wait_for_calls:
                self._wait_for_calls()
        except BaseException:
            self.kill()
            raise

    def require_running(self) -> None:
        for process in self.processes:
            process.require_running()

    def stop(self) -> None:
        """Open calls get a few seconds to finish. The rest are cut, and settled while Redis is still there."""
        try:
            sidecars = [sidecar.process for sidecar in self.sidecars]
            for sidecar in sidecars:
                sidecar.signal(signal.SIGTERM)
            for sidecar in sidecars:
                sidecar.wait(_OPEN_CALL_SECONDS)
            self.envoy.stop(2)
            for sidecar in sidecars:
                sidecar.wait(10)
            if self.redis:
                self.redis.stop()
        finally:
            self.kill()

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
        if self.redis:
            self.redis.kill()
        self._scratch.cleanup()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _sidecar(self, index: int, env: Mapping[str, str]) -> Sidecar:
        settings = self.settings
        admin = f"{LOOPBACK}:{claim_port(settings.admin_port if index == 0 else 0)}"
        socket = self.folder / f"sidecar{index}"
        # -P: a module in the current folder must not shadow one of ours.
        command = [sys.executable, "-P", "-m", "tokenbrake", "serve", "--listen", f"unix:{socket}", "--admin", admin]
        command += ["--workers", str(settings.workers), "--ready-url", self.url, *settings.serve_options]
        if settings.policy:
            command += ["--config", str(settings.policy)]
        log = None if settings.show_log else socket.with_suffix(".log")
        return Sidecar(
            Process("the sidecar", command, log, env), f"http://{admin}", worker_addresses(socket, settings.workers)
        )

    def _wait_for_calls(self) -> None:
        redis_deadline = time.monotonic() + _REDIS_PATIENCE_SECONDS

        def ready() -> bool:
            self.require_running()
            if all(sidecar.ready() for sidecar in self.sidecars):
                return True
            with suppress(doctor.ProbeError):
                if time.monotonic() > redis_deadline and not doctor.probe(Upstream.parse(self.url))["store"]:
                    address = self.redis_url.rpartition("@")[2].partition("?")[0]
                    raise LaunchError(f"cannot use Redis at {address}: check that it runs, and its password")
            return False

        self.sidecars[0].process.wait_until(ready)
