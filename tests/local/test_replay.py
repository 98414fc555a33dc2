import gzip
import json

import pytest
from click.testing import CliRunner

from tokenbrake.cli import main
from tokenbrake.local import replay as replaying

FAILURE = "Error: no such order"
TASK = {"role": "user", "content": "Find the order."}


def chat(times, result=lambda n: FAILURE, **fields):
    messages = [TASK]
    for n in range(times):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "find", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": result(n)})
    return {"model": "gpt-4o", "messages": messages, **fields}


def healthy(times, **fields):
    return chat(times, lambda n: f"{n}% done", **fields)


ANTHROPIC_STEP = [
    {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "find", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": FAILURE}]},
]
RESPONSES_STEP = [
    {"type": "function_call", "call_id": "c", "name": "find", "arguments": "{}"},
    {"type": "function_call_output", "call_id": "c", "output": FAILURE},
]
GEMINI_STEP = [
    {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {}}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {"output": FAILURE}}}]},
]
CONVERSE_STEP = [
    {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c", "name": "find", "input": {}}}]},
    {"role": "user", "content": [{"toolResult": {"toolUseId": "c", "content": [{"text": FAILURE}]}}]},
]
LOOPS = {
    "chat": chat(9),
    "anthropic": {"model": "claude-sonnet-4-5", "messages": [TASK, *ANTHROPIC_STEP * 9]},
    "responses": {"model": "gpt-4o", "input": [TASK, *RESPONSES_STEP * 9]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Find it."}]}, *GEMINI_STEP * 9]},
    "converse": {"messages": [{"role": "user", "content": [{"text": "Find it."}]}, *CONVERSE_STEP * 9]},
}


def lines(*bodies):
    return "".join(json.dumps(body) + "\n" for body in bodies).encode()


@pytest.fixture
def run(tmp_path):
    def run(data, *options, policy=None):
        (tmp_path / "saved.jsonl").write_bytes(data)
        (tmp_path / "policy.yaml").write_text(json.dumps(policy or {}))
        arguments = ["replay", str(tmp_path / "saved.jsonl"), "--config", str(tmp_path / "policy.yaml"), *options]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return run


@pytest.fixture
def report(run):
    return lambda data, *options, **policy: json.loads(run(data, "--json", *options, policy=policy).stdout)


def actions(conversation):
    return [(each["turn"], each["action"]) for each in conversation["interventions"]]


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_meets_the_same_steps_in_every_format(report, name):
    (found,) = report(lines(LOOPS[name]))["conversations"]
    assert actions(found) == [(4, "nudge"), (5, "nudge"), (6, "wrap-up"), (7, "refuse")]
    assert found["turns"] == 10


def test_tells_where_and_why_and_leaves_healthy_runs_out(run):
    result = run(lines(healthy(30, id="export"), chat(9, id="lookup")))
    assert result.exit_code == 0
    assert "line 2 (lookup), 10 turns: nudged at turn 4, wrapped up at turn 6, stopped at turn 7" in result.stdout
    assert "loop_same_error: the tool 'find' keeps failing" in result.stdout
    assert "2 replayed, 1 nudged, 1 wrapped up, 1 stopped" in result.stdout
    assert "export" not in result.stdout


def test_saves_the_cost_of_the_refused_turns(report):
    prices = {"gpt-4o": {"input": 1000, "output": 0}}
    whole, paid = (report(lines(chat(times)), prices=prices) for times in (20, 5))
    assert paid["saved_usd"] == 0 < paid["usd"]
    assert whole["saved_usd"] == pytest.approx(whole["usd"] - paid["usd"])


def test_turns_after_a_new_human_message_are_not_saved(report):
    stopped = chat(9)
    resumed = chat(9)
    resumed["messages"] += [{"role": "assistant", "content": ""}, {"role": "user", "content": "Export it instead."}]
    resumed["messages"] += healthy(10)["messages"][1:]
    before, after = report(lines(stopped, resumed), prices={"gpt-4o": {"input": 1000, "output": 0}})["conversations"]
    assert after["saved_usd"] == before["saved_usd"] > 0
    assert after["turns"] == 21


def test_applies_the_policy_and_its_overrides_even_in_shadow(report):
    overrides = [{"when": {"agent": "faq"}, "loops": {"max_turns": 5}}]
    data = lines(healthy(30), healthy(30, headers={"X-Agent-Id": "faq"}))
    anyone, faq = report(
        data, preset="strict", loops={"mode": "shadow", "same_call": {"times": 50, "window": 50}}, overrides=overrides
    )["conversations"]
    assert (actions(anyone)[-1], actions(faq)[-1]) == ((21, "refuse"), (6, "refuse"))


def test_says_when_a_model_has_no_price(run):
    data = lines(chat(2, model="home-made"))
    assert "fallback price" in run(data).stdout
    assert "fallback price" not in run(data, "--model", "gpt-4o").stdout


@pytest.mark.parametrize(
    "save",
    [gzip.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n") + b" \r\n", lambda data: data.rstrip()],
    ids=["gzip", "BOM and CRLF", "no last newline"],
)
def test_reads_a_file_however_it_was_saved(report, save):
    data = lines(chat(9), healthy(3))
    assert report(save(data)) == report(data)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{oops\n", "not valid JSON"),
        (b"[1]\n", "not a JSON object"),
        (lines({"model": "gpt-4o"}), "no `messages`"),
        (lines({"messages": []}), "no conversation"),
        (lines({"input": "Go on.", "previous_response_id": "resp_1"}), "kept by the provider"),
        (lines({"messages": [TASK, {"role": "ai", "content": "Hi"}]}), "message 2 has the role 'ai'"),
    ],
)
def test_a_bad_line_is_named_and_the_others_are_replayed(run, line, cause):
    result = run(lines(chat(9)) + line + lines(chat(9)))
    assert result.exit_code == 1
    assert "saved.jsonl, line 2: " in result.stderr
    assert cause in result.stderr
    assert "2 replayed" in result.stdout


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\n", "holds no conversation"),
        (lines(chat(1)).decode().encode("utf-16"), "UTF-16"),
        (json.dumps(chat(1), indent=2).encode(), "on one line"),
        (gzip.compress(lines(chat(50)))[:-20], "damaged"),
    ],
    ids=["empty", "UTF-16", "indented", "cut short"],
)
def test_a_bad_file_gets_one_message(run, data, cause):
    result = run(data)
    assert result.exit_code == 1
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_line_past_the_limit_is_not_read_whole(run, monkeypatch):
    monkeypatch.setattr(replaying, "MAX_BODY_BYTES", 1000)
    assert "line 1: the line is longer than" in run(gzip.compress(b" " * 10_000)).stderr


def test_names_cannot_drive_the_terminal(run):
    assert "(a?[2J?)" in run(lines(chat(9, id="a\x1b[2J\n"))).stdout
