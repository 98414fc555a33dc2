"""Runs the sidecar's workers: one in this process, or several under it, each on an address of its own."""

import asyncio
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import uvloop

from tokenbrake.local import doctor
from tokenbrake.local.ext_proc import Address, worker_addresses
from tokenbrake.local.upstreams import Upstream

_CANNOT_START = 78
_RESTART_SECONDS = 1


class StartError(Exception):
    """The message is written for the user."""


@dataclass(frozen=True)
class Options:
    config: Path | None
    redis: str
    listen: Address
    admin: tuple[str, int]
    workers: int
    max_calls: int
    drain_timeout: float
    tls_cert: Path | None
    tls_key: Path | None
    tls_client_ca: Path | None
    ready_url: str | None


def serve(options: Options) -> None:
    # gRPC's own log is not JSON, and repeats what ours says.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    if options.workers == 1:
        _work(options, 0)
        return
    with tempfile.TemporaryDirectory(prefix="tokenbrake-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        _Supervisor(options, folder).run()


def _work(options: Options, index: int) -> None:
    # Imported here, so that a supervisor stays small and prometheus-client sees its environment first.
    from tokenbrake import app
    from tokenbrake.admin.tokens import read_tokens
    from tokenbrake.config.load import PolicyError
    from tokenbrake.extproc.server import Tls

    async def is_reachable() -> bool:
        with suppress(doctor.ProbeError):
            return bool(not proxy or (await asyncio.to_thread(doctor.probe, proxy))["store"])
        return False

    try:
        proxy = Upstream.parse(options.ready_url) if options.ready_url else None
        cert, key = options.tls_cert, options.tls_key
        settings = app.Settings(
            config=options.config,
            redis_url=options.redis,
            redis_password=os.environ.get("TOKENBRAKE_REDIS_PASSWORD"),
            listen=_grpc_address(worker_addresses(options.listen, options.workers)[index]),
            admin=options.admin if index == 0 else None,
            console_url=f"http://127.0.0.1:{options.admin[1]}",
            tokens=read_tokens(os.environ),
            tls=Tls(cert, key, options.tls_client_ca) if cert and key else None,
            drain_timeout=options.drain_timeout,
            max_calls=options.max_calls,
        )
        uvloop.run(app.run_worker(settings, is_reachable))
    except (PolicyError, OSError, ValueError) as error:
        raise StartError(str(error)) from error


def _grpc_address(address: Address) -> str:
    if isinstance(address, Path):
        return f"unix:{address}"
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _work_as_child(options: Options, index: int) -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        _work(options, index)
    except StartError as error:
        print(f"worker {index}: {error}", file=sys.stderr)
        sys.exit(_CANNOT_START)


class _Supervisor:
    def __init__(self, options: Options, metrics_folder: str) -> None:
        self._options, self._metrics_folder = options, metrics_folder
        self._workers: dict[int, BaseProcess] = {}
        self._is_stopping = False

    def run(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda number, _: self._pass_on(number))
        for index in range(self._options.workers):
            self._start(index)
        failed, restarted = False, set()
        while self._workers:
            wait([worker.sentinel for worker in self._workers.values()])
            for index, worker in [each for each in self._workers.items() if not each[1].is_alive()]:
                del self._workers[index]
                mark_process_dead(worker.pid, self._metrics_folder)  # type: ignore[no-untyped-call]
                # A restart that meets a broken policy file must not take the healthy workers down with it.
                if worker.exitcode == _CANNOT_START and index not in restarted:
                    failed = True
                    self._pass_on(signal.SIGTERM)
                if not self._is_stopping:
                    time.sleep(_RESTART_SECONDS)
                    restarted.add(index)
                    self._start(index)
        if failed:
            raise StartError("a worker could not start")

    def _start(self, index: int) -> None:
        if not self._is_stopping:
            worker = multiprocessing.get_context("spawn").Process(target=_work_as_child, args=(self._options, index))
            worker.start()
            self._workers[index] = worker
            # A signal that came during the start did not reach this worker.
            if self._is_stopping:
                worker.terminate()

    def _pass_on(self, number: int) -> None:
        self._is_stopping |= number != signal.SIGHUP
        for worker in self._workers.values():
            if worker.pid:
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, number)
