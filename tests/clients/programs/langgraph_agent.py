"""A LangGraph agent that knows nothing of tokenbrake."""

import sys
from pathlib import Path

from langchain.agents import create_agent


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text()


mode, task = sys.argv[1:]
graph = create_agent("openai:gpt-4o", tools=[read_file], system_prompt="Answer from the files.")
state = {"messages": [{"role": "user", "content": task}]}
if mode == "stream":
    for chunk, _ in graph.stream(state, stream_mode="messages"):
        print(chunk.text if chunk.type != "tool" else "", end="")
else:
    print(graph.invoke(state)["messages"][-1].text)
