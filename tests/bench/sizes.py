"""How the cost grows with the input: `python -m tests.bench.sizes [PART...]`, where a part is a function below."""

import asyncio
import json
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import uvloop
from redis import Redis

from tests.bench import contenders
from tests.bench.admin import fill
from tests.bench.cold import cold_request
from tests.bench.contenders import POLICY, Running
from tests.bench.workloads import Client, connect, converse, in_parallel, text, user_message
from tests.support.agents import AGENTS, ChatAgent, keep_working
from tests.support.gateway import running_gateway
from tests.support.stack import running_stack


@contextmanager
def cost(label, running, calls=1):
    before = running.cpu_seconds()
    yield
    after = running.cpu_seconds()
    cpu = {name: (after[name] - before[name]) * 1000 / calls for name in after}
    parts = ", ".join(f"{name} {ms:.2f}" for name, ms in cpu.items())
    print(f"{label}: {sum(cpu.values()):.2f} ms a call ({parts}), {running.megabytes():.0f} MB", flush=True)


def drive(running, job):
    async def run():
        async with connect() as http:
            return await job(Client(http, running.url, {}))

    return uvloop.run(run())


@contextmanager
def gateway(policy=POLICY):
    with contenders.provider() as upstream, contenders.tokenbrake(upstream, policy) as running:
        drive(running, small_calls)
        yield running


def small_calls(client, each=10):
    return in_parallel(32, each, lambda: client.ask([user_message(2000)]))


def histories():
    with gateway({**POLICY, "budgets": POLICY["budgets"][1:]}) as running:
        for turns in (100, 1000):
            with cost(f"one conversation of {turns:,} turns", running, turns):
                drive(running, lambda client, turns=turns: converse(client, turns))


def lone_client():
    async def median_ms(client):
        await in_parallel(1, 500, lambda: client.ask([user_message(2000)]))
        return statistics.median(client.seconds) * 1000

    with contenders.provider() as upstream, contenders.tokenbrake(upstream) as running:
        added = drive(running, median_ms) - drive(Running(upstream, []), median_ms)
        print(f"small calls, one at a time: {added:.1f} ms added at the median")


def streams():
    with gateway() as running:
        for events in (2000, 20_000):
            headers = {"x-events": str(events), "x-gap": "0.001"}
            with cost(f"a stream of {events:,} events", running):
                drive(
                    running, lambda client, headers=headers: client.stream(headers, model="gpt-4.1", max_tokens=30_000)
                )


def formats():
    trimming = {"degrade": {"steps": ["context"], "at_budget_share": 1e-9}}
    with running_gateway() as stack:
        stack.provider.script, stack.provider.keep_calls = keep_working, False
        for kind, label, keys in [*((kind, kind.__name__, {}) for kind in AGENTS), (ChatAgent, "trimmed", trimming)]:
            stack.use_policy({"budgets": [{"scope": "session", "usd": 5000}], **keys})
            with cost(f"{label}, 100 turns, one at a time", Running(stack.url, stack.stack.processes), 200):
                for agent in (kind(stack), kind(stack)):
                    assert {agent.turn(text(3800)).status for _ in range(100)} == {200}


def store(sessions=1_000_000):
    with gateway() as running, Redis.from_url(running.redis_url) as redis:

        def growth(job):
            before = redis.info("memory")["used_memory"]
            job()
            return redis.info("memory")["used_memory"] - before

        with cost("small calls, an empty store", running, 3200):
            print(
                f"{growth(lambda: drive(running, lambda client: small_calls(client, 100))) / 3200:.0f} bytes a session"
            )
        conversations = growth(lambda: drive(running, lambda client: in_parallel(8, 2, lambda: converse(client))))
        print(f"{conversations / 16:.0f} bytes a session of 100 turns")
        print(f"{growth(lambda: asyncio.run(fill(running.redis_url, sessions))) / sessions:.0f} bytes a stored session")
        with cost(f"small calls, {sessions:,} sessions stored", running, 3200):
            drive(running, lambda client: small_calls(client, 100))


def seconds(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def command(*args):
    return lambda: subprocess.run([sys.executable, "-m", "tokenbrake", *args], capture_output=True, check=True)


def replay():
    def conversation(turns):
        messages = [{"role": "user", "content": text(2000)}]
        for turn in range(turns):
            call = {"id": f"call_{turn}", "function": {"name": "read_file", "arguments": json.dumps({"path": turn})}}
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text(3800)})
        return json.dumps({"model": "gpt-4o", "messages": messages})

    with contenders.scratch() as folder:
        for count, turns in ((1, 100), (100, 100), (10, 1000)):
            (file := folder / "saved.jsonl").write_text("\n".join(conversation(turns) for _ in range(count)))
            size = f"{count} conversations of {turns:,} turns, {file.stat().st_size / 1e6:.1f} MB"
            print(f"replay of {size}: {seconds(command('replay', file)):.1f} s")


def start():
    def stack():
        with running_stack("http://127.0.0.1:9"):
            pass

    jobs = {"--help": command("--help"), "check": command("check", "/dev/null"), "up, until ready": stack}
    for name, job in jobs.items():
        print(f"{name}: {statistics.median(seconds(job) for _ in range(5)):.2f} s")


if __name__ == "__main__":
    for part in (histories, lone_client, streams, formats, cold_request, store, replay, start):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
