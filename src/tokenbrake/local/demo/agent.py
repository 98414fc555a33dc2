"""An ordinary tool loop. It knows nothing of tokenbrake but the names that it gives itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import openai

from tokenbrake.local.demo.scenes import Scene

MODEL = "gpt-4o"
MOST_TURNS = 100
"""Where a run that nothing stops is ended, so that the demo does."""


@dataclass(frozen=True)
class Step:
    action: str
    """What tokenbrake did, from its response header."""
    reason: str
    refusal: str = ""
    is_answer: bool = False


def run_agent(scene: Scene, url: str) -> Iterator[Step]:
    messages: list[Any] = [{"role": "user", "content": scene.task}]
    tools: list[Any] = [{"type": "function", "function": {"name": scene.tool, "parameters": {"type": "object"}}}]
    # The environment's proxy and credentials have no business here.
    http = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{url}/v1", api_key="demo", http_client=http) as client:
        for turn in range(MOST_TURNS):
            try:
                reply = client.chat.completions.with_raw_response.create(
                    model=MODEL, messages=messages, tools=tools, max_tokens=1000, extra_headers=_names(scene, turn)
                )
            except openai.RateLimitError as error:
                yield Step("refuse", error.code or "", error.response.json()["error"]["message"])
                return
            message, headers = reply.parse().choices[0].message, reply.headers
            action, reason = headers.get("x-tokenbrake-action", "allow"), headers.get("x-tokenbrake-reason", "")
            yield Step(action, reason, is_answer=not message.tool_calls)
            if not message.tool_calls:
                return
            result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": scene.result(turn)}
            messages += [message.to_dict(), result]


def _names(scene: Scene, turn: int) -> dict[str, str]:
    agents = scene.agents
    names = {"x-session-id": f"{agents[0]}-run", "x-team-id": scene.team, "x-agent-id": agents[turn % len(agents)]}
    if turn and len(agents) > 1:
        names["x-parent-agent-id"] = agents[(turn - 1) % len(agents)]
    return names
