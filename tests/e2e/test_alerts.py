"""Alerts from two replicas behind real Envoy, on one Redis, to a local receiver."""

import json
import math
import re
import time
from urllib.parse import unquote

import pytest
from redis import Redis

from tests.support.gateway import new_id, question, running_gateway
from tests.support.stack import eventually
from tests.support.telemetry import running_inbox, total_of
from tests.support.upstream import call
from tokenbrake.config.alerts import SEVERITIES
from tokenbrake.local.demo.agent import run_agent
from tokenbrake.local.demo.scenes import SCENES, play_model
from tokenbrake.local.provider import ToolUse, prose
from tokenbrake.model import to_money
from tokenbrake.store.names import tenant_prefix

NO_FAST_BURN = {"share": 1}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def inbox():
    with running_inbox() as inbox:
        yield inbox


@pytest.fixture(scope="module")
def replicas():
    with running_gateway(replicas=2) as gateway:
        yield gateway
        assert not [line for line in gateway.stack.log() if line["level"] == "error"]


@pytest.fixture
def under(replicas, inbox):
    def under(alerts=None, **policy):
        notify = {severity: inbox.webhook(severity) for severity in SEVERITIES}
        replicas.use_policy({**policy, "alerts": {"notify": notify, "burst": 1000, **(alerts or {})}})
        replicas.answer_with(input_tokens=30, tokens=20)
        return replicas

    return under


def ask(gateway, session, **names):
    headers = {f"x-{scope}-id": name for scope, name in names.items()}
    return gateway.post(question(max_tokens=20), session, headers=headers)


def titles(inbox, severity, about, count):
    eventually(lambda: len(inbox.texts(severity, about)) >= count)
    return sorted(text.splitlines()[0].partition(": ")[2] for text in inbox.texts(severity, about))


def test_a_loop_is_told_once_with_a_link_to_its_session(under, inbox):
    gateway = under()
    gateway.provider.script = play_model
    steps = list(run_agent(SCENES[0], gateway.url))
    assert steps[-1].action == "wrap-up"
    assert titles(inbox, "p2", "refund-agent", 1) == ["A looping agent was stopped"]
    _, who, how_much, link, cause = inbox.texts("p2", "refund-agent")[0].splitlines()
    record = gateway.ledger("refund-agent-run", len(steps))
    assert who == "Who: agent refund-agent, team support."
    assert how_much.startswith(
        f"Session: {record['usd']:.{2 if record['usd'] >= 0.1 else 4}f} USD in {len(steps)} calls"
    )
    assert link in [f"{sidecar.admin_url}/#/sessions/refund-agent-run" for sidecar in gateway.stack.sidecars]
    assert "get_order" in cause
    assert not inbox.texts("p1", "refund-agent")


def test_a_trip_is_news_again_after_a_grant(under, inbox):
    gateway, session = under(budgets=[{"scope": "session", "tokens": 100}], burn=NO_FAST_BURN), new_id()

    def trips():
        return [text for text in inbox.texts("p2", session) if "has spent its budget" in text]

    assert [ask(gateway, session).status for _ in range(3)] == [200, 200, 429]
    eventually(trips)
    url = f"{gateway.stack.admin_url}/api/sessions/{session}/grant"
    assert call(url, b'{"tokens": 50}', gateway.stack.admin_headers).status == 200
    assert [ask(gateway, session).status for _ in range(2)] == [200, 429]
    eventually(lambda: len(trips()) == 2)


def test_a_shared_budget_beats_at_each_tenth_warns_and_pages_once(under, inbox):
    gateway, team = under(budgets=[{"scope": "team", "tokens": 1000}], burn=NO_FAST_BURN), new_id()
    statuses = [ask(gateway, new_id(), team=team).status for _ in range(40)]
    assert statuses == [200] * 20 + [429] * 20
    name = f"The budget of team {team} is"
    assert titles(inbox, "info", team, 10) == sorted(f"{name} {share}% spent" for share in range(10, 101, 10))
    assert f"{name} 80% spent" in titles(inbox, "p2", team, 2)
    assert titles(inbox, "p1", team, 1) == [f"{name} spent"]
    for sidecar in gateway.stack.sidecars:
        assert total_of(call(f"{sidecar.admin_url}/metrics", None).body.decode(), "calls_total", reason="budget_spent")
    assert len([line for line in gateway.stack.log() if line.get("title") == f"{name} spent"]) == 1


def test_a_fast_burn_is_told_once_and_client_text_is_inert(under, inbox):
    gateway = under({"console_url": "https://brake.example"}, budgets=[{"scope": "session", "tokens": 1000}])
    session, agent = f"<!here> {new_id()}/@all", new_id()
    replies = [ask(gateway, session, agent=agent, user="<!channel> @everyone [a](http://b.example)") for _ in range(14)]
    assert titles(inbox, "p2", agent, 1) == ["A session's budget is burning fast"]
    *text, link, detail = inbox.texts("p2", agent)[0].splitlines()
    assert not re.search(r"[<>@\[\]]|://", "".join(text))
    assert detail.endswith("of 1,000 tokens went within 60 s.")
    assert unquote(link.removeprefix("https://brake.example/#/sessions/")) == replies[0].headers["x-tokenbrake-session"]


def test_an_outlier_is_told_once_its_agent_has_enough_sessions(under, inbox):
    gateway, agent = under(burn={"min_peers": 5}), new_id()
    for session in [new_id() for _ in range(5)] * 2:
        ask(gateway, session, agent=agent)
    gateway.answer_with(input_tokens=3000, tokens=20)
    session = new_id()

    def is_told():
        ask(gateway, session, agent=agent)
        time.sleep(0.2)
        return inbox.texts("p3", agent)

    eventually(is_told)
    [text] = inbox.texts("p3", agent)
    assert "times the typical one" in text
    assert session in text


def test_baseline_alerts_climb_and_need_history(under, inbox):
    gateway, known, new = under(burn={"outlier_multiple": 1000}), new_id(), new_id()
    ten_calls = to_money(10 * (30 * 2.5 + 20 * 10) / 1e6)
    with Redis.from_url(gateway.stack.redis_url) as redis:
        for agent, sessions in ((known, 30), (new, 29)):
            key = f"{tenant_prefix('')}peers:{agent}:{int(time.time() // 86400) - 2}"
            redis.hset(key, f"3:{math.floor(8 * math.log2(ten_calls))}", sessions)
    for turn in range(56):
        for agent in (known, new, new):
            ask(gateway, agent, agent=agent)
        if turn == 10:
            # Baselines are read in the background.
            time.sleep(1)
        if turn in (25, 40):
            # A higher tier that reached Redis first would leave the lower one unsaid.
            titles(inbox, "p3" if turn == 25 else "p2", known, 1)
    for severity, multiple in (("p3", 2), ("p2", 3), ("p1", 5)):
        [title] = titles(inbox, severity, known, 1)
        assert re.fullmatch(r"A session has cost [\d.]+ times its agent's baseline", title)
        assert float(title.split()[4]) >= multiple
        assert not inbox.texts(severity, new)


def test_strict_reports_early_signs(under, inbox):
    gateway, agent = under(preset="strict", rates=[], loops={"any_two": False, "same_call": None}), new_id()
    messages = [{"role": "user", "content": prose(20)}]
    for turn in range(16):
        tool_call = ToolUse("search", {"page": turn % 4 if turn < 8 else turn})
        gateway.answer_with(input_tokens=100 * 2 ** min(turn, 5), tool_calls=[tool_call])
        reply = gateway.post(
            {"model": "gpt-4o", "messages": messages, "tools": TOOLS}, agent, headers={"x-agent-id": agent}
        )
        message = json.loads(reply.body)["choices"][0]["message"]
        messages += [message, {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": prose(30)}]
    repeats, growth, turns = titles(inbox, "p2", agent, 3)
    assert repeats.endswith("% of an agent's tool calls are repeats")
    assert growth.startswith("A prompt has grown by more than half for")
    assert turns == "A task has run for more than 15 turns"
