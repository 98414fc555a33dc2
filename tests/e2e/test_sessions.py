"""Sessions found with no help from the client, and what clients send by themselves."""

import json
from itertools import islice

import openai
import pytest

from tests.support.agents import AGENTS, AnthropicAgent, ChainedAgent, ChatAgent, keep_working
from tests.support.gateway import new_id, question, total
from tokenbrake.local.provider import Answer, ToolUse, prose


def session_of(reply):
    return reply.headers["x-tokenbrake-session"]


@pytest.mark.parametrize("kind", [*AGENTS, ChainedAgent])
def test_conversations_that_open_alike_are_each_one_session(gateway, kind):
    gateway.provider.script = keep_working
    task = prose(20)
    first, second = kind(gateway, task=task), kind(gateway, task=task)
    pairs = {(session_of(first.turn()), session_of(second.turn())) for _ in range(4)}
    ((one, other),) = pairs
    assert one != other
    assert total(gateway.ledger(one, 4)) + total(gateway.ledger(other, 4)) == gateway.provider.bill.total


def test_conversations_that_are_answered_alike_are_still_two_sessions(gateway):
    gateway.answer_with(text="Hello! How can I help?")
    task = prose(20)
    first, second = ChatAgent(gateway, task=task), ChatAgent(gateway, task=task)
    opened = {session_of(first.turn()), session_of(second.turn())}
    later = [{session_of(agent.turn()) for _ in range(3)} for agent in (first, second)]
    assert [len(sessions) for sessions in later] == [1, 1]
    assert later[0] | later[1] == opened


@pytest.mark.parametrize("uses_tools", [True, False])
def test_a_client_that_drops_old_turns_stays_in_its_session(gateway, uses_tools):
    gateway.provider.script = keep_working
    agent, sessions = ChatAgent(gateway, tool_choice="auto" if uses_tools else "none"), set()
    for _ in range(8):
        sessions.add(session_of(agent.turn()))
        agent.history = agent.history[-4:]
    assert len(sessions) == 1


def test_one_opening_sent_for_ever_shares_one_budget(gateway):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 1000}]})
    gateway.answer_with(tokens=200)
    opening = question(max_tokens=200)
    replies = [gateway.post(opening) for _ in range(8)]
    assert gateway.provider.bill.total <= 1000
    assert b"identical opening requests" in replies[-1].body
    assert gateway.post(opening, headers={"authorization": "Bearer another-key"}).status == 200
    assert gateway.post(question()).status == 200


@pytest.mark.parametrize(
    "sent",
    [
        {"x-claude-code-session-id": "{}"},
        {"session-id": "{}", "thread-id": "another"},
        {"conversation_id": "{}"},
        {"x-session-affinity": "{}"},
        {"baggage": "a=b, session.id={};ttl=1"},
        {"x-session-id": "{}", "session-id": "second", "baggage": "session.id=third"},
    ],
)
def test_a_known_clients_header_names_the_session(gateway, sent):
    session = new_id()
    assert session_of(gateway.post(question(), headers={k: v.format(session) for k, v in sent.items()})) == session


@pytest.mark.parametrize("spell", [lambda name: json.dumps({"session_id": name}), "user_1_account__session_{}".format])
def test_claude_codes_metadata_names_the_session(gateway, spell):
    session = new_id()
    assert session_of(AnthropicAgent(gateway, metadata={"user_id": spell(session)}).turn()) == session


def test_a_configured_source_comes_first(gateway):
    gateway.use_policy({"identity": {"session": {"body": "metadata.run"}}})
    session = new_id()
    assert session_of(gateway.post(question(metadata={"run": session}), "from-the-header")) == session


def test_a_subagents_own_session_counts_as_its_parents(gateway):
    parent, child = new_id(), new_id()
    gateway.post(question(), parent)
    assert session_of(gateway.post(question(), child, headers={"x-parent-session-id": parent})) == parent
    assert session_of(gateway.post(question(), new_id(), headers={"x-parent-session-id": child})) == parent


def test_later_estimates_rest_on_the_providers_report(gateway):
    """This provider counts five times what we do, so only its report can keep the second call under the cap."""
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 1900}]})
    gateway.answer_with(input_tokens=1000)
    agent = ChatAgent(gateway, task=prose(170))
    assert [agent.turn().status for _ in range(2)] == [200, 429]


def test_a_conversation_goes_on_from_an_interrupted_reply(gateway):
    gateway.answer_with(tokens=200, gap=0.01)
    messages, sessions = question()["messages"], set()
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="key") as client:
        for turn in range(1, 4):
            with client.chat.completions.create(model="gpt-4o", messages=messages, stream=True) as stream:
                sessions.add(session_of(stream.response))
                partial = "".join(chunk.choices[0].delta.content for chunk in islice(stream, 5))
            assert len(sessions) == 1
            gateway.ledger(*sessions, turn)
            messages += [{"role": "assistant", "content": partial}, {"role": "user", "content": prose(10)}]


def test_a_prefilled_reply_is_no_turn_of_its_own(gateway):
    gateway.answer_with(tokens=10)
    history, replies = question()["messages"], []
    for _ in range(12):
        replies.append(gateway.post({"model": "gpt-4o", "messages": [*history, {"role": "assistant", "content": "{"}]}))
        said = json.loads(replies[-1].body)["choices"][0]["message"]["content"]
        history += [{"role": "assistant", "content": "{" + said}, {"role": "user", "content": prose(10)}]
    assert len({(session_of(reply), reply.headers["x-tokenbrake-action"]) for reply in replies}) == 1


def test_a_tool_loop_keeps_its_session_when_its_token_rotates(gateway):
    gateway.provider.script = keep_working
    agent, sessions = ChatAgent(gateway), set()
    for _ in range(3):
        agent.headers = {"authorization": f"Bearer {new_id()}"}
        sessions.add(session_of(agent.turn()))
    assert len(sessions) == 1


def test_branches_from_one_prefix_are_no_loop(gateway):
    gateway.provider.script = keep_working
    trunk = ChatAgent(gateway, new_id())
    trunk.turn()
    same_call = Answer(text="I will look at the README before anything else.", tool_calls=[ToolUse("read", {"p": 1})])
    gateway.provider.script = lambda call: same_call if call.turns == 1 else keep_working(call)
    actions = set()
    for _ in range(8):
        branch = ChatAgent(gateway, trunk.session)
        branch.history = list(trunk.history)
        actions |= {branch.turn("The same README.").headers["x-tokenbrake-action"] for _ in range(2)}
    assert actions == {"allow"}


def test_samples_with_different_seeds_are_no_resends(gateway):
    session, body = new_id(), question()
    assert {gateway.post({**body, "seed": seed}, session).status for seed in range(25)} == {200}
