"""Listing sessions, and reading one."""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.admin.people import FAILURE, Agent, path_of
from tests.support.gateway import new_id


def test_a_session_shows_what_the_provider_billed(gateway, operator):
    agent = Agent(gateway, agent="coder", user=new_id(), team="core")
    for _ in range(2):
        agent.step(input_tokens=2000, cache_read=1024, tokens=100, tool=None)
    session = operator.session(agent)
    assert session["usage"] == {"input": 4000, "output": 200, "cache_read": 2048, "cache_write": 0}
    assert session["usd"] == pytest.approx((1952 * 2.5 + 2048 * 1.25 + 200 * 10) / 1e6)
    assert (session["calls"], session["held_tokens"], session["agent"], session["team"]) == (2, 0, "coder", "core")
    assert [(each["scope"], each["spent"], each["limit"]) for each in session["budgets"]] == [
        ("session", session["usd"], 1),
        ("user", 4200, 5_000_000),
    ]


@pytest.mark.parametrize("name", ["a/b?c#d", "100%25", "user:42", "..", "{x} y", "会话"])
@pytest.mark.parametrize("tenant", ["", "a:b/c"])
def test_any_id_is_found_as_given_out_or_encoded_once_more(gateway, operator, name, tenant):
    agent = Agent(gateway, name, tenant=tenant).work()
    for path in (path_of(agent), f"/sessions/{quote(agent.id, safe='')}"):
        session = operator.get(path)
        assert (session["id"], session["name"], session["tenant"]) == (agent.id, name, tenant)


def test_filters_combine(gateway, operator):
    team = new_id()
    small = Agent(gateway, team=team, agent="Data Bot", user="u/1").work()
    large = Agent(gateway, team=team, agent="coder", user="u/1", model="gpt-4.1")
    large.step(input_tokens=100_000)
    nameless = Agent(gateway, team=team).work()
    assert operator.ids(team=team) == [nameless.id, large.id, small.id]
    assert operator.ids(team=team, user="u/1", agent="Data Bot") == [small.id]
    assert operator.ids(team=team, user="") == [nameless.id]
    assert operator.ids(team=team, search="a bOT") == [small.id]
    assert operator.ids(team=team, min_usd=0.1) == operator.ids(team=team, model="gpt-4.1") == [large.id]
    assert operator.ids(team=team, state="idle") == []


@pytest.mark.parametrize("search", ["ÉCOLE/Ω", "école", "ω", "e/Ω 5%"])
def test_a_search_ignores_letter_case_in_any_script(gateway, operator, search):
    tenant = new_id()
    agents = [Agent(gateway, tenant=tenant, user=user).work() for user in ("other", "École/ω 5%", "ecole")]
    assert operator.ids(tenant=tenant, search=search) == [agents[1].id]


@pytest.mark.parametrize("limit", [1, 7])
def test_pages_hold_every_session_of_every_tenant_once(gateway, operator, limit):
    team, tenants = new_id(), ["", "north", "south"]
    with ThreadPoolExecutor(12) as pool:
        agents = list(pool.map(Agent.work, (Agent(gateway, team=team, tenant=each) for each in tenants * 20)))
    operator.wait_for_tenants("north", "south")
    page = operator.get("/sessions", team=team, limit=limit)
    listed = page["sessions"]
    while page["next"]:
        page = operator.get("/sessions", team=team, limit=limit, cursor=page["next"])
        assert len(page["sessions"]) <= limit
        listed += page["sessions"]
    assert sorted(each["id"] for each in listed) == sorted(agent.id for agent in agents)
    assert listed == sorted(listed, key=lambda each: -each["last"])
    assert sorted(operator.ids(team=team, tenant="north")) == sorted(agent.id for agent in agents[1::3])


def test_the_fastest_burner_comes_first(gateway, operator):
    tenant = new_id()
    agents = [Agent(gateway, tenant=tenant) for _ in range(3)]
    for agent, tokens in zip(agents, (1000, 90_000, 20_000), strict=True):
        agent.step(input_tokens=tokens)
    burning = operator.get("/burning", tenant=tenant, limit=2)["sessions"]
    assert [each["id"] for each in burning] == [agents[1].id, agents[2].id]
    assert burning[0]["usd_per_minute"] == burning[0]["usd"]


def test_a_loop_begins_at_its_first_failure_although_another_agent_calls_in_between(gateway, operator):
    planner = Agent(gateway, agent="planner", team=new_id()).work(2)
    coder = Agent(gateway, planner.session, agent="coder", parent_agent="planner").work(3)
    coder.fail_again()
    planner.work()
    coder.fail_again()
    planner.work()
    last = 9 + coder.loop_until("refuse")

    timeline = operator.session(planner, "/timeline")
    [loop] = timeline["loops"]
    assert (loop["onset"], loop["node"], loop["tools"]) == (6, "coder", ["run_tests"])
    assert loop["steps"] == [6, 8, *range(10, last + 1)]
    assert timeline["calls"][loop["detected"] - 1]["action"] == "nudge"
    assert {call["node"]: call["depth"] for call in timeline["calls"]} == {"planner": 0, "coder": 1}
    assert sum(call["usd"] for call in timeline["calls"]) == pytest.approx(operator.session(planner)["usd"])
    assert FAILURE not in json.dumps(timeline)
    assert operator.ids(search=planner.session, state="blocked") == [planner.id]


def test_a_loop_that_a_budget_interrupts_is_still_one_loop(gateway, operator):
    agent = Agent(gateway, user=f"frugal-{new_id()}").work()
    agent.fail_again()
    agent.fail_again(input_tokens=1000)
    assert agent.fail_again().headers["x-tokenbrake-reason"] == "budget_spent"
    operator.post("/budgets/grant", scope="user", id=operator.session(agent)["user"], tokens=10**6)
    agent.loop_until("refuse")
    assert [loop["onset"] for loop in operator.session(agent, "/timeline")["loops"]] == [2]


def test_a_fixed_rule_that_warns_and_then_refuses_is_one_loop(gateway, operator):
    agent = Agent(gateway, agent="strict").work(2)
    assert [agent.step("status", {"job": 1}).status for _ in range(4)] == [200, 200, 200, 429]
    [loop] = operator.session(agent, "/timeline")["loops"]
    assert (loop["reason"], loop["steps"]) == ("same_call", [5, 6])


def test_healthy_work_has_no_loop(gateway, operator):
    assert operator.session(Agent(gateway).work(12), "/timeline")["loops"] == []


def test_a_resent_request_is_a_loop_from_its_first_sending(gateway, operator):
    agent = Agent(gateway).work(2)
    request = list(agent.messages)
    while agent.step().status == 200:
        agent.messages = list(request)
    [loop] = operator.session(agent, "/timeline")["loops"]
    assert (loop["onset"], loop["reason"]) == (3, "loop_resend")


def test_only_the_edges_of_a_cycle_are_marked(gateway, operator):
    root = Agent(gateway, agent="root").work()
    circle = [("a", "b"), ("b", "c"), ("c", "a")]
    for parent, agent in [("root", "a"), ("a", "leaf"), *circle * 4]:
        reply = Agent(gateway, root.session, agent=agent, parent_agent=parent).step()
    assert reply.headers["x-tokenbrake-reason"] == "agent_cycle"
    timeline = operator.session(root, "/timeline")
    assert [(edge["parent"], edge["node"]) for edge in timeline["graph"]["edges"] if edge["in_cycle"]] == circle
    assert [(loop["onset"], loop["reason"]) for loop in timeline["loops"]] == [(6, "agent_cycle")]


def test_shadow_findings_are_listed_and_nothing_else(gateway, operator):
    team = new_id()
    observed = Agent(gateway, agent="observed", team=team)
    assert {observed.fail_again().status for _ in range(10)} == {200}
    Agent(gateway, team=team).loop_until("refuse")
    Agent(gateway, agent="observed", team=team).work(3)
    [found] = operator.get("/sessions", team=team, state="shadow")["sessions"]
    assert (found["id"], found["shadow_action"], found["state"]) == (observed.id, "refuse", "active")
    assert len(operator.ids(team=team, state="flagged")) == 2
