"""An agent on the OpenAI Agents SDK that knows nothing of tokenbrake."""

import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, function_tool


@function_tool
def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


async def main(mode, task):
    agent = Agent(name="reader", instructions="Answer from the files.", tools=[read_file])
    if mode == "stream":
        result = Runner.run_streamed(agent, task, max_turns=100)
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, task, max_turns=100)
    print(result.final_output)


asyncio.run(main(*sys.argv[1:]))
