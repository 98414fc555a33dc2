"""What only Claude Code and Codex do: shell tools, resumed sessions, and requests in their providers' newest forms."""

import pytest

from tests.clients.checks import assert_ledger_is_the_bill, assert_stopped_once, assert_wrapped_up, note
from tests.clients.launch import CLAUDE_CODE, CODEX
from tokenbrake.local.provider import Answer, ToolUse

pytestmark = pytest.mark.clients


@pytest.mark.parametrize(
    ("client", "options", "use"),
    [
        (CLAUDE_CODE, [], ToolUse("Bash", {"command": "echo hello"})),
        (CODEX, ["--model", "gpt-5"], ToolUse("exec_command", {"cmd": "echo hello"})),
    ],
    ids=["claude-code", "codex"],
)
def test_a_loop_on_a_shell_command_is_stopped(client, options, use, gateway, run):
    gateway.provider.script = lambda call: Answer(tool_calls=[use]) if call.tools_on else Answer(call.last_text)
    result = run(client, *options, "Greet me.")

    assert gateway.provider.calls[1].last_text.strip().endswith("hello")
    assert_wrapped_up(result)


@pytest.mark.parametrize(
    ("client", "resume"), [(CLAUDE_CODE, ["--continue"]), (CODEX, ["resume", "--last"])], ids=["claude-code", "codex"]
)
def test_a_new_message_lifts_the_stop_in_the_same_session(client, resume, gateway, folder, run):
    gateway.answer_with(thinking=20, tool_calls=[client.reads(note(folder, 0))])
    stopped = run(client)
    assert_stopped_once(stopped, "Send a new message")

    plan = [Answer(thinking=20, tool_calls=[client.reads(note(folder, 1))]), Answer("That one worked.")]
    gateway.provider.script = lambda _: plan.pop(0)
    resumed = run(client, *resume, "Leave that note, and read the other one.")

    assert (resumed.status, resumed.actions, resumed.session) == (0, ["allow", "allow"], stopped.session)
    assert_ledger_is_the_bill(gateway, resumed)


@pytest.mark.parametrize(
    ("client", "use"),
    [
        (CLAUDE_CODE, ToolUse("Bash", {"command": "echo " + "the same words again " * 3000})),
        (CODEX, ToolUse("exec", 'text("' + "the same words again " * 3000 + '");')),
    ],
    ids=["claude-code", "codex"],
)
def test_a_cut_within_a_tool_call_ends_the_run(client, use, gateway, run):
    gateway.answer_with(tool_calls=[use], gap=0.001)
    result = run(client)

    assert [call["ending"] for call in result.calls] == ["cut"]
    assert_stopped_once(result, "the reply was cut because it kept repeating itself")


@pytest.mark.parametrize(
    ("client", "cheaper"), [(CLAUDE_CODE, "claude-haiku-4-5"), (CODEX, "gpt-5-mini")], ids=["claude-code", "codex"]
)
def test_a_run_goes_on_with_a_cheaper_model(client, cheaper, gateway, folder, run):
    gateway.use_policy({"degrade": {"models": {"*": cheaper}, "at_budget_share": 0.0001}})
    gateway.provider.script = lambda call: (
        Answer(thinking=20, tool_calls=[client.reads(note(folder, call.turns))]) if call.turns < 3 else Answer("Done.")
    )
    result = run(client)

    assert result.status == 0
    assert result.actions == ["allow", "degrade", "degrade", "degrade"]
    assert gateway.provider.calls[-1].model == cheaper
    assert_ledger_is_the_bill(gateway, result)


def test_codex_sets_no_output_cap_and_still_gets_a_long_reply_under_a_small_budget(gateway, run):
    gateway.use_policy({"budgets": [{"scope": "session", "usd": 10}]})
    gateway.answer_with(thinking=15_000, text="That took some thought.")
    result = run(CODEX)

    assert result.actions == ["clamp"]
    assert result.status == 0
