"""Each client, unmodified and with no header set by hand, through a healthy run and every kind of stop."""

import pytest

from tests.clients.checks import assert_ledger_is_the_bill, assert_stopped_once, assert_wrapped_up, note
from tests.clients.launch import CLIENTS
from tests.support.gateway import total
from tokenbrake.local.provider import Answer

pytestmark = pytest.mark.clients

every_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
streaming_clients = pytest.mark.parametrize("client", [c for c in CLIENTS if c.streams], ids=lambda client: client.name)


@every_client
def test_a_healthy_run_is_untouched_and_billed_exactly(client, gateway, folder, run):
    notes = [note(folder, number) for number in range(6)]

    def script(call):
        if call.turns < len(notes):
            return Answer(thinking=20, tool_calls=[client.reads(notes[call.turns])], cache_read=call.turns * 10)
        return Answer("All six notes are read.")

    gateway.provider.script = script
    result = run(client)

    assert result.status == 0
    assert "All six notes are read." in result.shown
    assert "Reconnecting" not in result.shown
    assert result.actions == ["allow"] * 7
    assert [call["turn"] for call in result.calls] == list(range(1, 8))
    assert all(file.read_text().encode() in gateway.provider.calls[-1].raw for file in notes)
    assert_ledger_is_the_bill(gateway, result)


@every_client
def test_a_loop_is_nudged_and_then_gets_a_last_turn_without_tools(client, gateway, folder, run):
    again = Answer(thinking=20, tool_calls=[client.reads(note(folder, 0))])
    gateway.provider.script = lambda call: again if call.tools_on else Answer(f"I was told: {call.last_text}")
    result = run(client)

    assert_wrapped_up(result)
    assert_ledger_is_the_bill(gateway, result)


@every_client
def test_a_loop_that_ignores_its_last_turn_is_refused(client, gateway, folder, run):
    gateway.answer_with(thinking=20, tool_calls=[client.reads(note(folder, 0))])
    result = run(client)

    assert any("[tokenbrake] You may be in a loop" in call.last_text for call in gateway.provider.calls)
    assert len(result.calls) <= 13
    assert_stopped_once(result, "tokenbrake stopped this agent")
    assert_ledger_is_the_bill(gateway, result)


@every_client
def test_a_spent_budget_ends_the_run(client, gateway, folder, run):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 60_000}]})
    gateway.provider.script = lambda call: Answer(tokens=2500, tool_calls=[client.reads(note(folder, call.turns))])
    result = run(client)

    assert_stopped_once(result, "the session budget of 60,000 tokens is spent")
    assert_ledger_is_the_bill(gateway, result)
    assert 40_000 < gateway.provider.bill.total <= 60_000


@every_client
def test_a_rate_limit_only_delays_the_run(client, gateway, folder, run):
    gateway.use_policy({"rates": [{"scope": "session", "requests": 1, "per": "second"}]})
    gateway.provider.script = lambda call: (
        Answer(tool_calls=[client.reads(note(folder, call.turns))]) if call.turns < 4 else Answer("That was all.")
    )
    result = run(client)

    assert "rate_limited" in [call["reason"] for call in result.calls]
    assert result.status == 0
    assert "That was all." in result.shown
    assert_ledger_is_the_bill(gateway, result)


@streaming_clients
def test_a_reply_that_repeats_itself_is_cut(client, gateway, run):
    gateway.answer_with(text="I will check the file again. " * 2000, gap=0.001)
    result = run(client)

    assert [call["ending"] for call in result.calls] == ["cut"]
    assert_stopped_once(result, "the reply was cut because it kept repeating itself")
    assert gateway.provider.bill.output < 7000


@streaming_clients
def test_a_reply_that_outruns_the_budget_is_cut(client, gateway, run):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 20_000}]})
    gateway.answer_with(tokens=40_000, ignore_cap=True, gap=0.00001)
    result = run(client)

    assert [call["ending"] for call in result.calls] == ["cut"]
    assert_stopped_once(result, "the reply was cut because the session budget of 20,000 tokens is spent")
    assert total(gateway.ledger(result.session)) < 21_000
