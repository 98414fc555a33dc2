import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.agents import ChatAgent
from tests.support.gateway import new_id, question, running_gateway, total
from tokenbrake.local.provider import Answer, ToolUse

TINY = {"scope": "session", "tokens": 60}


def test_shadow_mode_meters_and_records_but_touches_nothing(gateway):
    gateway.use_policy({"mode": "shadow", "budgets": [TINY]})
    gateway.answer_with(tokens=300)
    session, bodies = new_id(), [json.dumps(question()).encode() for _ in range(2)]
    replies = [gateway.post(body, session) for body in bodies]
    assert [call.raw for call in gateway.provider.calls] == bodies
    assert {reply.headers["x-tokenbrake-action"] for reply in replies} == {"allow"}
    shadowed = [reply.headers["x-tokenbrake-shadow"] for reply in replies]
    assert shadowed == ["clamp; reason=output_cap", "refuse; reason=budget_spent"]
    assert total(gateway.ledger(session, 2)) == gateway.provider.bill.total


def test_a_stream_is_neither_edited_nor_cut(gateway):
    gateway.use_policy({"mode": "shadow", "budgets": [TINY]})
    gateway.answer_with(tokens=400, ignore_cap=True)
    session, body = new_id(), json.dumps(question(stream=True, max_tokens=10)).encode()
    assert gateway.post(body, session).body.endswith(b"data: [DONE]\n\n")
    assert gateway.provider.calls[0].raw == body
    assert gateway.ledger(session)["usage"]["output"] == 400


def test_a_loop_is_recorded_and_left_to_run(gateway):
    gateway.use_policy({"mode": "shadow"})
    gateway.provider.script = lambda _: Answer(tool_calls=[ToolUse("read", {"page": 1})])
    agent = ChatAgent(gateway, new_id())
    replies = [agent.turn("Error: no such page") for _ in range(12)]
    assert all(call.tools_on and b"tokenbrake" not in call.raw for call in gateway.provider.calls)
    assert replies[-1].status == 200
    assert replies[-1].headers["x-tokenbrake-shadow"].startswith("refuse; reason=loop")


def test_one_rule_can_be_in_shadow_while_another_enforces(gateway):
    gateway.use_policy({"budgets": [{**TINY, "mode": "shadow"}, {"scope": "session", "tokens": 600}]})
    gateway.answer_with(tokens=300)
    session = new_id()
    replies = [gateway.post(question(max_tokens=300), session) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert replies[1].headers["x-tokenbrake-shadow"] == "refuse; reason=budget_spent"


def test_a_rate_and_the_ladder_can_be_in_shadow(gateway):
    degrade = {"mode": "shadow", "models": {"gpt-4o": "gpt-4o-mini"}}
    gateway.use_policy({"rates": [{"scope": "session", "tokens": 50, "per": "hour"}], "degrade": degrade})
    session = new_id()
    replies = [gateway.post(question(100), session) for _ in range(2)]
    assert replies[1].headers["x-tokenbrake-shadow"] == "degrade; reason=rate"
    assert gateway.provider.calls[1].model == "gpt-4o"


def test_bad_input_is_left_to_the_provider(gateway):
    gateway.use_policy({"mode": "shadow"})
    assert b"tokenbrake" not in gateway.post(b"{not json").body
    assert len(gateway.provider.rejections) == 1


def test_shadow_mode_never_refuses_even_overloaded_and_without_redis():
    policy = {"mode": "shadow", "outage": {"allowance_usd": 0}}
    with running_gateway(policy, serve_options=["--max-calls", "1"]) as gateway:
        gateway.stack.redis.kill()
        gateway.answer_with(latency=0.3)
        with ThreadPoolExecutor(4) as pool:
            assert {reply.status for reply in pool.map(gateway.post, [question() for _ in range(8)])} == {200}
