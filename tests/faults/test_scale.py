"""One worker under many calls, each a session of its own. Run with -s to see the memory figures."""

import asyncio
import json
from dataclasses import replace

import aiohttp
import psutil
import pytest

from tests.faults.traffic import STREAM_END, USD_PER_INPUT, USD_PER_OUTPUT, events, metric
from tests.support.gateway import CHAT_PATH, question, running_gateway
from tests.support.stack import eventually
from tests.support.upstream import call
from tokenbrake.local.provider import prose

pytestmark = pytest.mark.full
MOST_MEGABYTES = 250


@pytest.fixture
def gateway():
    with running_gateway() as gateway:
        gateway.provider.keep_calls = False
        yield gateway


@pytest.fixture
async def client(gateway):
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=600)
    async with aiohttp.ClientSession(gateway.url, connector=connector, timeout=timeout) as client:
        yield client


def megabytes(gateway):
    return psutil.Process(gateway.stack.sidecar.pid).memory_info().rss / 1e6


async def ask(client, tokens, stream):
    messages = [{"role": role, "content": prose(tokens // 4)} for role in ("system", "user", "assistant", "user")]
    async with client.post(CHAT_PATH, json=question(messages=messages, max_tokens=300, stream=stream)) as reply:
        body = await reply.read()
    assert reply.status == 200, body
    assert body.endswith(STREAM_END) if stream else json.loads(body)["usage"]


def assert_spend_equals_bill(gateway, calls):
    eventually(lambda: not (metric(gateway, "calls_in_flight") or metric(gateway, "settlement_backlog")))
    total = json.loads(call(f"{gateway.stack.admin_url}/api/spend", None, gateway.stack.admin_headers).body)["total"]
    bill = gateway.provider.bill
    usd = pytest.approx(bill.input * USD_PER_INPUT + bill.output * USD_PER_OUTPUT)
    assert total == {"calls": calls, "input": bill.input, "output": bill.output, "usd": usd}
    assert bill.calls == calls


async def test_2000_streams_at_once(gateway, client):
    gateway.answer_with(tokens=200, gap=0.3)
    idle, samples = megabytes(gateway), []

    streams = asyncio.gather(*(ask(client, 2000, stream=True) for _ in range(2000)))
    while not streams.done():
        samples.append((gateway.provider.in_flight, megabytes(gateway)))
        await asyncio.wait([streams], timeout=0.2)
    await streams

    most_streams, peak = map(max, zip(*samples, strict=True))
    print(f"idle {idle:.0f} MB, peak {peak:.0f} MB, outages {events(gateway, 'store is away')}")
    assert most_streams == 2000
    assert peak < MOST_MEGABYTES
    assert_spend_equals_bill(gateway, 2000)


async def test_100000_calls_in_a_row(gateway, client):
    gateway.answer_with(tokens=5)
    levels = []

    async def agent(stream):
        for _ in range(500):
            await ask(client, 40, stream)

    for _ in range(10):
        await asyncio.gather(*(agent(stream=index % 4 == 0) for index in range(20)))
        levels.append(megabytes(gateway))

    print(f"MB after each 10,000 calls: {[round(each) for each in levels]}")
    assert max(levels) < MOST_MEGABYTES
    # Bounded caches fill during the first half.
    assert levels[-1] < 1.05 * max(levels[:5])
    assert_spend_equals_bill(gateway, 100_000)


async def test_the_queue_of_an_outage_is_bounded_in_shadow_mode_too(gateway, client):
    gateway.answer_with(tokens=5)
    gateway.stack.redis.kill()

    async def agent():
        while True:
            async with client.post(CHAT_PATH, json=question(max_tokens=100)) as reply:
                if reply.status != 200:
                    return reply.status, reply.headers["x-tokenbrake-reason"]
                await reply.read()

    refusals = await asyncio.gather(*(agent() for _ in range(20)))
    peak, queued = megabytes(gateway), replace(gateway.provider.bill)
    gateway.use_policy({"mode": "shadow"})
    await ask(client, 40, stream=False)
    gateway.provider.bill = queued
    gateway.stack.redis.start()
    eventually(lambda: metric(gateway, "store_up"), seconds=60)

    print(f"{queued.calls} settlements queued in {peak:.0f} MB")
    assert set(refusals) == {(503, "store_unavailable")}
    assert queued.calls == pytest.approx(50_000, abs=20)
    assert peak < 2 * MOST_MEGABYTES
    assert_spend_equals_bill(gateway, queued.calls)
