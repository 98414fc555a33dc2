"""On a busy worker, calls take their costly steps together: they share a trip to Redis, and warm the CPU's caches."""

import asyncio
import time
from collections.abc import Callable

_LONGEST_WAIT = 0.01
_WORTHWHILE_SIZE = 3
_BUSY_GAP = _LONGEST_WAIT / _WORTHWHILE_SIZE


class Waves:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._waiting: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_arrival = -_BUSY_GAP
        self._last_size = 0

    async def join(self, open_calls: int) -> None:
        """Waits for other calls, unless calls are sparse or every open one is here."""
        now = self._clock()
        is_busy = bool(self._waiting) or self._last_size >= _WORTHWHILE_SIZE or now - self._last_arrival < _BUSY_GAP
        self._last_arrival = now
        loop = asyncio.get_running_loop()
        self._waiting.append(turn := loop.create_future())
        if not is_busy or len(self._waiting) >= open_calls:
            self._release()
        elif not self._timer:
            self._timer = loop.call_later(_LONGEST_WAIT, self._release)
        await turn

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        for turn in self._waiting:
            if not turn.done():
                turn.set_result(None)
        self._last_size, self._waiting, self._timer = len(self._waiting), [], None
