"""Work on a large input, kept from holding up the other calls."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

LARGE_BYTES = 1 << 20
"""Past this size, parsing takes milliseconds."""
HUGE_BYTES = 4 << 20
"""Past this size, so does a mere copy."""

_BREATH_SECONDS = 0.02

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


async def aside(
    size: int, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    """Copying and parsing hold the GIL even in a thread, so between such steps the event loop gets to catch up."""
    if size > HUGE_BYTES:
        await asyncio.sleep(_BREATH_SECONDS)
    return await asyncio.to_thread(work, *args, **kwargs)
