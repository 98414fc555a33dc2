"""What is read from a request, and the edits that need more than the usual field."""

import json

import pytest

from tests.formats.clients import history_of, parse
from tokenbrake.config.degrade import ModelTarget
from tokenbrake.config.limits import Holds
from tokenbrake.config.prices import FALLBACK_PRICE
from tokenbrake.engine.offers import make_offer
from tokenbrake.local.provider import prose
from tokenbrake.pricing import PriceBook

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GEMINI, CONVERSE = "/v1beta/models/gemini-2.5-flash:generateContent", "/model/anthropic.claude-sonnet-4-5/converse"
BLOB = "iVBORw0K" * 500_000
DATA_URL = f"data:image/png;base64,{BLOB}"
TEXT = prose(1000)


def tokens(path, body):
    return history_of(parse(path, body)).tokens


def user(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def parts(*given):
    return {"contents": [{"parts": list(given)}]}


IMAGES = {
    "chat": (CHAT, user({"type": "image_url", "image_url": {"url": DATA_URL}})),
    "beside an empty text": (CHAT, user({"type": "image_url", "text": "", "image_url": {"url": DATA_URL}})),
    "by address": (CHAT, user({"type": "image_url", "image_url": {"url": "https://example.com/a.png"}})),
    "screenshot": (
        RESPONSES,
        {"input": [{"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": DATA_URL}}]},
    ),
    "in a result": (
        MESSAGES,
        user({"type": "tool_result", "content": [{"type": "image", "source": {"type": "base64", "data": BLOB}}]}),
    ),
    "gemini": (GEMINI, parts({"inline_data": {"mime_type": "image/png", "data": BLOB}})),
    "deep in a tool's JSON": (
        GEMINI,
        parts({"functionResponse": {"response": {"pages": [{"inlineData": {"mimeType": "image/png", "data": BLOB}}]}}}),
    ),
    "converse": (CONVERSE, user({"toolResult": {"content": [{"image": {"source": {"bytes": BLOB}}}]}})),
    "a bare string": ("/model/amazon.titan-embed-image-v1/invoke", {"inputImage": BLOB}),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_has_a_bounded_estimate_at_any_depth(name):
    assert 1600 < tokens(*IMAGES[name]) < 3200


@pytest.mark.parametrize(("detail", "billed"), [("high", 2833 + 6 * 5667), ("low", 2833)])
def test_the_model_that_counts_an_image_33_times_is_held_for_that(detail, billed):
    images = [{"type": "image_url", "image_url": {"url": DATA_URL, "detail": detail}}] * 5
    request, price = parse(CHAT, user(*images)), PriceBook({}, FALLBACK_PRICE).find("gpt-4o-mini", "", 0)
    offer = make_offer(request, price, history_of(request).tokens, Holds(), editable=True)
    assert 1 <= offer.input / (5 * billed) < 1.1
    assert offer.modest_cap == Holds().default_output_cap


def test_audio_and_files_grow_with_their_size_up_to_a_bound():
    def estimates(data):
        audio, file = {"input_audio": {"data": data}}, {"file": {"file_data": f"data:application/pdf;base64,{data}"}}
        return tokens(CHAT, user({"type": "input_audio", **audio})), tokens(CHAT, user({"type": "file", **file}))

    for small, large in zip(estimates(BLOB[:100]), estimates(BLOB), strict=True):
        assert 400 < small < large < 60_100


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, {"tools": [{"type": "function", "function": {"description": TEXT}}]}),
        (CHAT, {"response_format": {"json_schema": {"description": TEXT}}}),
        (CHAT, {"messages": [{"role": "assistant", "reasoning_content": TEXT}]}),
        (CHAT, {"messages": [{"role": "assistant", "reasoning_details": [{"data": BLOB[:6000]}]}]}),
        (CHAT, b'{"messages": [{"role": "user", "content": "%s", "content": "Hi"}]}' % TEXT.encode()),
        ("/v1/completions", {"prompt": TEXT}),
        ("/v1/embeddings", {"input": [list(range(500))] * 2}),
        ("/v1/contextualizedembeddings", {"inputs": [[TEXT]]}),
        (RESPONSES, {"instructions": TEXT}),
        (RESPONSES, {"input": [{"type": "additional_tools", "role": "developer", "tools": [{"description": TEXT}]}]}),
        (RESPONSES, {"input": [{"type": "tool_search_output", "call_id": "c", "tools": [{"description": TEXT}]}]}),
        (RESPONSES, {"input": [{"type": "reasoning", "summary": [], "encrypted_content": BLOB[:6000]}]}),
        (RESPONSES, {"input": [{"type": "item_reference", "id": "msg_1"}] * 4}),
        (MESSAGES, {"system": [{"type": "text", "text": TEXT}]}),
        (MESSAGES, user({"type": "document", "source": {"type": "text", "data": TEXT}})),
        (MESSAGES, user({"type": "thinking", "thinking": "", "signature": BLOB[:6000]})),
        (MESSAGES, {"tools": [{"type": "text_editor_20250728", "name": "edit"}], "system": TEXT[:1400]}),
        (GEMINI, {"system_instruction": {"parts": [{"text": TEXT}]}}),
        (GEMINI, parts({"functionCall": {"name": "f"}, "thoughtSignature": BLOB[:6000]})),
        (CONVERSE, user({"guardContent": {"text": {"text": TEXT}}})),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_thousand_tokens_are_counted_wherever_they_stand(path, body):
    assert 1000 <= tokens(path, body) < 1300


def capped(path, body, cap):
    request = parse(path, body)
    request.set_output_cap(cap)
    return json.loads(request.encode())


@pytest.mark.parametrize(
    ("path", "model", "field"),
    [
        (CHAT, "gpt-5", "max_completion_tokens"),
        (CHAT, "deepseek-chat", "max_tokens"),
        ("/openai/deployments/d/chat/completions?api-version=2025-01-01", "", "max_completion_tokens"),
        ("/openai/deployments/d/chat/completions?api-version=2024-02-01", "", "max_tokens"),
    ],
)
def test_a_new_cap_goes_in_the_field_that_the_server_knows(path, model, field):
    assert capped(path, {"model": model}, 50) == {"model": model, field: 50}


@pytest.mark.parametrize("given", [0, -1, "5", 5.5, True])
def test_a_cap_that_a_server_may_ignore_is_no_cap(given):
    assert parse(CHAT, {"max_tokens": given}).output_cap is None


def test_both_cap_fields_are_lowered_and_neither_is_raised():
    body = {"max_tokens": 900, "max_completion_tokens": 10}
    assert parse(CHAT, body).output_cap == 900
    assert capped(CHAT, body, 50) == {"max_tokens": 50, "max_completion_tokens": 10}


def test_a_fallbacks_own_cap_is_held_for_and_lowered():
    fallback = {"model": "second", "max_tokens": 9000, "thinking": {"type": "enabled", "budget_tokens": 5000}}
    body = {"max_tokens": 100, "fallbacks": [fallback, {"model": "third", "max_tokens": 20}]}
    assert parse(MESSAGES, body).output_cap == 9000
    assert capped(MESSAGES, body, 2000)["fallbacks"] == [{"model": "second"}, {"model": "third", "max_tokens": 20}]


def test_an_older_claude_gets_nothing_that_only_newer_ones_take():
    newer = {"thinking": {"type": "between_tools"}, "output_config": {"effort": "max"}, "fallbacks": "default"}
    request = parse(MESSAGES, {"model": "claude-opus-5", "speed": "fast", **newer})
    request.switch_model(ModelTarget(model="claude-haiku-4-5"))
    assert json.loads(request.encode()) == {"model": "claude-haiku-4-5"}


def test_choices_multiply_the_output():
    assert parse(CHAT, {"n": 3}).choices == 3
    assert parse("/v1/completions", {"prompt": ["a", "b"], "best_of": 3}).choices == 6
    assert parse(GEMINI, {"generation_config": {"candidate_count": 2}}).choices == 2


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (RESPONSES, {"previous_response_id": "resp_1"}),
        (RESPONSES, {"conversation": {"id": "conv_1"}}),
        (MESSAGES, {"thread": {"type": "continue", "previous_message_id": "msg_1"}}),
    ],
)
def test_a_chained_request_hides_input_and_is_never_trimmed(path, body):
    request = parse(path, body)
    assert (request.hides_input, request.can_trim()) == (True, False)


def test_no_notice_follows_a_reply_that_the_model_is_to_continue():
    request = parse(MESSAGES, {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "("}]})
    assert not request.add_notice("Stop.", 2)
    assert request.encode() is None


def test_a_notice_turns_a_bare_input_into_messages():
    request = parse(RESPONSES, {"input": "Hi"})
    assert request.add_notice("Stop.", 1)
    assert json.loads(request.encode())["input"] == [{"role": "user", "content": text} for text in ("Hi", "Stop.")]
