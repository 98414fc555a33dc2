"""Work on a large input, kept from holding up the other calls."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

LARGE_BYTES = 1 << 20
"""Past this size, parsing takes milliseconds."""
_HUGE_BYTES = 4 << 20
"""Past this size, so does a mere copy."""

_BREATH_SECONDS = 0.02
_STINT_SECONDS = 0.003

_thread = threading.local()

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


async def aside(
    size: int, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Copying and parsing hold the GIL even in a thread, so between such steps the event loop gets to catch up."""
    if size > _HUGE_BYTES:
        await asyncio.sleep(_BREATH_SECONDS)

    def run() -> Result:
        _thread.rested_at = time.thread_time()
        return work(*args, **kwargs)

    return await asyncio.to_thread(run)


async def aside_if_huge(
    size: int, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """For work that only copies its input."""
    return await aside(size, work, *args, **kwargs) if size > _HUGE_BYTES else work(*args, **kwargs)


def give_way() -> None:
    """For work that is aside: leaves the GIL to the event loop for as long as it was kept, up to a breath."""
    if hasattr(_thread, "rested_at") and (worked := time.thread_time() - _thread.rested_at) > _STINT_SECONDS:
        time.sleep(min(worked, _BREATH_SECONDS))
        _thread.rested_at = time.thread_time()
