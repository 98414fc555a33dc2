import asyncio
import os
import sys
import threading
import time

import pytest

from tokenbrake.extproc import scheduling


@pytest.mark.skipif(
    sys.platform != "linux" or os.sched_getscheduler(0) != os.SCHED_OTHER, reason="needs Linux's default"
)
async def test_every_thread_is_a_batch_job_only_while_the_worker_is_busy(monkeypatch):
    monkeypatch.setattr(scheduling, "_WINDOW_SECONDS", 0.001)
    done = threading.Event()
    (other := threading.Thread(target=done.wait)).start()

    async def under(cpu_clock, policy):
        monkeypatch.setattr(time, "process_time", cpu_clock)
        async with asyncio.timeout(10):
            while {os.sched_getscheduler(0), os.sched_getscheduler(other.native_id)} != {policy}:  # noqa: ASYNC110
                await asyncio.sleep(0.001)
        return os.sched_getscheduler(other.native_id)

    duty = asyncio.create_task(scheduling.schedule_by_load())
    try:
        assert await under(time.monotonic, os.SCHED_BATCH) == os.SCHED_BATCH
        assert await under(lambda: 0, os.SCHED_OTHER) == os.SCHED_OTHER
    finally:
        duty.cancel()
        done.set()
