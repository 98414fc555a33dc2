"""How late the events of 200 streams arrive while a worker reads, judges and rewrites 10 MB that it has not seen."""

import asyncio
import base64
import gc
import json
import os
import statistics
import time
from functools import partial

import uvloop

from tests.bench import contenders
from tests.bench.workloads import Client, connect, text, user_message
from tests.support.stack import http_manager
from tests.support.upstream import call

SIZE, GAP, WORKERS, REQUESTS = 10**7, 0.05, 3, 3


def chat(*messages):
    # A stream that does not ask for its usage has its body rewritten.
    return "chat/completions", {"stream": True, "messages": messages}


def dialogue(count):
    roles = ("assistant", "user")
    return chat(*({"role": roles[n % 2], "content": text(SIZE // count)} for n in range(count)))


def huge_text(size=SIZE):
    # An emoji makes Python keep the whole text at four bytes a character.
    return f"{text(size)} 🙂\n"


def tool_result():
    asked = {"id": "call_1", "type": "function", "function": {"name": "read_file", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": "call_1", "content": huge_text()}
    return chat({"role": "user", "content": text(200)}, {"role": "assistant", "tool_calls": [asked]}, result)


def parts(count):
    return chat({"role": "user", "content": [{"type": "text", "text": huge_text(SIZE // count)} for _ in range(count)]})


def image():
    url = f"data:image/png;base64,{base64.b64encode(os.urandom(SIZE * 3 // 4)).decode()}"
    return chat({"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]})


SHAPES = {
    "one message": lambda: chat({"role": "user", "content": huge_text()}),
    "one message in 100 parts": lambda: parts(100),
    "one tool result": tool_result,
    "one image": image,
    "the Responses API's input": lambda: ("responses", {"input": huge_text()}),
    "2,500 messages": lambda: dialogue(2500),
    "50,000 messages": lambda: dialogue(50_000),
}


async def measure(url, action, path, fields):
    """The seconds that the request took, and the p99 lag in ms before it and during it."""
    arrivals, body = [], json.dumps({"model": "gpt-4o", **fields}).encode()

    async def listen(client):
        async with client.open([user_message(200)], {"x-gap": str(GAP), "x-events": "500"}, stream=True) as reply:
            previous = None
            async for _ in reply.content.iter_any():
                now = time.perf_counter()
                arrivals.append((now, now - (previous or now) - GAP))
                previous = now

    async with connect() as http:
        listeners = [asyncio.create_task(listen(Client(http, url, {}))) for _ in range(200)]
        await asyncio.sleep(3)
        started = time.perf_counter()
        reply = await asyncio.to_thread(call, f"{url}/nowhere/v1/{path}", body)
        ended = time.perf_counter()
        assert (reply.status, reply.headers.get("x-tokenbrake-action")) == (418, action), reply
        await asyncio.sleep(0.5)
        assert all(listener.cancel() for listener in listeners)
    windows = ((started - 2, started), (started, ended + 0.5))
    lags = ([lag for at, lag in arrivals if first < at < last] for first, last in windows)
    return ended - started, *(statistics.quantiles(each, n=100)[98] * 1000 for each in lags)


def add_dead_end(config):
    """Envoy answers the large request once the sidecar has passed it, so that the provider cannot stall on it."""
    routes = http_manager(config)["route_config"]["virtual_hosts"][0]["routes"]
    routes.insert(0, {"match": {"prefix": "/nowhere/"}, "direct_response": {"status": 418}})


def report(label, gateway, request, action="allow"):
    first, later = [], []
    for _ in range(WORKERS):
        with contenders.provider() as provider, gateway(provider, edit_envoy=add_dead_end) as running:
            runs = [uvloop.run(measure(running.url, action, *request())) for _ in range(REQUESTS)]
        first += runs[:1]
        later += runs[1:]
    seconds, quiet, _ = map(statistics.median, zip(*first, *later, strict=True))
    first, later = (" ".join(f"{lag:.0f}" for lag in sorted(run[2] for run in runs)) for runs in (first, later))
    lags = f"{quiet:.0f} before, {first} during a worker's first, {later} during later ones"
    print(f"{label}: read in {seconds:.1f} s; p99 lag in ms: {lags}", flush=True)


def cold_request():
    gc.disable()
    report("10 MB through the no-op", partial(contenders.envoy, with_processor=True), SHAPES["one message"], None)
    for name, request in SHAPES.items():
        report(f"10 MB as {name}", contenders.tokenbrake, request)
    gc.enable()
