"""Redis is down, hung, full or forgetful."""

import itertools
import json
import signal
from contextlib import contextmanager

import pytest

from tests.faults.traffic import (
    STREAM_END,
    USD_PER_INPUT,
    USD_PER_OUTPUT,
    Traffic,
    assert_books_equal_bill,
    await_store,
    events,
    metric,
    open_stream,
)
from tests.support.gateway import new_id, question, running_gateway
from tests.support.redis import Relay, Standalone
from tests.support.stack import eventually
from tokenbrake.local.provider import Answer, ToolUse, prose
from tokenbrake.store.names import tenant_prefix


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    with Standalone(tmp_path_factory.mktemp("store")) as store, Relay(store.nodes[0]) as relay:
        yield relay


@pytest.fixture(scope="module")
def redis(relay):
    return relay.node


@pytest.fixture(scope="module")
def module_gateway(relay):
    with running_gateway(redis_url=relay.url) as gateway:
        yield gateway


@contextmanager
def killed(redis):
    redis.kill()
    try:
        yield
    finally:
        redis.start()


@contextmanager
def hung(redis):
    redis.pause()
    try:
        yield
    finally:
        redis.resume()


@contextmanager
def full(redis):
    redis.run("CONFIG", "SET", "maxmemory", 1)
    try:
        yield
    finally:
        redis.run("CONFIG", "SET", "maxmemory", 0)


def assert_retryable(reply):
    assert (reply.status, reply.headers["x-tokenbrake-reason"]) == (503, "store_unavailable")
    assert int(reply.headers["retry-after"]) <= 60
    assert reply.headers.get("x-should-retry") != "false"


@pytest.mark.parametrize(
    ("fault", "cause"), [(killed, "Connection"), (hung, "did not answer"), (full, "out of memory")]
)
def test_calls_go_on_and_are_charged_once(gateway, redis, fault, cause):
    logged = len(events(gateway, "store is away"))

    with Traffic(gateway) as traffic:
        with fault(redis):
            eventually(lambda: metric(gateway, "outage_spend_usd") and not metric(gateway, "store_up"))
            traffic.go_on()
        await_store(gateway)
        traffic.go_on()

    assert any(cause in line["cause"] for line in events(gateway, "store is away")[logged:])
    traffic.assert_whole_and_billed()


def test_a_full_redis_still_takes_the_settlement_of_an_open_stream(gateway, redis):
    gateway.answer_with(tokens=30, gap=0.01)
    with open_stream(gateway, session := new_id()) as stream, full(redis):
        assert stream.read().endswith(STREAM_END)
        assert_books_equal_bill(gateway, session)


def test_the_allowance_ends_in_a_retryable_503_and_counts_against_the_budget_afterwards(gateway, redis):
    gateway.use_policy({"outage": {"allowance_usd": 0.02}, "budgets": [{"scope": "session", "usd": 0.01}]})
    gateway.answer_with(tokens=100)
    session = new_id()

    with killed(redis):
        replies = [gateway.post(question(max_tokens=100), session) for _ in range(25)]
    await_store(gateway)

    bill = gateway.provider.bill
    assert 0.018 < bill.input * USD_PER_INPUT + bill.output * USD_PER_OUTPUT <= 0.02
    assert_retryable(replies[-1])
    assert gateway.post(question(), session).headers["x-tokenbrake-reason"] == "budget_spent"
    assert_books_equal_bill(gateway, session)


def test_with_no_allowance_calls_are_refused_at_once(gateway, redis):
    gateway.use_policy({"outage": {"allowance_usd": 0}})
    session = new_id()
    with killed(redis):
        assert_retryable(gateway.post(question(), session))
    await_store(gateway)

    assert gateway.post(question(), session).status == 200
    assert gateway.provider.bill.calls == 1
    assert_books_equal_bill(gateway, session)


def test_shadow_mode_refuses_nothing_in_an_outage(gateway, redis):
    gateway.use_policy({"mode": "shadow", "outage": {"allowance_usd": 0}})
    with killed(redis):
        session = new_id()
        assert gateway.post(question(), session).status == 200
    assert_books_equal_bill(gateway, session)


def test_an_outage_does_not_free_a_session_that_has_spent_its_budget(gateway, redis):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 200}]})
    gateway.answer_with(tokens=500)
    session = new_id()
    assert [gateway.post(question(), session).status for _ in range(2)] == [200, 429]

    with killed(redis):
        assert gateway.post(question(), session).headers["x-tokenbrake-reason"] == "budget_spent"

    assert_books_equal_bill(gateway, session)


@pytest.mark.parametrize("is_named", [True, False], ids=["named session", "inferred session"])
def test_a_loop_that_runs_into_an_outage_is_stopped(gateway, redis, is_named):
    gateway.provider.script = lambda _: Answer(tool_calls=[ToolUse("search", {"query": "refund"})])
    named, body = new_id() if is_named else None, question(max_tokens=100)
    body["tools"] = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]

    def turn():
        reply = gateway.post(body, named)
        if reply.status == 200:
            body["messages"].append(message := json.loads(reply.body)["choices"][0]["message"])
            calls = message.get("tool_calls") or []
            results = [{"role": "tool", "tool_call_id": call["id"], "content": "nothing found"} for call in calls]
            body["messages"] += results or [{"role": "user", "content": "Go on."}]
        return reply

    session = turn().headers["x-tokenbrake-session"]
    with killed(redis):
        refusal = next(reply for reply in (turn() for _ in range(30)) if reply.status != 200)

    assert (refusal.status, refusal.headers["x-should-retry"]) == (429, "false")
    assert_books_equal_bill(gateway, session)


def test_lost_replies_and_flushed_scripts_charge_nothing_twice(gateway, redis, relay):
    with Traffic(gateway) as traffic:
        for mark in (b"offers", b"usage"):
            count, lost = itertools.count(), relay.lost
            relay.loses = lambda request, mark=mark, count=count: mark in request and next(count) < 2
            eventually(lambda lost=lost: relay.lost == lost + 2)
            await_store(gateway)
            redis.run("SCRIPT", "FLUSH")
            traffic.go_on()

    traffic.assert_whole_and_billed()


def test_a_refusal_after_a_lost_reply_leaves_no_hold(gateway, relay):
    gateway.use_policy({"outage": {"allowance_usd": 0}})
    session, count = new_id(), itertools.count()
    assert gateway.post(question(), session).status == 200

    relay.loses = lambda request: b"offers" in request and next(count) == 0
    assert_retryable(gateway.post(question(), session))

    assert_books_equal_bill(gateway, session)


def test_a_damaged_record_refuses_its_own_session_and_no_other(gateway, redis):
    redis.client.set(f"{tenant_prefix('')}session:damaged", prose(3), ex=60)

    refusal = gateway.post(question(), "damaged")

    assert (refusal.status, refusal.headers["x-tokenbrake-reason"]) == (503, "store_damaged")
    session = new_id()
    assert gateway.post(question(), session).status == 200
    assert_books_equal_bill(gateway, session)


def test_a_sidecar_told_to_stop_waits_for_redis_to_take_its_queue(gateway, redis):
    sidecar = gateway.stack.sidecars[0]
    with killed(redis):
        session = new_id()
        assert gateway.post(question(), session).status == 200
        sidecar.process.signal(signal.SIGTERM)
        assert sidecar.process.wait(2.5) is None

    assert sidecar.process.wait(20) == 0
    sidecar.start()
    await_store(gateway)
    assert_books_equal_bill(gateway, session)
