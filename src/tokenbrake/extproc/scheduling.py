"""Each message passes through three threads, and by default each takes the core from the one that woke it.

Batch scheduling stops that, which saves a busy worker much of its CPU. A quiet worker would only be slower to answer.
"""

import asyncio
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

_WINDOW_SECONDS = 0.2
_BUSY_SHARE, _QUIET_SHARE = 0.2, 0.1


async def schedule_by_load() -> None:
    """Until cancelled. A policy that an operator chose is left alone."""
    if sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER:
        return
    is_busy = False
    while True:
        started, used = time.monotonic(), time.process_time()
        await asyncio.sleep(_WINDOW_SECONDS)
        share = (time.process_time() - used) / (time.monotonic() - started)
        was_busy, is_busy = is_busy, share > (_QUIET_SHARE if is_busy else _BUSY_SHARE)
        if is_busy != was_busy:
            policy = os.SCHED_BATCH if is_busy else os.SCHED_OTHER
            for thread in Path("/proc/self/task").glob("*"):  # noqa: ASYNC240 - /proc never waits for a disk
                # A sandbox may refuse this, and a thread may have just ended.
                with suppress(OSError):
                    os.sched_setscheduler(int(thread.name), policy, os.sched_param(0))
