"""The commands that talk to a running sidecar."""

import json

import pytest
from click.testing import CliRunner

from tests.admin.people import READER, WRITER, Agent
from tests.support.gateway import new_id
from tests.support.stack import eventually
from tokenbrake.cli import main
from tokenbrake.cli.remote import print_table
from tokenbrake.config.load import parse_policy
from tokenbrake.local.processes import claim_port


@pytest.fixture
def run(gateway):
    def run(*arguments, token=WRITER, fails=False):
        env = {"TOKENBRAKE_ADMIN_URL": gateway.stack.admin_url, "TOKENBRAKE_ADMIN_TOKEN": token}
        result = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return run


def test_a_loop_is_found_shown_stopped_funded_and_resumed(gateway, run):
    tenant = new_id()
    agent = Agent(gateway, "night job/7", tenant=tenant, agent="coder").work(2)
    agent.loop_until("wrap-up")
    assert run("sessions", "list", "--tenant", tenant, "--state", "Flagged").splitlines()[1].startswith(agent.id)
    assert "began at step 3" in run("sessions", "show", agent.id)
    eventually(lambda: "A looping agent was stopped" in run("alerts", "--tenant", tenant))

    assert run("sessions", "stop", agent.id).startswith(f"Stopped {agent.id}")
    assert agent.step().headers["x-tokenbrake-reason"] == "stopped"
    assert "$3.00" in run("sessions", "grant", agent.id, "--usd", "2")
    run("sessions", "resume", agent.id)
    assert agent.step().status == 200
    actions = [line.split()[2:4] for line in run("audit", "--tenant", tenant).splitlines()[1:]]
    assert actions == [["on-call", "resume"], ["on-call", "grant"], ["on-call", "stop"]]


@pytest.mark.parametrize("name", ["my job:1", ".", "50% é"])
def test_a_session_is_also_found_by_the_name_that_its_client_gave(gateway, run, name):
    agent = Agent(gateway, name).work()
    assert json.loads(run("sessions", "show", name, "--json"))["id"] == agent.id


def test_spend_and_budgets(gateway, run):
    tenant = new_id()
    Agent(gateway, tenant=tenant, user="@u").step(tool=None, input_tokens=4000, tokens=100)
    table = run("spend", "--by", "user", "--tenant", tenant).splitlines()
    assert table[1].split() == ["@u", "1", "4,000", "100", "$0.0110"]
    assert run("spend", "--by", "user", "--tenant", tenant, "--csv").splitlines()[1] == "'@u,1,4000,100,0.011000000"
    assert "Nothing was spent from 2020-01-01" in run("spend", "--from", "2020-01-01", "--to", "2020-01-31")
    run("budgets", "grant", "user", "@u", "--tenant", tenant, "--tokens", "500")
    assert "4,100 tokens  5,000,500 tokens" in run("budgets", "list", "--tenant", tenant)


def test_tune_prints_a_policy_that_loads_and_says_whom_it_would_have_touched(gateway, run):
    tenant, name = new_id(), "a: #b"
    assert "needs 30" in run("tune", "--tenant", tenant, fails=True)
    for _ in range(30):
        agent = Agent(gateway, tenant=tenant, agent=name)
        for _ in range(2):
            agent.step(input_tokens=500, tokens=0, tool="t", arguments={"n": len(agent.messages)})
    Agent(gateway, tenant=tenant, agent=name, prompt=2000).loop_until("refuse")

    found = json.loads(run("tune", "--tenant", tenant, "--json"))
    assert 1000 <= found["tokens_per_minute"]["observed"] < 1100
    text = run("tune", "--tenant", tenant, "--agent", name)
    assert text.count("Would have touched 1 session, 1 of them looping or stopped") == 2
    [override] = parse_policy(text.encode()).overrides
    assert (override.when.agent, override.loops.max_turns) == ((name,), 3)
    assert override.rates[0].tokens == found["tokens_per_minute"]["limit"]

    eventually(lambda: tenant in run("spend", "--by", "tenant"))
    assert [rate.scope for rate in parse_policy(run("tune").encode()).rates] == ["session", "team"]


def test_failures_name_their_cause(gateway, run):
    assert "TOKENBRAKE_ADMIN_TOKEN" in run("spend", token="", fails=True)
    assert "missing or wrong" in run("spend", token="stale", fails=True)
    assert "read-only" in run("sessions", "stop", "any", token=READER, fails=True)
    assert "no such session" in run("sessions", "show", "nobody", fails=True)
    assert "no answer from" in run("spend", "--url", f"http://127.0.0.1:{claim_port()}", fails=True)
    assert "is it the admin port?" in run("spend", "--url", gateway.url, fails=True)


def test_client_text_cannot_drive_the_terminal(capsys):
    print_table(["id", "user"], [["\x1b[2J\x9b\u202e", "a\nb"]], "")
    assert capsys.readouterr().out.splitlines()[1].split() == [r"\x1b[2J\x9b\u202e", r"a\nb"]
