"""The provider fails, a client is slow or gone, or there are too many calls."""

import json
import subprocess
from contextlib import ExitStack
from http.client import HTTPConnection, IncompleteRead

import psutil
import pytest

from tests.faults.traffic import STREAM_END, assert_books_equal_bill, metric, open_stream
from tests.support.gateway import CHAT_PATH, Gateway, new_id, question, running_gateway
from tests.support.stack import envoy_binary, eventually, running_stack
from tokenbrake.local.processes import LOOPBACK, claim_port
from tokenbrake.local.provider import Answer, Provider

MAX_CALLS = 8


@pytest.fixture(scope="module")
def module_gateway():
    with running_gateway(serve_options=["--max-calls", str(MAX_CALLS)]) as gateway:
        yield gateway


def assert_estimate_is_close(gateway, session):
    eventually(lambda: not (gateway.provider.in_flight or metric(gateway, "calls_in_flight")))
    record, bill = gateway.ledger(session, gateway.provider.bill.calls), gateway.provider.bill
    assert record["calls"] == bill.calls
    assert record["usage"]["input"] == pytest.approx(bill.input, rel=0.1)
    assert record["usage"]["output"] == pytest.approx(bill.output, abs=bill.calls)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [500, 529])
def test_a_providers_error_costs_nothing(gateway, status, stream):
    gateway.answer_with(status=status)
    session = new_id()
    assert gateway.post(question(stream=stream), session).status == status
    assert_books_equal_bill(gateway, session, unbilled_calls=1)


def test_a_dead_provider_costs_nothing():
    with running_stack(f"http://{LOOPBACK}:{claim_port()}") as stack:
        gateway, session = Gateway(stack, Provider()), new_id()
        assert gateway.post(question(), session).status == 503
        assert_books_equal_bill(gateway, session, unbilled_calls=1)


def test_a_provider_that_drops_the_connection_late_costs_nothing_where_envoy_tells_us(gateway):
    gateway.answer_with(reset_after=0, latency=0.3)
    session = new_id()

    assert gateway.post(question(), session).status == 503

    if b"/1.36." in subprocess.check_output([envoy_binary(), "--version"]):
        # This looks the same as a client that gave up, which pays for its input.
        usage = gateway.ledger(session)["usage"]
        assert (usage["input"], usage["output"]) == (pytest.approx(gateway.provider.calls[0].input_tokens, rel=0.1), 0)
    else:
        assert_books_equal_bill(gateway, session, unbilled_calls=1)


def test_a_stream_that_is_reset_is_charged_what_came(gateway):
    gateway.answer_with(tokens=200, reset_after=50, gap=0.002)
    with open_stream(gateway, session := new_id()) as stream, pytest.raises((IncompleteRead, ConnectionError)):
        stream.read()
    assert_estimate_is_close(gateway, session)


def test_a_stalled_stream_keeps_its_hold_until_the_client_gives_up(gateway):
    gateway.use_policy({"holds": {"lease": 1.5}})
    gateway.answer_with(tokens=200, stall_after=50)
    with open_stream(gateway, session := new_id()):
        assert gateway.stack.sidecar.wait(2) is None
        assert (gateway.record(session)["calls"], bool(gateway.record(session)["held_tokens"])) == (0, True)
    assert_estimate_is_close(gateway, session)


def test_a_client_that_gives_up_on_a_silent_provider_pays_for_the_input(gateway):
    gateway.answer_with(stall_after=0)
    client = HTTPConnection(gateway.url.removeprefix("http://"), timeout=0.5)
    client.request("POST", CHAT_PATH, json.dumps(question()), {"x-session-id": (session := new_id())})
    with pytest.raises(TimeoutError):
        client.getresponse()
    client.close()
    assert_estimate_is_close(gateway, session)


@pytest.mark.full
def test_a_client_that_does_not_read_costs_the_sidecar_no_memory(gateway):
    gateway.use_policy({"loops": {"stream_repetition": False}})
    gateway.answer_with(tokens=16_000)
    session, sidecar = new_id(), psutil.Process(gateway.stack.sidecar.pid)
    gateway.post(question(stream=True), session)
    before = sidecar.memory_info().rss

    with ExitStack() as stack:
        streams = [stack.enter_context(open_stream(gateway, session)) for _ in range(4)]
        eventually(lambda: not gateway.provider.in_flight)
        gateway.ledger(session, calls=5)
        grown = sidecar.memory_info().rss - before
        bodies = [stream.read() for stream in streams]

    assert all(body.endswith(STREAM_END) for body in bodies)
    assert grown < sum(map(len, bodies))
    assert_books_equal_bill(gateway, session)


def test_overload_is_shed_with_a_clear_503_and_open_calls_are_unharmed(gateway):
    gateway.provider.script = lambda call: Answer(tokens=50, gap=0.05 * call.stream)
    session = new_id()
    with ExitStack() as stack:
        streams = [stack.enter_context(open_stream(gateway, session)) for _ in range(MAX_CALLS)]
        shed = gateway.post(question(), session)
        assert all(stream.read().endswith(STREAM_END) for stream in streams)

    assert (shed.status, shed.headers["x-tokenbrake-reason"], shed.headers["retry-after"]) == (503, "overloaded", "1")
    assert "too many calls" in json.loads(shed.body)["error"]["message"]
    eventually(lambda: gateway.post(question(), session).status == 200)
    assert_books_equal_bill(gateway, session)
