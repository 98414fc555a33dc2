"""On a busy worker, calls take their costly steps together: they share a trip to Redis, and warm the CPU's caches."""

import asyncio
import time
from collections.abc import Callable

_LONGEST_WAIT = 0.01
# Any sparser, and a wave would be too small to be worth the wait.
_BUSY_GAP = 0.004
_IDLE_GAP = 0.1
_GAPS_AVERAGED = 32


class Waves:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._waiting: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_arrival = clock()
        self._usual_gap = _IDLE_GAP

    async def join(self, open_calls: int) -> None:
        """Waits for other calls, unless calls are sparse or every open one is here."""
        now = self._clock()
        self._usual_gap += (min(now - self._last_arrival, _IDLE_GAP) - self._usual_gap) / _GAPS_AVERAGED
        self._last_arrival = now
        loop = asyncio.get_running_loop()
        self._waiting.append(turn := loop.create_future())
        if self._usual_gap > _BUSY_GAP or len(self._waiting) >= open_calls:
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
        self._waiting, self._timer = [], None
