import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from tests.support.gateway import new_id, question, running_gateway
from tests.support.stack import eventually


def as_one_user(gateway, **rate):
    gateway.use_policy({"rates": [{"scope": "user", **rate}]})
    user = {"x-user-id": new_id()}
    return lambda tokens=20, session=None, **fields: gateway.post(question(tokens, **fields), session, headers=user)


def test_a_request_rate_gives_a_passing_refusal(gateway):
    post = as_one_user(gateway, requests=3, per="hour")
    replies = [post() for _ in range(4)]
    assert [reply.status for reply in replies] == [200, 200, 200, 429]
    assert (replies[3].headers["x-tokenbrake-reason"], replies[3].headers["retry-after"]) == ("rate_limited", "60")
    assert b"user limit of 3 requests per hour" in replies[3].body


def test_a_request_larger_than_the_allowance_is_served_once_and_leaves_debt(gateway):
    post = as_one_user(gateway, tokens=100, per="hour")
    assert [post(500).status, post(1).status] == [200, 429]


def test_a_rate_is_corrected_at_settlement(gateway):
    post = as_one_user(gateway, tokens=1000, per="hour")
    gateway.answer_with(status=500)
    assert {post(600).status for _ in range(3)} == {500}
    gateway.answer_with(tokens=990)
    assert [post(1).status, post(20).status] == [200, 429]


def test_concurrent_calls_are_limited(gateway):
    post = as_one_user(gateway, concurrent_calls=2)
    gateway.answer_with(latency=1)
    with ThreadPoolExecutor() as pool:
        running = [pool.submit(post) for _ in range(2)]
        eventually(lambda: len(gateway.provider.calls) == 2)
        assert post().status == 429
    gateway.answer_with()
    assert [call.result().status for call in running] + [post().status] == [200] * 3


def test_new_sessions_are_no_way_round(gateway):
    post = as_one_user(gateway, concurrent_sessions=2)
    first, second, third = new_id(), new_id(), new_id()
    assert [post(session=name).status for name in (first, second, third, None, first)] == [200, 200, 429, 429, 200]


def test_two_replicas_hold_one_rate():
    with running_gateway({"rates": [{"scope": "user", "requests": 20, "per": "second"}]}, replicas=2) as gateway:
        deadline = time.time() + 4

        def hammer(_):
            while time.time() < deadline:
                gateway.post(question(max_tokens=5))

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(hammer, range(6)))
        served = eventually(lambda: arrivals(gateway))
        assert all('"status":200' in sidecar.process.output() for sidecar in gateway.stack.sidecars)
    # A full bucket, and then the rate for as long as the run lasted.
    assert len(served) == pytest.approx(20 + 20 * (max(served) - min(served)), rel=0.05)


def arrivals(gateway):
    lines = [line for line in gateway.stack.log() if line["event"] == "call" and line["status"] == 200]
    is_complete = len(lines) == gateway.provider.bill.calls
    return is_complete and [datetime.fromisoformat(line["time"]).timestamp() for line in lines]
