"""Stop, resume and grant, as the agent on the other side feels them."""

from contextlib import ExitStack

import pytest

from tests.admin.people import Agent, Operator, error_of, path_of, rest_of
from tests.support.gateway import new_id
from tests.support.stack import eventually


def reason_of(reply):
    return reply.status, reply.headers.get("x-tokenbrake-reason")


@pytest.mark.parametrize("tenant", ["", "north"])
def test_a_stop_cuts_streams_on_every_replica_and_no_one_elses(gateway, operator, tenant):
    agent, namesake = Agent(gateway, tenant=tenant), Agent(gateway, tenant="south")
    namesake.headers["x-session-id"] = agent.session

    def cuts_by_replica():
        logs = [sidecar.process.output().splitlines() for sidecar in gateway.stack.sidecars]
        return [sum(agent.session in line and '"cut"' in line for line in lines) for lines in logs]

    with ExitStack() as stack:
        spared = stack.enter_context(namesake.stream())
        streams = [stack.enter_context(agent.stream()) for _ in range(14)]
        assert operator.post(f"{path_of(agent)}/stop")["stopped_by"] == "on-call"
        assert all("an operator stopped this session" in rest_of(stream) for stream in streams)
        eventually(lambda: sum(cuts_by_replica()) == len(streams))
        assert all(cuts_by_replica())
        assert operator.session(namesake)["open_calls"] == 1
        assert spared.readline()
    assert reason_of(agent.step()) == (429, "stopped")
    assert operator.session(agent)["held_tokens"] == 0

    assert Operator(gateway, replica=1).post(f"{path_of(agent)}/resume")["state"] == "active"
    assert agent.step().status == 200


def test_a_session_with_no_id_of_its_own_can_be_stopped(gateway, operator):
    agent = Agent(gateway)
    del agent.headers["x-session-id"]
    operator.post(f"{path_of(agent.work())}/stop")
    assert reason_of(agent.step()) == (429, "stopped")
    assert agent.id in operator.ids(state="stopped")


def test_resume_lifts_a_loop_verdict_and_the_next_loop_is_reported_again(gateway, operator):
    agent = Agent(gateway)

    def stops_reported():
        return len(operator.get("/alerts", session=agent.id, severity="p2")["alerts"])

    agent.loop_until("refuse")
    eventually(lambda: stops_reported() == 1)
    operator.post(f"{path_of(agent)}/resume")
    assert agent.loop_until("refuse") > 1
    eventually(lambda: stops_reported() == 2)
    assert len(operator.session(agent, "/timeline")["loops"]) == 2


def test_a_grant_lets_one_spent_session_go_on(gateway, operator):
    agent, other = Agent(gateway), Agent(gateway).work()
    agent.step(input_tokens=400_000)
    assert reason_of(agent.step()) == (429, "budget_spent")
    operator.post(f"{path_of(agent)}/resume")
    assert reason_of(agent.step()) == (429, "budget_spent")

    own = operator.post(f"{path_of(agent)}/grant", usd=2.5)["budgets"][0]
    assert (own["limit"], own["granted"]) == (3.5, 2.5)
    assert agent.step().status == 200
    assert operator.session(other)["budgets"][0]["limit"] == 1


def test_a_grant_to_a_user_holds_in_one_tenant_and_on_top_of_an_override(gateway, operator):
    user = f"frugal-{new_id()} é"
    here, there = (Agent(gateway, user=user, tenant=tenant) for tenant in ("north", "south"))
    for agent in (here, there):
        agent.step(input_tokens=2000)
    [budget] = operator.post("/budgets/grant", scope="user", id=user, tenant="north", tokens=50_000)["budgets"]
    assert (budget["limit"], budget["per"]) == (51_000, "day")
    assert here.step().status == 200
    assert reason_of(there.step()) == (429, "budget_spent")

    operator.wait_for_tenants("north", "south")
    listed = operator.get("/budgets", scope="user", id=user)["budgets"]
    assert [(each["tenant"], each["limit"]) for each in listed] == [("south", 1000), ("north", 51_000)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "exactly one"),
        ({"usd": 1, "tokens": 1}, "exactly one"),
        ({"usd": -5}, "usd"),
        ({"usd": 1e300}, "usd"),
        ({"dollars": 1}, "dollars"),
        ({"tokens": 100}, "no session budget in tokens; it has one in USD for life"),
        ({"usd": 1, "per": "day"}, "no session budget in USD per day"),
        (b"{", "Cannot read the body"),
    ],
)
def test_a_grant_that_makes_no_sense_changes_nothing(gateway, operator, body, cause):
    agent = Agent(gateway).work()
    reply = operator.send(f"{path_of(agent)}/grant", body)
    assert error_of(reply) == (400, "bad_request")
    assert cause in reply.body.decode()
    assert operator.session(agent)["budgets"][0]["granted"] == 0


def test_changes_are_logged_under_the_name_of_the_token(gateway, operator):
    tenant = new_id()
    agent = Agent(gateway, tenant=tenant).work()
    operator.post(f"{path_of(agent)}/stop")
    Operator(gateway, gateway.stack.token).post(f"{path_of(agent)}/grant", usd=3)
    expected = [("admin", "grant", agent.id, 3), ("on-call", "stop", agent.id, None)]

    def told(entries):
        return [(each["by"], each["action"], each["id"], each.get("usd")) for each in entries]

    def logged():
        return [line for line in gateway.stack.log() if line["event"] == "audit" and line["tenant"] == tenant]

    assert told(operator.get("/audit", tenant=tenant)["entries"]) == expected
    eventually(lambda: told(reversed(logged())) == expected)
    titles = [alert["title"] for alert in operator.get("/alerts", tenant=tenant)["alerts"]]
    assert titles == ["admin granted 3.00 USD to a session", "on-call stopped a session"]
    assert operator.token not in gateway.stack.sidecar.output()
