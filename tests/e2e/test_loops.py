"""Loop detection through real Envoy, with agents that react to what they are sent."""

import json
from http.client import IncompleteRead

import openai
import pytest

from tests.support.gateway import new_id, question
from tests.support.upstream import call
from tokenbrake.local.provider import Answer, ToolUse, prose

FAILURE = "Error: the disk is full"
SCHEMA = {"type": "object", "properties": {}}
TOOL = {"name": "fetch", "description": "Fetches a record."}
LADDER = ["allow"] * 3 + ["nudge"] * 2 + ["wrap-up", "refuse"]


class ChatAgent:
    """Answers every tool call with `result()`."""

    path = "/v1/chat/completions"

    def __init__(self, gateway, named=True, result=lambda: FAILURE):
        self.gateway, self.session, self.result = gateway, new_id() if named else None, result
        self.history = []
        self.hear(prose(20))

    def hear(self, text):
        self.history.append({"role": "user", "content": text})

    def turn(self):
        self.reply = self.gateway.post(self.request(), self.session, self.path)
        if self.reply.status == 200:
            self.take(json.loads(self.reply.body))
        return self.reply.headers["x-tokenbrake-action"]

    def turns(self, count):
        return [self.turn() for _ in range(count)]

    def request(self):
        tools = [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}]
        return {"model": "gpt-4o", "messages": self.history, "tools": tools}

    def take(self, body):
        message = body["choices"][0]["message"]
        self.history.append(message)
        for each in message.get("tool_calls") or []:
            self.history.append({"role": "tool", "tool_call_id": each["id"], "content": self.result()})


class TrimmingAgent(ChatAgent):
    def request(self):
        return {**super().request(), "messages": self.history[:1] + self.history[1:][-4:]}


class ThinkingAgent(ChatAgent):
    path = "/v1/messages"

    def request(self):
        settings = {"model": "claude-sonnet-4-5", "max_tokens": 4096}
        thinking = {"type": "enabled", "budget_tokens": 1024}
        return {**settings, "thinking": thinking, "messages": self.history, "tools": [{**TOOL, "input_schema": SCHEMA}]}

    def take(self, body):
        self.history.append({"role": "assistant", "content": body["content"]})
        if ids := [block["id"] for block in body["content"] if block["type"] == "tool_use"]:
            self.hear([{"type": "tool_result", "tool_use_id": each, "content": self.result()} for each in ids])


class ChainedAgent(ChatAgent):
    path = "/v1/responses"
    previous = None

    def request(self):
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        return {"model": "gpt-4o", "input": self.history, "tools": tools, "previous_response_id": self.previous}

    def take(self, body):
        ids = [item["call_id"] for item in body["output"] if item["type"] == "function_call"]
        self.previous = body["id"]
        self.history = [{"type": "function_call_output", "call_id": each, "output": self.result()} for each in ids]


AGENTS = [ChatAgent, ThinkingAgent, ChainedAgent]


def stubborn(_):
    """Calls its tool even when told not to, as some servers let a model do."""
    return Answer(tool_calls=[ToolUse("fetch", {"id": 7})], thinking=5)


def obedient(seen):
    return stubborn(seen) if seen.tools_on else Answer("I could not fetch it: the disk is full.", thinking=5)


def busy(seen):
    return Answer(tool_calls=[ToolUse("fetch", {"id": seen.turns})], thinking=5)


def reason(reply):
    return reply.headers.get("x-tokenbrake-reason")


def resume(gateway, session):
    url = f"{gateway.stack.admin_url}/api/sessions/{session}/resume"
    assert call(url, b"{}", gateway.stack.admin_headers).status == 200


@pytest.mark.parametrize("named", [True, False], ids=["named session", "no headers"])
@pytest.mark.parametrize("kind", [*AGENTS, TrimmingAgent])
def test_a_loop_is_nudged_then_wrapped_up_then_refused(gateway, kind, named):
    gateway.provider.script = stubborn
    agent = kind(gateway, named)
    assert agent.turns(7) == LADDER
    seen = gateway.provider.calls
    assert [each.tools_on for each in seen] == [True] * 5 + [False]
    assert ["the tool 'fetch' keeps failing" in each.last_text for each in seen] == [False] * 3 + [True] * 3
    assert "[tokenbrake]" not in json.dumps(agent.history)
    assert (agent.reply.status, agent.reply.headers["x-should-retry"]) == (429, "false")
    assert "the tool 'fetch' keeps failing" in json.loads(agent.reply.body)["error"]["message"]


@pytest.mark.parametrize("kind", AGENTS)
def test_a_human_message_lifts_a_refusal_and_a_blind_retry_does_not(gateway, kind):
    gateway.provider.script = stubborn
    agent = kind(gateway)
    assert agent.turns(10) == LADDER + ["refuse"] * 3
    agent.hear("I have freed some space. Try again.")
    assert agent.turns(7) == LADDER
    assert gateway.provider.rejections == []


def test_a_human_message_that_the_client_merges_into_the_last_one_lifts_a_refusal(gateway):
    gateway.provider.script = stubborn
    agent = ThinkingAgent(gateway)
    assert agent.turns(7) == LADDER
    agent.history[-1]["content"].append({"type": "text", "text": "I have freed some space. Try again."})
    assert agent.turn() == "allow"


def test_an_operator_lifts_a_refusal(gateway):
    gateway.provider.script = stubborn
    agent = ChatAgent(gateway)
    assert agent.turns(7) == LADDER
    resume(gateway, agent.session)
    assert agent.turns(7) == LADDER


@pytest.mark.parametrize("kind", AGENTS)
def test_a_wrap_up_gives_the_user_an_answer_and_the_conversation_goes_on(gateway, kind):
    gateway.provider.script = obedient
    agent = kind(gateway)
    assert agent.turns(6) == LADDER[:-1]
    assert b"I could not fetch it" in agent.reply.body
    agent.hear("Then look somewhere else.")
    assert agent.turns(2) == ["allow"] * 2
    assert (agent.reply.status, gateway.provider.rejections) == (200, [])


def test_turns_after_a_nudge_keep_their_signed_thinking_valid(gateway):
    gateway.provider.script = stubborn
    agent = ThinkingAgent(gateway)
    assert agent.turns(3) == ["allow"] * 3
    gateway.provider.script, agent.result = busy, lambda: prose(8)
    assert agent.turns(5) == ["nudge"] + ["allow"] * 4
    assert (agent.reply.status, gateway.provider.rejections) == (200, [])
    last = gateway.provider.calls[-1].raw
    assert (last.count(b'"signature"'), last.count(b"[tokenbrake]")) == (7, 1)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_long_healthy_run_is_left_alone(gateway, kind):
    gateway.provider.script = stubborn
    percent = iter(range(100))
    agent = kind(gateway, result=lambda: f"exporting: {next(percent)}%")
    assert agent.turns(30) == ["allow"] * 30


@pytest.mark.parametrize("named", [True, False], ids=["named session", "no headers"])
def test_the_same_request_is_not_answered_for_ever(gateway, named):
    gateway.use_policy({"loops": {"max_resends": 5}})
    gateway.provider.script = lambda _: Answer(tokens=10)
    body, session = question(), new_id() if named else None
    if not named:
        # With no session, equal openings may be many people; one that is under way is one conversation.
        answer = json.loads(gateway.post(body).body)["choices"][0]["message"]
        body["messages"] += [answer, {"role": "user", "content": "Go on."}]
    replies = [gateway.post(body, session) for _ in range(7)]
    assert [reason(each) for each in replies] == [None] * 5 + ["loop_resend"] * 2


def test_an_sdks_retries_after_errors_are_no_loop(gateway):
    gateway.use_policy({"loops": {"max_resends": 2, "same_call": {"times": 2}}})
    gateway.provider.script = busy
    agent = ChatAgent(gateway, result=lambda: prose(8))
    agent.turns(2)
    gateway.answer_with(status=500)
    assert agent.turns(12) == ["allow"] * 12
    gateway.provider.script = busy
    assert (agent.turns(2), agent.reply.status) == (["allow"] * 2, 200)


def test_the_sdk_does_not_retry_a_refusal(gateway):
    gateway.provider.script = stubborn
    agent = ChatAgent(gateway)
    agent.turns(6)
    with (
        openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="test-key") as client,
        pytest.raises(openai.RateLimitError, match="keeps failing") as refused,
    ):
        client.chat.completions.create(**agent.request(), extra_headers={"x-session-id": agent.session})
    assert refused.value.request.headers["x-stainless-retry-count"] == "0"


def streamed(gateway):
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="test-key") as client:
        chunks = client.chat.completions.create(**question(), stream=True)
        return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_a_stream_that_repeats_itself_is_cut(gateway):
    gateway.answer_with(text="Unfortunately everything requires reconsideration. " * 1000, gap=0.0005)
    with pytest.raises(openai.APIError, match="repeat"):
        streamed(gateway)
    assert gateway.provider.bill.output < 3000


def test_a_long_table_is_not(gateway):
    table = "".join(f"| {n} | Unfortunately unavailable |\n" for n in range(400))
    gateway.answer_with(text=table)
    assert streamed(gateway) == table


def delegate(gateway, session, *edges):
    """The reason given for each call, where "ab" is a call by b on behalf of a."""
    headers = [{"x-parent-agent-id": parent, "x-agent-id": agent} for parent, agent in edges]
    return [reason(gateway.post(question(), session, headers=each)) for each in headers]


@pytest.mark.parametrize("ring", [["ab", "ba"], ["ab", "bc", "ca"]])
def test_agents_that_delegate_in_a_circle_are_stopped_on_the_third_round(gateway, ring):
    session = new_id()
    assert delegate(gateway, session, *ring * 3) == [None] * (3 * len(ring) - 1) + ["agent_cycle"]
    assert delegate(gateway, session, ring[-1]) == ["agent_cycle"]
    resume(gateway, session)
    assert delegate(gateway, session, ring[-1]) == [None]


@pytest.mark.parametrize("edges", [["sa", "sb", "ac"] * 6, ["ab"] * 5 + ["ba"] * 5], ids=["supervisor", "hand-back"])
def test_other_delegation_goes_on(gateway, edges):
    assert delegate(gateway, new_id(), *edges) == [None] * len(edges)


@pytest.mark.parametrize("kind", AGENTS)
def test_a_deterministic_tools_description_says_so(gateway, kind):
    gateway.use_policy({"loops": {"tools": {"fetch": "deterministic"}, "describe_deterministic": True}})
    gateway.provider.script = busy
    assert kind(gateway).turns(3) == ["allow"] * 3
    said = [b"Fetches a record. Calling this tool again" in each.raw for each in gateway.provider.calls]
    assert said == [True] * 3


@pytest.fixture
def strict(gateway):
    gateway.use_policy({"preset": "strict", "rates": [], "budgets": []})
    return gateway


def test_strict_ends_a_task_at_twenty_turns(strict):
    strict.provider.script = busy
    agent = ChatAgent(strict, result=lambda: prose(8))
    assert agent.turns(21) == ["allow"] * 19 + ["wrap-up", "refuse"]
    assert reason(agent.reply) == "max_turns"


def test_strict_refuses_the_same_call_three_times_in_five(strict):
    strict.provider.script = stubborn
    agent = ChatAgent(strict, result=lambda: prose(8))
    assert agent.turns(4) == ["allow", "allow", "nudge", "refuse"]
    assert reason(agent.reply) == "same_call"


def test_strict_refuses_on_two_signs(strict):
    strict.provider.script = busy
    agent = ChatAgent(strict, result=lambda: "ok")
    assert agent.turns(17) == ["allow"] * 16 + ["refuse"]
    assert reason(agent.reply) == "any_two"


def test_strict_stops_a_cycle_on_its_first_round(strict):
    assert delegate(strict, new_id(), "ab", "ba") == [None, "agent_cycle"]


def test_the_retry_of_a_silent_stream_that_timed_out_is_told_why(gateway):
    gateway.use_policy({"loops": {"call_timeout": "300ms"}})
    gateway.answer_with(tokens=20, stall_after=3)
    body = question(stream=True)
    with pytest.raises(IncompleteRead):
        gateway.post(body)
    gateway.answer_with()
    retry = gateway.post(body)
    assert (retry.status, reason(retry), retry.headers["x-should-retry"]) == (429, "call_timeout", "false")
    assert gateway.post(body).status == 200


def test_a_call_and_a_task_have_time_limits(gateway):
    gateway.use_policy({"loops": {"call_timeout": "1s", "task_timeout": "1s"}})
    gateway.provider.script = busy
    agent = ChatAgent(gateway)
    agent.turn()
    gateway.answer_with(stall_after=0)
    assert [(agent.turn(), reason(agent.reply)) for _ in range(2)] == [
        ("refuse", "call_timeout"),
        ("refuse", "task_timeout"),
    ]
