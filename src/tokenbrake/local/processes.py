"""Child processes that cannot outlive their parent, and the ports they listen on."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
START_SECONDS = 60

# Leads the child's process group and holds a pipe from us. However we end, SIGKILL included, the pipe closes.
_GUARD = ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"]


class LaunchError(Exception):
    """Something could not start or went away. The message is written for the user."""


class Process:
    """A program and its descendants. They get no Ctrl-C from the terminal, so that the owner can stop them in order."""

    def __init__(
        self, name: str, command: Sequence[str | Path], log: Path | None, env: Mapping[str, str] | None = None
    ) -> None:
        """Without `log`, the program writes to our own output."""
        self.name, self.command, self.log, self.env = name, command, log, env
        self._child: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._child, f"{self.name} was never started"
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self) -> None:
        self.kill()
        self._guard = subprocess.Popen(_GUARD, stdin=subprocess.PIPE, process_group=0)
        with self.log.open("ab") if self.log else nullcontext() as output:
            try:
                self._child = subprocess.Popen(
                    self.command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    env=self.env,
                    process_group=self._guard.pid,
                )
            except OSError as error:
                self.kill()
                raise LaunchError(f"cannot run {self.name} ({self.command[0]}): {error.strerror}") from error

    def signal(self, number: int) -> None:
        if self._child:
            self._child.send_signal(number)

    def wait(self, seconds: float) -> int | None:
        """The exit status, or None if the program is still running after `seconds`."""
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds) if self._child else 0
        return None

    def stop(self, seconds: float) -> None:
        """Ask the program to end, and kill what is left of it after `seconds`."""
        self.signal(signal.SIGTERM)
        self.wait(seconds)
        self.kill()

    def kill(self) -> None:
        if self._guard:
            with self._guard, suppress(ProcessLookupError):
                os.killpg(self._guard.pid, signal.SIGKILL)
            self._guard = None
        if self._child:
            self._child.wait()

    def output(self) -> str:
        return self.log.read_text(errors="replace") if self.log else ""

    def require_running(self) -> None:
        if not self.running:
            raise self._failure(f"ended with status {self.wait(0)}")

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {START_SECONDS} s")
            time.sleep(0.02)

    def _failure(self, what: str) -> LaunchError:
        return LaunchError(f"{self.name} {what}\n{self.output()[-2000:]}".rstrip())


def claim_port(port: int = 0) -> int:
    """Check that a server could listen on this loopback port. Without one, pick a free port and reserve it."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            raise LaunchError(f"cannot listen on port {port}: {error.strerror}") from error
        if not port:
            # A closed connection keeps the kernel from picking the port again for a minute, yet lets a server take it.
            probe.listen()
            with socket.create_connection(probe.getsockname()):
                probe.accept()[0].close()
        return int(probe.getsockname()[1])


def listens(address: Path | tuple[str, int]) -> bool:
    """Whether a Unix socket or a port takes connections."""
    family, target = (socket.AF_UNIX, str(address)) if isinstance(address, Path) else (socket.AF_INET, address)
    with socket.socket(family) as probe:
        return probe.connect_ex(target) == 0
