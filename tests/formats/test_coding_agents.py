"""What Claude Code and Codex send and need. tests/clients shows the same with the programs themselves."""

import json

import pytest

from tests.formats.clients import history_of, parse
from tokenbrake.config.degrade import ModelTarget
from tokenbrake.formats.openai_responses import Responses
from tokenbrake.local.provider import rules
from tokenbrake.model import Refusal
from tokenbrake.wire.sse import write_event

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
CLAUDE_CODE = {
    "model": "claude-opus-5-6",
    "max_tokens": 1000,
    "stream": True,
    "messages": [
        {"role": "user", "content": "Fix the test."},
        {"role": "system", "content": "The platform is Linux.", "output_config": {"effort": "low"}},
        {"role": "system", "content": [], "output_config": {"effort": "high"}},
    ],
}
CODEX = {
    "model": "gpt-6.3-astra",
    "input": [
        {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "exec"}]},
        {"type": "agent_message", "author": "/root", "content": [{"type": "input_text", "text": "Fix the test."}]},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ],
}


def test_a_notice_goes_before_the_system_messages_that_end_a_history():
    request = parse(MESSAGES, CLAUDE_CODE)
    assert request.add_notice("Stop.", 3)
    user, *others = json.loads(request.encode())["messages"]
    assert [block["text"] for block in user["content"]] == ["Fix the test.", "Stop."]
    assert others == CLAUDE_CODE["messages"][1:]


def test_an_older_model_gets_system_messages_as_the_users():
    request = parse(MESSAGES, CLAUDE_CODE)
    request.switch_model(ModelTarget(model="claude-haiku-4-5"))
    assert request.switch_rewrote_history
    assert rules.check("anthropic", MESSAGES, request.encode()) is None
    assert json.loads(request.encode())["messages"][1:] == [{"role": "user", "content": "The platform is Linux."}]


@pytest.mark.parametrize(("retry_after", "ended"), [(None, [1]), (1, [])], ids=["final", "passing"])
def test_a_final_cut_ends_a_block_but_never_the_open_tool_call(retry_after, ended):
    meter = parse(MESSAGES, CLAUDE_CODE).meter({"content-type": "text/event-stream"})
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "Bash"}}
    meter.feed(write_event(json.dumps(start).encode(), start["type"]), False)

    lines = meter.cut(Refusal("cut", "Enough.", retry_after=retry_after)).splitlines()
    events = [json.loads(line.removeprefix(b"data:")) for line in lines if line.startswith(b"data:")]

    assert [event["index"] for event in events if event["type"] == "content_block_stop"] == ended
    assert events[-1]["error"]["message"] == "Enough."


def test_tools_that_are_declared_in_the_history_can_be_turned_off():
    request = parse(RESPONSES, CODEX)
    request.disable_tools()
    assert json.loads(request.encode())["tool_choice"] == "none"


def test_settings_and_messages_from_other_agents_are_not_the_models_reply():
    assert [turn.role for turn in history_of(parse(RESPONSES, CODEX)).turns(0)] == ["system", "user", "system"]


def test_a_refusal_is_repeated_in_the_header_that_codex_shows():
    headers, _ = Responses().refuse(Refusal("loop_repeat", "The tool '查'\r\nloops."))
    assert headers["x-codex-promo-message"] == "The tool '?'??loops"
