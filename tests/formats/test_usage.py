"""Each provider's way of reporting usage."""

import base64
import json

import pytest

from tests.formats.clients import parse, run_meter
from tokenbrake.config.prices import FALLBACK_PRICE, Price
from tokenbrake.model import Refusal, Usage, to_money
from tokenbrake.pricing import PriceBook
from tokenbrake.wire.eventstream import write_frame

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI = "/v1beta/models/gemini-2.5-flash:streamGenerateContent"
PARTS = {"prompt_tokens": 100, "completion_tokens": 10}


def whole(path, reply, request=None, headers=None):
    meter = parse(path, request or {}).meter(headers or {})
    run_meter(meter, [json.dumps(reply).encode()])
    return meter


def streamed(path, *events, request=None):
    meter = parse(path, request or {}).meter({"content-type": "text/event-stream"})
    meter.output = run_meter(meter, [b"data: %s\n\n" % json.dumps(event).encode() for event in events])[1]
    return meter


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30}}, Usage(100, 10, 60, 30)),
        ({"prompt_cache_hit_tokens": 64}, Usage(100, 10, 64)),
        ({"num_cached_tokens": 64, "prompt_tokens_details": None}, Usage(100, 10, 64)),
        ({"total_tokens": 110, "completion_tokens_details": {"reasoning_tokens": 11}}, Usage(100, 10)),
        ({"total_tokens": 150, "completion_tokens_details": {"reasoning_tokens": 40}}, Usage(100, 50)),
        ({"total_tokens": 150}, Usage(100, 50)),
        ({"total_tokens": 150, "prompt_tokens_details": {"audio_tokens": 40}}, Usage(140, 10, audio_input=40)),
        ({"cost_in_usd_ticks": 20_000_000}, Usage(100, 10, reported_cost=2_000_000)),
        ({"cost": {"total_cost": 0.006}}, Usage(100, 10, reported_cost=6_000_000)),
        ({"cost": 0, "is_byok": False}, Usage(100, 10, reported_cost=0)),
        (
            {"cost": 1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            Usage(100, 10, reported_cost=3e9),
        ),
        ({"cost": 17}, Usage(100, 10)),
    ],
)
def test_chat_and_its_compatibles(report, expected):
    assert whole(CHAT, {"usage": PARTS | report}).usage == expected


def test_groq_reports_under_a_key_of_its_own():
    assert streamed(CHAT, {"choices": [{"finish_reason": "stop"}], "x_groq": {"usage": PARTS}}).usage == Usage(100, 10)


def test_an_error_under_status_200_is_noticed():
    assert whole(CHAT, {"error": {"message": "Provider returned error"}}).failed
    assert streamed(RESPONSES, {"type": "error", "message": "No."}).failed
    assert streamed(MESSAGES, {"type": "error", "error": {"type": "overloaded_error"}}).failed


def test_fields_that_a_server_fills_with_empty_strings_are_no_call():
    message = {"content": "Sunny.", "function_call": {"name": "", "arguments": ""}, "tool_calls": None, "refusal": ""}
    turn = whole(CHAT, {"choices": [{"message": message}]}).turn()
    assert (turn.text, turn.calls) == ("Sunny.", ())


def test_streamed_calls_that_share_an_index_stay_apart():
    def piece(call_id, name, arguments):
        call = {"index": 0, "id": call_id, "function": {"name": name, "arguments": arguments}}
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    meter = streamed(CHAT, piece("a", "f", "{"), piece("a", "f", "}"), piece("b", "g", "["), piece(None, None, "]"))
    assert [(call.name, call.arguments) for call in meter.turn().calls] == [("f", "{}"), ("g", "[]")]


def test_every_choice_is_counted_and_the_first_is_the_turn():
    meter = streamed(CHAT, *({"choices": [{"index": at, "delta": {"content": text}}]} for at, text in enumerate("ab")))
    assert (meter.output, meter.turn().text) == ("ab", "a")


def test_embeddings_that_report_only_a_total():
    assert whole("/v1/embeddings", {"usage": {"total_tokens": 9}}).usage == Usage(9)


def test_a_large_batch_of_embeddings_is_metered_from_its_ends():
    meter = whole("/v1/embeddings", {"data": [{"embedding": [0.125] * 99_999}], "model": "m", "usage": PARTS})
    assert (meter.usage, meter.model) == (Usage(100), "m")


def test_the_providers_own_calls_have_fees_and_are_not_the_clients():
    sources = [{"url": "https://example.com/found"}]
    items = [
        {"type": "web_search_call", "action": {"type": "search", "query": "rain", "sources": sources}},
        {"type": "web_search_call", "action": {"type": "open_page"}},
        {"type": "tool_search_call", "call_id": None, "arguments": {}},
        {"type": "function_call", "call_id": "c1", "name": "mine", "arguments": "{}"},
    ]
    done = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    response = {"usage": {"input_tokens": 9, "output_tokens": 2}, "service_tier": "flex"}
    meter = streamed(RESPONSES, *done, {"type": "response.completed", "response": response})
    assert meter.usage == Usage(9, 2, tool_uses=(("web_search", 1),), service_tier="flex")
    assert [call.name for call in meter.turn().calls] == ["mine"]
    assert "rain" in meter.output
    assert "example.com" not in meter.output


def test_a_generated_image_is_billed_at_its_own_models_price_beside_the_totals():
    drawn = {"tool_usage": {"image_gen": {"input_tokens": 0, "output_tokens": 4000}}}
    tools = [{"type": "image_generation", "model": "painter"}]
    usage = whole(RESPONSES, {"usage": {"input_tokens": 1000, "output_tokens": 0}, "tools": tools, **drawn}).usage
    prices = PriceBook({"writer": Price(input=1, output=1), "painter": Price(input=5, output=40)}, FALLBACK_PRICE)
    assert usage.total == 1000
    assert prices.bill(usage, "writer", "", "", 0)[0] == to_money(0.001 + 0.16)


def test_only_a_job_is_left_pending():
    running, usage = {"id": "resp_1", "status": "in_progress"}, {"input_tokens": 9}
    assert whole(RESPONSES, running).pending
    assert whole(RESPONSES, {**running, "background": True, "usage": usage}).pending
    assert whole(RESPONSES, {**running, "usage": usage}).usage == Usage(9)
    assert not streamed(RESPONSES, {"type": "response.created", "response": running}).pending


def test_claudes_advisor_and_compaction_are_added_to_the_totals():
    counts = {"input_tokens": 10, "output_tokens": 1}
    iterations = [{"type": kind, **counts} for kind in ("message", "compaction", "advisor_message")]
    iterations[2]["model"] = "claude-opus-4-8"
    usage = whole(MESSAGES, {"usage": {**counts, "iterations": iterations}}).usage
    assert (usage.input, usage.output) == (30, 3)
    assert usage.other_models == (("", Usage(10, 1)), ("claude-opus-4-8", Usage(10, 1)))


def test_claudes_hour_long_cache_searches_and_speed():
    report = {
        "input_tokens": 1,
        "cache_creation_input_tokens": 50,
        "cache_creation": {"ephemeral_1h_input_tokens": 20},
        "server_tool_use": {"web_search_requests": 2},
        "speed": "fast",
    }
    expected = Usage(51, 0, 0, 50, 20, tool_uses=(("web_search", 2),), service_tier="fast")
    assert whole(MESSAGES, {"usage": report}).usage == expected


def test_claudes_fallback_is_the_model_that_served():
    start = {"type": "message_start", "message": {"model": "first", "usage": {"input_tokens": 5}}}
    end = {"type": "message_delta", "usage": {"iterations": [{"type": "fallback_message", "model": "second"}]}}
    assert streamed(MESSAGES, start, end).model == "second"


def test_claudes_reply_can_be_chained_only_in_a_thread():
    assert whole(MESSAGES, {"id": "msg_1"}).response_id == ""
    assert whole(MESSAGES, {"id": "msg_1"}, {"thread": {"type": "create"}}).response_id == "msg_1"


@pytest.mark.parametrize("ending", [{"usageMetadata": {"trafficType": "ON_DEMAND"}}, {"error": {"code": 503}}])
def test_geminis_last_report_with_a_total_counts(ending):
    early = {"promptTokenCount": 90, "totalTokenCount": 90}
    late = {"promptTokenCount": 80, "toolUsePromptTokenCount": 7, "thoughtsTokenCount": 5, "totalTokenCount": 92}
    meter = streamed(GEMINI, {"usageMetadata": early}, {"usageMetadata": late}, ending)
    assert (meter.usage, meter.usage_is_final) == (Usage(87, 5), True)


def test_geminis_input_is_inferred_where_it_is_missing():
    assert whole(GEMINI, {"usageMetadata": {"candidatesTokenCount": 5, "totalTokenCount": 30}}).usage == Usage(25, 5)


@pytest.mark.parametrize("so_far", [b'[{"candid', b'[{"candidates": []}', b'[{"candidates": []},\r\n{"cand'])
def test_a_cut_leaves_geminis_array_valid(so_far):
    meter = parse(GEMINI, {}).meter({"content-type": "application/json"})
    forward = meter.feed(so_far, False)
    received = (so_far if forward is None else forward) + meter.cut(Refusal("stopped", "Stopped."))
    assert json.loads(received)[-1]["error"]["message"] == "Stopped."


def test_converse_adds_the_cache_to_the_input_once():
    report = {"inputTokens": 4, "outputTokens": 2, "cacheReadInputTokens": 30, "cacheReadInputTokenCount": 30}
    assert whole("/model/m/converse", {"usage": report}).usage == Usage(34, 2, 30)


def test_invoke_takes_bedrocks_headers_where_the_model_reports_nothing():
    headers = {"x-amzn-bedrock-input-token-count": "6", "x-amzn-bedrock-output-token-count": "10"}
    meter = whole("/model/mistral.m/invoke", {"outputs": [{"text": "Hi"}]}, {"prompt": "Hello"}, headers)
    assert (meter.usage, meter.turn().text) == (Usage(6, 10), "Hi")


def test_invoke_takes_the_models_own_counts_without_those_headers():
    reply = {"inputTextTokenCount": 5, "results": [{"tokenCount": 8, "outputText": "Hi"}]}
    assert whole("/model/amazon.titan/invoke", reply, {"inputText": "Hello"}).usage == Usage(5, 8)


def test_invoke_reads_novas_stream():
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 5, "outputTokenCount": 1}}
    events = [{"contentBlockDelta": {"delta": {"text": "Hi"}}}, {"metadata": {"usage": {"inputTokens": 5}}, **metrics}]
    wrapped = (json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
    meter = parse("/model/amazon.nova-lite-v1:0/invoke-with-response-stream", {"messages": []}).meter(
        {"content-type": "application/vnd.amazon.eventstream"}
    )
    run_meter(meter, [write_frame({":event-type": "chunk"}, payload.encode()) for payload in wrapped])
    assert (meter.usage, meter.turn().text, meter.finished) == (Usage(5, 1), "Hi", True)
