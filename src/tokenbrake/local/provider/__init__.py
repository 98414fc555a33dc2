"""A simulated LLM provider that speaks every wire format, rejects what real ones reject, and keeps its own bill.

    provider = Provider(lambda call: Answer(tokens=200, gap=0.01))
    async with provider.serve() as url:
        ...

It shares no code with `tokenbrake.formats`, so that each is a check on the other.
"""

from tokenbrake.local.provider.script import Answer, Call, ToolUse, prose
from tokenbrake.local.provider.server import Bill, Provider

__all__ = ["Answer", "Bill", "Call", "Provider", "ToolUse", "prose"]
