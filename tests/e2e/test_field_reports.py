"""Faults that users of other gateways have reported in public. Each test names the report."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.gateway import CHAT_PATH, new_id, question, total
from tests.support.stack import eventually
from tokenbrake.local.provider import prose

MESSAGES_PATH = "/v1/messages"
CLAUDE = {"model": "claude-sonnet-4-5", "max_tokens": 100, "stream": True}
WITH_USAGE = {"stream": True, "stream_options": {"include_usage": True}}
DONE = b"data: [DONE]\n\n"


def sse(*events):
    return [b"data: %s\n\n" % json.dumps(event, ensure_ascii=False).encode() for event in events]


def delta(text, **fields):
    return {"choices": [{"index": 0, "delta": {"content": text}}], **fields}


def counts(prompt, completion):
    return {"prompt_tokens": prompt, "completion_tokens": completion}


STREAM = b"".join([*sse(delta("你好🙂"), {"choices": [], "usage": counts(31, 7)}), DONE])


def replay(gateway, chunks, body=None, path=CHAT_PATH):
    """What the client received, and the usage in the ledger."""
    gateway.answer_with(verbatim=chunks, gap=0.003)
    session = new_id()
    reply = gateway.post(body or question(**WITH_USAGE), session, path)
    return reply.body, tuple(gateway.ledger(session)["usage"][key] for key in ("input", "output", "cache_read"))


def claude_stream(first, last):
    start = {"type": "message_start", "message": {"usage": first}}
    return sse(start, {"type": "message_delta", "usage": last}, {"type": "message_stop"})


def send(gateway, body, session, path=CHAT_PATH):
    connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=30)
    connection.request("POST", path, json.dumps(body), {"x-session-id": session})
    return closing(connection)


def test_anthropics_running_totals_are_not_added_up(gateway):
    """tensorzero/tensorzero#5481, envoyproxy/ai-gateway#2279"""
    first = {"input_tokens": 10, "cache_read_input_tokens": 500, "output_tokens": 3}
    chunks = claude_stream(first, {**first, "output_tokens": 40})
    assert replay(gateway, chunks, question(**CLAUDE), MESSAGES_PATH)[1] == (510, 40, 500)


def test_anthropics_last_report_overwrites_only_what_it_holds(gateway):
    """envoyproxy/ai-gateway#2290"""
    last = {"input_tokens": None, "cache_read_input_tokens": 9000, "output_tokens": 5}
    chunks = claude_stream({"input_tokens": 33, "output_tokens": 0}, last)
    assert replay(gateway, chunks, question(**CLAUDE), MESSAGES_PATH)[1] == (9033, 5, 9000)


def test_of_usage_on_every_chunk_the_last_counts(gateway):
    """ogx-ai/ogx#5122"""
    chunks = sse(*(delta("word ", usage=counts(20, so_far)) for so_far in (1, 2, 3)))
    assert replay(gateway, chunks) == (b"".join(chunks), (20, 3, 0))


def test_geminis_thinking_is_output(gateway):
    """jain-aanchal/ai-tally#376"""
    gateway.answer_with(tokens=10, thinking=300)
    session = new_id()
    gateway.post({"contents": [{"parts": [{"text": "Hi"}]}]}, session, "/v1beta/models/gemini-2.5-pro:generateContent")
    assert gateway.ledger(session)["usage"]["output"] == 310


def test_a_reported_zero_is_not_replaced_by_an_estimate(gateway):
    """BerriAI/litellm#37992"""
    gateway.answer_with(verbatim=[*sse(delta("Sorry."), {"choices": [], "usage": counts(0, 0)}), DONE], stall_after=2)
    session = new_id()
    with send(gateway, question(**WITH_USAGE), session) as connection:
        reply = connection.getresponse()
        while b"usage" not in reply.readline():
            pass
        reply.close()
    assert total(gateway.ledger(session)) == 0


def test_polling_a_stored_response_is_not_billed_again(gateway):
    """BerriAI/litellm#25015"""
    session = new_id()
    job = json.loads(
        gateway.post({"model": "gpt-4o", "input": "Hi", "background": True}, session, "/v1/responses").body
    )

    def fetch(_):
        with closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))) as connection:
            connection.request("GET", f"/v1/responses/{job['id']}", headers={"x-session-id": session})
            return json.load(connection.getresponse())["usage"]["total_tokens"]

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(fetch, range(8))) == {total(gateway.ledger(session))}


def test_events_and_characters_may_be_split_anywhere(gateway):
    """higress-group/higress#4146, musistudio/claude-code-router#1672, envoyproxy/ai-gateway#1829"""
    assert replay(gateway, [STREAM[at : at + 2] for at in range(0, len(STREAM), 2)]) == (STREAM, (31, 7, 0))


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_any_line_ending_will_do_and_the_space_is_optional(gateway, line_end):
    """envoyproxy/ai-gateway#2463"""
    stream = STREAM.replace(b"\n", line_end).replace(b"data: ", b"data:")
    assert replay(gateway, [stream]) == (stream, (31, 7, 0))


def test_comments_pass_unchanged(gateway):
    """mnfst/llm-gateway#2053, coder/coder#28185"""
    chunks = [b": OPENROUTER PROCESSING\n\n", b":\n\n", STREAM]
    assert replay(gateway, chunks) == (b"".join(chunks), (31, 7, 0))


def test_a_compressed_stream_is_decoded_across_its_chunks(gateway):
    """envoyproxy/ai-gateway#1927, github/gh-aw-firewall#1550"""
    gateway.answer_with(tokens=30, gzip=True, gap=0.001)
    session = new_id()
    reply = gateway.post(question(**CLAUDE), session, MESSAGES_PATH, {"accept-encoding": "gzip"})
    assert "content-encoding" not in reply.headers
    assert reply.body.count(b"text_delta") == 30
    assert total(gateway.ledger(session)) == gateway.provider.bill.total


def test_a_dead_upstream_does_not_look_finished(gateway):
    """maximhq/bifrost#5546"""
    gateway.answer_with(tokens=100, reset_after=41, gap=0.002)
    session = new_id()
    with pytest.raises(http.client.IncompleteRead) as broken:
        gateway.post(question(stream=True), session)
    assert b"[DONE]" not in broken.value.partial
    usage = gateway.ledger(session)["usage"]
    assert usage["input"] == gateway.provider.bill.input
    assert 0 < usage["output"] <= gateway.provider.bill.output == 40


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": False}}, {"stream_options": None}])
def test_the_usage_chunk_that_we_ask_for_is_kept_from_the_client(gateway, options):
    """headroomlabs-ai/headroom#2026"""
    chunks = [STREAM[at : at + 9] for at in range(0, len(STREAM), 9)]
    received, usage = replay(gateway, chunks, question(stream=True, **options))
    assert gateway.provider.calls[0].body["stream_options"] == {"include_usage": True}
    assert (received, usage) == (sse(delta("你好🙂"))[0] + DONE, (31, 7, 0))


def test_usage_is_not_asked_for_where_asking_is_an_error(gateway):
    """BerriAI/litellm#28553, openai/openai-agents-python#442"""
    assert gateway.post({"model": "gpt-4o", "input": "Hi", "stream": True}, path="/v1/responses").status == 200
    assert gateway.post(question(model="mistral-large-latest", stream=True)).status == 200
    assert gateway.post(question()).status == 200
    gateway.use_policy({"upstreams": {"*": {"ask_for_usage": False}}})
    assert gateway.post(question(stream=True)).status == 200
    assert ["stream_options" in call.body for call in gateway.provider.calls] == [False] * 4


@pytest.mark.parametrize(("model", "hidden"), [("gpt-4o", 0), ("gpt-5", 2000)])
def test_hanging_up_is_not_free(gateway, model, hidden):
    """BerriAI/litellm#14457, BerriAI/litellm#13245"""
    gateway.answer_with(tokens=500, stall_after=51)
    session = new_id()
    with send(gateway, question(model=model, stream=True), session) as connection, connection.getresponse() as reply:
        for _ in range(2 * 51):
            reply.readline()
    usage = gateway.ledger(session)["usage"]
    assert (usage["input"], usage["output"]) == (gateway.provider.bill.input, 50 + hidden)


def test_parallel_calls_to_an_unpriced_model_cannot_overspend(gateway):
    """BerriAI/litellm#34732, BerriAI/litellm#35524"""
    gateway.use_policy({"budgets": [{"scope": "session", "usd": 0.05}], "holds": {"wait": 0}})
    gateway.answer_with(tokens=200, latency=0.2)
    session = new_id()
    with ThreadPoolExecutor(12) as pool:
        replies = pool.map(lambda _: gateway.post(question(model="home-made", max_tokens=200), session), range(12))
    assert {reply.status for reply in replies} == {200, 429}
    assert 0.03 < gateway.ledger(session, gateway.provider.bill.calls)["usd"] <= 0.05


@pytest.mark.parametrize("cap", [{}, {"max_tokens": 10**9}])
def test_a_call_with_no_useful_cap_does_not_hold_the_whole_budget(gateway, cap):
    """BerriAI/litellm#27509"""
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 40_000}], "holds": {"wait": 0}})
    gateway.answer_with(stall_after=0)
    session = new_id()
    with send(gateway, question(model="home-made", **cap), session):
        eventually(lambda: gateway.provider.in_flight)
        assert gateway.record(session)["held_tokens"] < 10_000
        gateway.answer_with()
        assert gateway.post(question(), session).status == 200


def test_special_tokens_are_ordinary_text(gateway):
    """headroomlabs-ai/headroom#1244"""
    text, session = "<|endoftext|> <|endofprompt|>", new_id()
    gateway.answer_with(text=text, omit_usage=True)
    assert gateway.post(question(messages=[{"role": "user", "content": text}], stream=True), session).status == 200
    assert total(gateway.ledger(session)) == gateway.provider.bill.total


def test_an_image_inside_a_tool_result_is_not_counted_as_text(gateway):
    """BerriAI/litellm#32891, QuantumNous/new-api#7148"""
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 7000}]})
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBORw0K" * 250_000}}
    messages = [
        {"role": "user", "content": "Take a screenshot."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "screenshot", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": [image]}]},
    ]
    reply = gateway.post({**CLAUDE, "messages": messages}, new_id(), MESSAGES_PATH)
    assert (reply.status, reply.headers["x-tokenbrake-action"]) == (200, "allow")


def degraded(gateway, degrade, body):
    """What the provider gets once the session has gone over its rate."""
    gateway.use_policy({"rates": [{"scope": "session", "tokens": 6000, "per": "hour"}], "degrade": degrade})
    session = new_id()
    gateway.answer_with(input_tokens=6500)
    gateway.post(question(max_tokens=20), session)
    gateway.ledger(session)
    reply = gateway.post(body, session)
    assert (reply.status, reply.headers["x-tokenbrake-action"]) == (200, "degrade"), reply.body
    return gateway.provider.calls[-1].body


def test_trimming_takes_a_call_and_all_its_results_together(gateway):
    """BerriAI/litellm#4931, BerriAI/litellm#10696"""
    messages = question()["messages"]
    for step in range(6):
        ids = [f"call_{step}_{each}" for each in range(3)]
        calls = [{"id": each, "function": {"name": "read", "arguments": json.dumps(prose(4))}} for each in ids]
        messages += [{"role": "assistant", "tool_calls": calls}]
        messages += [{"role": "tool", "tool_call_id": each, "content": prose(30)} for each in ids]
    sent = degraded(gateway, {"steps": ["context"], "keep_turns": 2}, question(messages=messages, max_tokens=20))
    assert sent["messages"][2:] == messages[-8:]


def test_a_cheaper_model_does_not_get_parameters_that_it_rejects(gateway):
    """NousResearch/hermes-agent#59660, BerriAI/litellm#19336"""
    target = {"model": "gpt-4o-mini", "drop": ["seed"], "rename": {"user": "safety_identifier"}, "clamp": {"n": 1}}
    body = question(model="gpt-5", reasoning_effort="high", max_completion_tokens=100_000, seed=1, user="ada", n=2)
    sent = degraded(gateway, {"models": {"gpt-5": target}, "steps": ["model"]}, body)
    assert sent.pop("max_completion_tokens") <= 16_384
    assert sent == {"model": "gpt-4o-mini", "messages": body["messages"], "safety_identifier": "ada", "n": 1}
