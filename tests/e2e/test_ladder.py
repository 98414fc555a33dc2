import json
import time
from functools import partial
from itertools import groupby

import pytest

from tests.support.agents import AGENTS, ChatAgent, keep_working
from tests.support.gateway import new_id, question, total
from tokenbrake.local.provider import Answer, ToolUse, prose

EVERY_STEP = "model, context, tools"


def steps_of(reply):
    return (
        reply.headers.get("x-tokenbrake-degrade", "") if reply.status == 200 else reply.headers["x-tokenbrake-reason"]
    )


def walk(agent, until):
    """The replies up to the first with these steps."""
    replies, deadline = [agent.turn()], time.monotonic() + 30
    while steps_of(replies[-1]) != until:
        assert time.monotonic() < deadline, [steps_of(reply) for reply in replies]
        time.sleep(0.05)
        replies.append(agent.turn())
    return replies


def stages(replies):
    return [steps for steps, _ in groupby(map(steps_of, replies))]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_session_walks_down_every_step_and_back_up(gateway, kind):
    degrade = {"models": {kind.model: kind.cheaper}, "keep_turns": 2, "step_every": "1ms", "recover_after": "300ms"}
    pressed = {"budgets": [{"scope": "session", "tokens": 10**7}], "degrade": {**degrade, "at_budget_share": 1e-6}}
    gateway.provider.script = partial(keep_working, thinking=5)
    agent = kind(gateway, new_id())
    assert stages([agent.turn() for _ in range(6)]) == [""]

    gateway.use_policy(pressed)
    down = walk(agent, EVERY_STEP)
    assert stages(down) == ["model", "model, context", EVERY_STEP]
    cheaper, shorter, toolless = gateway.provider.calls[-3:]
    assert {call.model for call in (cheaper, shorter, toolless)} == {kind.cheaper}
    assert down[0].headers["x-tokenbrake-model"] == cheaper.headers["x-tokenbrake-model"] == kind.cheaper
    assert (cheaper.turns, shorter.turns) == (6, 2)
    assert b"Tools already called: read" in shorter.raw
    assert (shorter.tools_on, toolless.tools_on) == (True, False)

    gateway.use_policy({**pressed, "degrade": {**degrade, "at_budget_share": 1}})
    up = walk(agent, "")
    # A slow machine may sleep through a step, but never takes one twice.
    order = [EVERY_STEP, "model, context", "model", ""]
    assert stages(up) == [steps for steps in order if steps in stages(up)]
    assert agent.turn().headers["x-tokenbrake-action"] == "allow"
    assert (gateway.provider.calls[-1].model, gateway.provider.calls[-1].tools_on) == (kind.model, True)
    assert gateway.provider.rejections == []
    assert total(gateway.ledger(agent.session, gateway.provider.bill.calls)) == gateway.provider.bill.total


def test_a_rate_takes_a_step_a_window_and_ends_in_a_passing_refusal(gateway):
    gateway.provider.script = keep_working
    agent = ChatAgent(gateway, new_id())
    for _ in range(4):
        agent.turn()
    degrade = {"models": {"gpt-4o": "gpt-4o-mini"}, "keep_turns": 2}
    gateway.use_policy({"rates": [{"scope": "session", "tokens": 100, "per": "second"}], "degrade": degrade})
    replies = walk(agent, "rate_limited")
    assert stages(replies) == ["", "model", "model, context", EVERY_STEP, "rate_limited"]
    assert replies[1].headers["x-tokenbrake-action"] == "degrade"
    assert 1 <= int(replies[-1].headers["retry-after"]) <= 60
    assert "x-should-retry" not in replies[-1].headers


def pressed_policy(**degrade):
    return {"budgets": [{"scope": "session", "usd": 5}], "degrade": {"at_budget_share": 1e-9, **degrade}}


def test_a_degraded_call_is_billed_at_the_cheaper_price(gateway):
    gateway.use_policy(pressed_policy(models={"gpt-4o": "gpt-4o-mini"}))
    gateway.answer_with(input_tokens=100_000, tokens=1)
    session = new_id()
    gateway.post(question(max_tokens=10), session)
    assert gateway.post(question(max_tokens=10), session).headers["x-tokenbrake-degrade"] == "model"
    assert gateway.ledger(session, 2)["usd"] == pytest.approx(0.25 + 0.015, abs=1e-4)


def test_a_model_that_is_not_cheaper_is_skipped(gateway):
    gateway.use_policy(pressed_policy(models={"gpt-4o-mini": "gpt-4o"}))
    session = new_id()
    for _ in range(2):
        assert gateway.post(question(model="gpt-4o-mini"), session).headers["x-tokenbrake-action"] == "allow"
    assert gateway.provider.calls[-1].model == "gpt-4o-mini"


def test_parameters_are_dropped_renamed_and_clamped_for_the_target(gateway):
    target = {"model": "gpt-4o-mini", "drop": ["a.b"], "rename": {"old": "new"}, "clamp": {"temperature": 1}}
    gateway.use_policy(pressed_policy(models={"gpt-5": target}))
    session, extra = new_id(), {"a": {"b": 1, "c": 2}, "old": 3, "temperature": 2, "reasoning_effort": "high"}
    gateway.post(question(model="gpt-5", max_completion_tokens=50), session)
    reply = gateway.post(question(model="gpt-5", max_completion_tokens=100_000, **extra), session)
    assert reply.status == 200
    sent = gateway.provider.calls[-1].body
    del sent["messages"]
    wanted = {"model": "gpt-4o-mini", "max_completion_tokens": 16_384, "a": {"c": 2}, "new": 3, "temperature": 1}
    assert sent == wanted


def test_the_cut_point_stays_steady_so_that_prompt_caching_works(gateway):
    gateway.use_policy(pressed_policy(steps=["context"], keep_turns=3))
    gateway.provider.script = keep_working
    agent = ChatAgent(gateway, new_id())
    for _ in range(13):
        agent.turn()
    sent = [call.body["messages"] for call in gateway.provider.calls[4:]]
    assert [call.turns for call in gateway.provider.calls[4:]] == [3, 4, 5, 6, 3, 4, 5, 6, 3]
    assert all(sent[at + 1][: len(sent[at])] == sent[at] for at in (0, 1, 2, 4, 5, 6))


def test_loop_detection_still_sees_a_trimmed_history(gateway):
    gateway.use_policy(pressed_policy(steps=["context"], keep_turns=1))
    gateway.provider.script = lambda call: Answer(tool_calls=[ToolUse("read", {"page": 1})] * call.tools_on)
    agent = ChatAgent(gateway, new_id())
    assert "wrap-up" in [agent.turn("Error: no such page").headers["x-tokenbrake-action"] for _ in range(10)]


def test_a_signed_request_skips_every_step(gateway):
    rate = {"scope": "session", "tokens": 100, "per": "hour"}
    gateway.use_policy({"rates": [rate], "degrade": {"models": {"gpt-4o": "gpt-4o-mini"}}})
    session, signed = new_id(), {"authorization": "AWS4-HMAC-SHA256 Credential=AKID/x, SignedHeaders=host, Signature=0"}
    replies = [gateway.post(question(200, max_tokens=10), session, headers=signed) for _ in range(2)]
    assert [steps_of(reply) for reply in replies] == ["", "rate_limited"]


def test_a_fast_burn_starts_the_ladder(gateway):
    degrade = {"on_fast_burn": True, "models": {"gpt-4o": "gpt-4o-mini"}}
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 2000}], "degrade": degrade})
    session = new_id()
    replies = [gateway.post(question(550, max_tokens=10), session) for _ in range(3)]
    assert [reply.headers.get("x-tokenbrake-reason") for reply in replies] == [None, None, "fast_burn"]


def test_the_default_preset_never_degrades(gateway):
    gateway.answer_with(input_tokens=5_000_000)
    session, body = new_id(), json.dumps({**question(), "max_tokens": 10, "user": prose(1)}).encode()
    for _ in range(3):
        assert gateway.post(body, session).headers["x-tokenbrake-action"] == "allow"
        assert gateway.provider.calls[-1].raw == body
