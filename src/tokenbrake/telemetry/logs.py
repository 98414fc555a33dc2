"""JSON lines on stdout. A thread writes them, so a slow reader costs log lines and never holds up a call."""

import atexit
import json
import logging
import os
import select
import sys
import threading
import time
from collections import deque
from datetime import UTC, datetime
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict

from tokenbrake.model import to_usd
from tokenbrake.report import CallReport
from tokenbrake.telemetry import metrics

MOST_WAITING_LINES = 20_000
_GATHER_SECONDS = 0.05
_encode = msgspec.json.Encoder().encode


class LineWriter:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines: deque[bytes] = deque()
        self._wake = threading.Event()
        self._idle = threading.Event()
        self._idle.set()
        threading.Thread(target=self._run, name="log", daemon=True).start()

    def add(self, line: bytes) -> None:
        if len(self._lines) >= MOST_WAITING_LINES:
            metrics.LOG_LINES_DROPPED.inc()
            return
        self._lines.append(line)
        if not self._wake.is_set():
            self._wake.set()

    def flush(self, seconds: float = 2) -> None:
        deadline = time.monotonic() + seconds
        while (self._lines or not self._idle.is_set()) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _run(self) -> None:
        while self._wake.wait():
            # Waking for each line would take the GIL from the event loop on every call.
            time.sleep(_GATHER_SECONDS)
            self._idle.clear()
            self._wake.clear()
            while self._lines:
                self._write(self._next_lines())
            self._idle.set()

    def _next_lines(self) -> bytes:
        """Workers share one pipe, which keeps a write whole only up to PIPE_BUF."""
        chunk = self._lines.popleft() + b"\n"
        while self._lines and len(chunk) + len(self._lines[0]) < select.PIPE_BUF:
            chunk += self._lines.popleft() + b"\n"
        return chunk

    def _write(self, chunk: bytes) -> None:
        try:
            while chunk:
                chunk = chunk[os.write(self._descriptor, chunk) :]
        except OSError:
            metrics.LOG_LINES_DROPPED.inc(chunk.count(b"\n"))


_writer: LineWriter | None = None


def configure() -> None:
    """Call once in each process. Libraries' warnings become JSON lines too."""
    global _writer
    _writer = LineWriter(sys.stdout.fileno())
    atexit.register(flush)
    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.format_exc_info, _emit],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
    )
    logging.basicConfig(handlers=[_LibraryHandler()], level=logging.WARNING, force=True)


def flush() -> None:
    """Waits briefly for the lines that are still queued. A normal exit does this by itself."""
    if _writer:
        _writer.flush()


def log_call(report: CallReport) -> None:
    fields = msgspec.structs.asdict(report.record)
    line = {
        "time": datetime.fromtimestamp(fields.pop("at"), UTC),
        "level": "info",
        "event": "call",
        "session": report.session,
        "tenant": report.tenant,
        "format": report.format,
        "usd": to_usd(fields.pop("cost")),
        **fields,
    }
    if _writer:
        _writer.add(_encode(line))


def note_rejected(reason: str) -> None:
    """A call that was turned away before it had a session, or in shadow mode would have been."""
    metrics.count_rejected(reason)
    structlog.get_logger().info("call rejected", reason=reason)


def _emit(_logger: Any, _method: str, event: EventDict) -> EventDict:
    line = {"time": msgspec.to_builtins(datetime.now(UTC)), "level": event["level"], "event": event["event"], **event}
    if _writer:
        _writer.add(json.dumps(line, default=str, separators=(",", ":")).encode())
    raise structlog.DropEvent


class _LibraryHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = logging.ERROR if record.levelno >= logging.ERROR else logging.WARNING
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)
