"""Calls that keep coming while something breaks, and the comparison that every fault test ends with."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.gateway import CHAT_PATH, new_id, question
from tests.support.stack import eventually

USD_PER_INPUT, USD_PER_OUTPUT = 2.5e-6, 10e-6
STREAM_END = b"data: [DONE]\n\n"


def is_whole(reply):
    return reply.status == 200 and (reply.body.endswith(STREAM_END) or "usage" in json.loads(reply.body))


def metric(gateway, name):
    families = text_string_to_metric_families(gateway.metrics())
    return sum(each.value for family in families for each in family.samples if each.name == f"tokenbrake_{name}")


def await_store(gateway):
    eventually(lambda: all(each.ready() for each in gateway.stack.sidecars) and not metric(gateway, "outage_spend_usd"))


def assert_books_equal_bill(gateway, session, unbilled_calls=0, seconds=20):
    """The provider's bill must be of this session alone."""
    eventually(lambda: not gateway.provider.in_flight)
    bill = gateway.provider.bill
    assert bill.calls + unbilled_calls
    expected = {"calls": bill.calls + unbilled_calls, "held_tokens": 0, "input": bill.input, "output": bill.output}
    expected["usd"] = pytest.approx(bill.input * USD_PER_INPUT + bill.output * USD_PER_OUTPUT)

    def books():
        record = gateway.record(session)
        return {name: {**record, **record.get("usage", {})}.get(name) for name in expected}

    deadline = time.monotonic() + seconds
    # With an empty queue, no second charge can still be on its way.
    while (books() != expected or metric(gateway, "settlement_backlog")) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert books() == expected


class Traffic:
    """Agents of one session that call in turn, streamed and not, until the block ends."""

    def __init__(self, gateway, agents=4):
        self.gateway, self.session, self.replies = gateway, new_id(), []
        self._agents, self._done = agents, threading.Event()

    def __enter__(self):
        self.gateway.answer_with(tokens=10, latency=0.02, gap=0.002)
        self._pool = ThreadPoolExecutor(self._agents)
        self._running = [self._pool.submit(self._agent, index % 2 == 0) for index in range(self._agents)]
        return self.go_on()

    def __exit__(self, *_):
        self._done.set()
        self._pool.shutdown()
        for agent in self._running:
            agent.result()

    def go_on(self, calls=20):
        wanted = len(self.replies) + calls
        eventually(lambda: len(self.replies) >= wanted or any(agent.done() for agent in self._running))
        return self

    def assert_whole_and_billed(self):
        assert [(reply.status, reply.body) for reply in self.replies if not is_whole(reply)] == []
        assert self.gateway.provider.bill.calls == len(self.replies)
        assert_books_equal_bill(self.gateway, self.session)

    def _agent(self, stream):
        while not self._done.is_set():
            self.replies.append(self.gateway.post(question(max_tokens=50, stream=stream), self.session))


@contextmanager
def open_stream(gateway, session, **fields):
    """A streamed reply whose headers have come. Leaving the block hangs up."""
    with closing(HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)) as connection:
        headers = {"content-type": "application/json", "x-session-id": session}
        connection.request("POST", CHAT_PATH, json.dumps(question(stream=True, **fields)), headers)
        with connection.getresponse() as reply:
            assert reply.status == 200
            yield reply


def events(gateway, name):
    return [line for line in gateway.stack.log() if line["event"] == name]
