"""The traffic that the benchmarks send: real prose and code from Python's own library, never the same body twice."""

import asyncio
import json
import random
import sysconfig
import time
import uuid
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import aiohttp

from tokenbrake.local.provider import Answer, ToolUse

TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": {"type": "object"}}}]


@cache
def _library():
    folder = Path(sysconfig.get_path("stdlib"))
    files = [*sorted(folder.glob("*.py")), *sorted(folder.glob("[ac-s]*/*.py"))]
    return "".join(file.read_text(errors="replace") for file in files)


def text(size):
    """Pieces from all over the library, so that no two texts are alike."""
    library = _library()
    starts = (random.randrange(len(library) - 500) for _ in range(size // 500 + 1))
    return "".join(library[start : start + 500] for start in starts)[:size]


def script(call):
    """What the simulated provider replies. A stream's length and pace come in headers or default to 200 and 10 ms."""
    if call.stream:
        return Answer(tokens=int(call.headers.get("x-events", 200)), gap=float(call.headers.get("x-gap", 0.01)))
    if call.tools_on:
        return Answer(tokens=20, tool_calls=[ToolUse("read_file", {"path": f"src/{uuid.uuid4().hex[:8]}.py"})])
    return Answer(tokens=50)


@dataclass
class Client:
    http: aiohttp.ClientSession
    url: str
    headers: dict
    seconds: list = field(default_factory=list)
    first_token_seconds: list = field(default_factory=list)

    def open(self, messages, headers=None, **fields):
        """`messages` are encoded already, which keeps the client's own cost low."""
        head = json.dumps({"model": "gpt-4o", "max_tokens": 500, **fields})[:-1].encode()
        user = random.randrange(50)
        names = {"x-user-id": f"user-{user}", "x-team-id": f"team-{user % 5}", **self.headers, **(headers or {})}
        body = b'%b, "messages": [%b]}' % (head, b",".join(messages))
        return self.http.post(f"{self.url}/v1/chat/completions", data=body, headers=names, raise_for_status=True)

    async def ask(self, messages, headers=None, **fields):
        started = time.perf_counter()
        async with self.open(messages, headers, **fields) as response:
            reply = await response.json()
        self.seconds.append(time.perf_counter() - started)
        assert response.headers.get("x-tokenbrake-action", "allow") == "allow", dict(response.headers)
        return reply["choices"][0]["message"]

    async def stream(self, headers=None, **fields):
        started, received = time.perf_counter(), b""
        async with self.open([user_message(2000)], headers, stream=True, **fields) as response:
            async for chunk in response.content.iter_any():
                if not received:
                    self.first_token_seconds.append(time.perf_counter() - started)
                received = received[-16:] + chunk
        assert b"[DONE]" in received, received
        self.seconds.append(time.perf_counter() - started)


def user_message(size):
    return json.dumps({"role": "user", "content": text(size)}).encode()


async def converse(client, turns=100, result_size=3800):
    messages, user = [user_message(2000)], {"x-user-id": f"user-{random.randrange(50)}"}
    for _ in range(turns):
        reply = await client.ask(messages, user, tools=TOOLS)
        said = {key: reply[key] for key in ("role", "content", "tool_calls")}
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": text(result_size)}
        messages += [json.dumps(said).encode(), json.dumps(result).encode()]


async def in_parallel(width, times, job):
    async def repeat():
        for _ in range(times):
            await job()

    async with asyncio.TaskGroup() as group:
        for _ in range(width):
            group.create_task(repeat())


def connect():
    headers = {"content-type": "application/json", "authorization": "Bearer bench"}
    timeout = aiohttp.ClientTimeout(total=600)
    # Idle connections go before the peers close them, which they do after 5 s.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=2)
    return aiohttp.ClientSession(connector=connector, headers=headers, timeout=timeout)


WORKLOADS = {
    "small": lambda client: in_parallel(32, 30, lambda: client.ask([user_message(2000)])),
    "agent": lambda client: in_parallel(8, 1, lambda: converse(client)),
    "stream": lambda client: in_parallel(50, 1, client.stream),
}
