"""A subagent counts in its parent's session, and handing work down and back up is no cycle."""

import pytest

from tests.clients.checks import assert_ledger_is_the_bill, note
from tests.clients.launch import CLAUDE_CODE, CODEX
from tokenbrake.local.provider import Answer, ToolUse

pytestmark = pytest.mark.clients

ERRANDS = 4
"""More than the rounds that a cycle is allowed."""


def claude_code_errand(number):
    task = {"description": f"Errand {number}", "prompt": f"Read note {number}.", "run_in_background": False}
    return [ToolUse("Agent", task)]


def codex_errand(number):
    task = {"task_name": f"errand_{number}", "message": f"Read note {number}.", "fork_turns": "none"}
    return [ToolUse("spawn_agent", task, "collaboration"), ToolUse("wait_agent", {}, "collaboration")]


both_clients = pytest.mark.parametrize(
    ("client", "errand", "subagent_header"),
    [(CLAUDE_CODE, claude_code_errand, "x-claude-code-agent-id"), (CODEX, codex_errand, "x-codex-parent-thread-id")],
    ids=["claude-code", "codex"],
)


@both_clients
def test_subagents_count_in_their_parents_session(client, errand, subagent_header, gateway, folder, run):
    plan = [Answer(tool_calls=[use]) for number in range(ERRANDS) for use in errand(number)]

    def script(call):
        if subagent_header in call.headers:
            return Answer(tokens=30) if call.turns else Answer(tool_calls=[client.reads(note(folder, 0))])
        return plan.pop(0) if plan else Answer("Every errand is done.")

    gateway.provider.script = script
    result = run(client)

    assert result.status == 0
    assert "Every errand is done." in result.shown
    assert set(result.actions) == {"allow"}
    (root,) = {call["node"] for call in result.calls if not call["parent"]}
    delegated = [(call["parent"], call["node"]) for call in result.calls if call["parent"]]
    assert len(delegated) == 2 * ERRANDS
    assert [parent for parent, _ in set(delegated)] == [root] * ERRANDS
    assert_ledger_is_the_bill(gateway, result)


@both_clients
def test_a_looping_subagent_is_stopped_alone_and_its_parent_is_told(
    client, errand, subagent_header, gateway, folder, run
):
    plan = [Answer(tool_calls=[use]) for use in errand(0)]

    def script(call):
        if subagent_header in call.headers:
            return Answer(tool_calls=[client.reads(note(folder, 0))])
        return plan.pop(0) if plan else Answer(f"I was told: {call.last_text}")

    gateway.provider.script = script
    result = run(client)

    assert result.status == 0
    assert "tokenbrake stopped this agent" in result.shown
    assert result.actions.count("refuse") == 1
    assert {call["action"] for call in result.calls if not call["parent"]} == {"allow"}
    assert_ledger_is_the_bill(gateway, result)
