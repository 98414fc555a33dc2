"""However a call is spelt it is metered or refused, and however a reply is spelt it arrives and is billed."""

import gzip
import json
import re
import zlib
from contextlib import closing
from http.client import HTTPConnection

import pytest
import zstandard

from tests.support.gateway import CHAT_PATH, new_id, question, total
from tests.support.upstream import call
from tokenbrake.local.provider import prose
from tokenbrake.wire import limits

NO_ROOM = {"budgets": [{"scope": "session", "tokens": 1}]}
BODY = json.dumps(question()).encode()
GEMINI_PATH = "/v1beta/models/gemini-2.5-flash:generateContent"


def connect(gateway):
    return closing(HTTPConnection(gateway.url.removeprefix("http://"), timeout=30))


def reason(reply):
    return reply.status, reply.headers.get("x-tokenbrake-reason")


def with_field(text):
    return BODY[:-1] + b", " + text + b"}"


def assert_billed_exactly(gateway, body, **options):
    session, before = new_id(), gateway.provider.bill.total
    assert gateway.post(body, session, **options).status == 200
    assert total(gateway.ledger(session)) == gateway.provider.bill.total - before > 0


def test_every_spelling_of_a_path_meets_the_budget(gateway):
    gateway.use_policy(NO_ROOM)
    for path in (
        "/chat/completions",
        "/team/a/openai/v1/chat/completions",
        "//v1//chat///completions//",
        "/v1/chat/%63ompletions",
        "/v1%2Fchat%2fcompletions",
        "/v1/chat/%2563ompletions",
        "/V1/Chat/COMPLETIONS",
        "/v1/models/../chat/./completions",
        "/v1/chat/completions/x/..",
        "/v1/chat/completions;v=1",
        "/v1/chat/completions%20",
        "/v1/chat/completions?path=/v1/models",
        "/v1/chat/completions?x=/tokenbrake/doctor&y",
        "/v1/files/chat/completions",
        "/openai/deployments/main/chat/completions?api-version=2024-10-21",
        "/v1beta/models/gemini-2.5-flash%3AgenerateContent",
        "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Ainference-profile%2Fus.amazon.nova-lite-v1%3A0/converse",
    ):
        assert reason(gateway.post(BODY, new_id(), path)) == (429, "budget_spent"), path
    assert not gateway.provider.calls


def test_every_method_that_brings_a_body_meets_the_budget(gateway):
    gateway.use_policy(NO_ROOM)
    for method in ("PUT", "PATCH", "GET", "DELETE"):
        with connect(gateway) as connection:
            connection.request(method, CHAT_PATH, BODY)
            assert connection.getresponse().status == 429, method


def test_every_spelling_of_a_body_is_billed_exactly(gateway):
    halves = BODY[:40], BODY[40:]
    for body, headers in (
        (BODY, {"content-type": "text/plain"}),
        (BODY, {"content-type": "multipart/form-data; boundary=x"}),
        (b"\xef\xbb\xbf" + BODY, {}),
        (b"\r\n " + BODY.replace(b", ", b",\r\n\t") + b"\r\n", {}),
        (BODY.replace(b'"messages"', rb'"m\u0065ssages"'), {}),
        (with_field(b'"model": "gpt-4o"'), {}),
        (gzip.compress(BODY), {"content-encoding": "gzip"}),
        (b"".join(map(gzip.compress, halves)), {"content-encoding": "gzip"}),
        (zstandard.compress(BODY), {"content-encoding": "zstd"}),
    ):
        assert_billed_exactly(gateway, body, headers=headers)
        assert gateway.provider.calls[-1].raw == body


@pytest.mark.parametrize("encoding", ["chunked", "gzip", "zstd"])
def test_a_chunked_or_compressed_upload_gets_its_cap(gateway, encoding):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 300}]})
    gateway.answer_with(tokens=1000)
    session = new_id()
    body = {"chunked": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}[encoding](BODY)
    headers = {"x-session-id": session} | ({} if encoding == "chunked" else {"content-encoding": encoding})
    with connect(gateway) as connection:
        connection.request("POST", CHAT_PATH, iter((body[:9], body[9:])), headers)
        reply = connection.getresponse()
        assert (reply.status, reply.getheader("x-tokenbrake-action")) == (200, "clamp")
        reply.read()
    assert 250 < total(gateway.ledger(session)) == gateway.provider.bill.total <= 300


def test_lone_surrogates_and_huge_numbers_survive_an_edit(gateway):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 500}]})
    message = rb'{"role":"user","content":"cut \ud83d and \ude42, whole \ud83d\ude42, plain \\ud83d"}'
    numbers = b'"seed":%d,"top_p":1e999,"metadata":{"n":-%d}' % (2**70, 10**400)
    body = b'{"model":"gpt-4o","max_tokens":%d,"messages":[%s],%s}' % (10**30, message, numbers)
    assert_billed_exactly(gateway, body)
    (arrived,) = gateway.provider.calls
    assert arrived.output_cap < 500
    assert arrived.body == {**json.loads(body), "max_tokens": arrived.output_cap}


def test_a_body_that_servers_could_read_in_two_ways_is_refused(gateway):
    for body, path, cause in (
        (with_field(b'"max_tokens": 5, "max_tokens": 9000'), CHAT_PATH, "'max_tokens' appears twice"),
        (with_field(b'"messages": []'), CHAT_PATH, "'messages' appears twice"),
        (with_field(b'"Max_Tokens": 9000'), CHAT_PATH, "must be written 'max_tokens'"),
        (b'{"generationConfig": {"maxOutputTokens": 5, "maxOutputTokens": 9}}', GEMINI_PATH, "appears twice"),
        (b'{"generationConfig": {"maxOutputTokens": 5, "max_output_tokens": 9}}', GEMINI_PATH, "both"),
    ):
        reply = gateway.post(body, path=path)
        assert reason(reply) == (400, "malformed_request")
        assert cause in reply.body.decode()
    assert not gateway.provider.calls


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        (CHAT_PATH, {"error": {"type": "invalid_request_error", "param": None, "code": "malformed_request"}}),
        ("/v1/responses", {"error": {"type": "invalid_request_error", "param": None, "code": "malformed_request"}}),
        ("/v1/messages", {"type": "error", "error": {"type": "invalid_request_error"}}),
        (GEMINI_PATH, {"error": {"code": 400, "status": "INVALID_ARGUMENT"}}),
        ("/model/amazon.nova-lite-v1:0/converse", {}),
    ],
)
def test_malformed_json_gets_a_400_in_the_formats_own_shape(gateway, path, shape):
    for body in (b"", BODY[:-1], BODY + BODY, b"[]", b"null", b'{"a": "\xff"}', BODY.decode().encode("utf-16")):
        reply = gateway.post(body, path=path)
        error = json.loads(reply.body)
        assert "tokenbrake" in error.get("error", error).pop("message")
        assert (reply.status, error) == (400, shape)
        assert reply.headers.get("x-amzn-errortype") == (None if shape else "ValidationException")
    assert not gateway.provider.rejections


def test_an_encoding_that_is_unknown_or_untrue_is_refused(gateway):
    assert reason(gateway.post(BODY, headers={"content-encoding": "br"})) == (415, "unsupported_encoding")
    assert reason(gateway.post(BODY, headers={"content-encoding": "gzip"})) == (400, "malformed_request")


def test_a_body_past_the_limit_is_refused_before_it_is_sent(gateway):
    with connect(gateway) as connection:
        connection.request("POST", CHAT_PATH, b"{", {"content-length": str(limits.MAX_BODY_BYTES + 1)})
        reply = connection.getresponse()
        assert reply.status == 413
        assert b"64 MB" in reply.read()


def test_each_other_limit_is_named_in_its_refusal(gateway):
    bomb = zstandard.compress(with_field(b'"pad": "%s"' % (b" " * limits.MAX_BODY_BYTES)))
    for body, headers, status, cause in (
        (bomb, {"content-encoding": "zstd"}, 413, "64 MB"),
        (with_field(b'"x": [%s0]' % (b"0," * limits.MAX_COMMAS)), {}, 413, "1,000,000 commas"),
        (question(messages=[{}] * (limits.MAX_HISTORY_ITEMS + 1)), {}, 413, "100,000 entries"),
        (with_field(b'"x": ' + b"[" * 100_000 + b"]" * 100_000), {}, 400, "256 levels"),
        (question(model="m" * (limits.MAX_ID_CHARS + 1)), {}, 400, "2,048 characters"),
    ):
        reply = gateway.post(body, headers=headers)
        assert (reply.status, cause in reply.body.decode()) == (status, True), cause
    assert not gateway.provider.calls


def test_calls_within_the_limits_are_billed_exactly(gateway):
    depth = limits.MAX_NESTING - 1
    assert_billed_exactly(gateway, with_field(b'"x": ' + b"[" * depth + b"]" * depth))
    assert_billed_exactly(gateway, question(model="m" * limits.MAX_ID_CHARS, max_tokens=20))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "QUJD" * (9 << 20)}}
    assert_billed_exactly(gateway, question(messages=[{"role": "user", "content": [image]}]))


def test_model_lists_and_token_counts_pass_free(gateway):
    gateway.use_policy({**NO_ROOM, "unmetered": "deny"})
    messages = {**question(), "model": "claude-sonnet-4-5"}
    for reply in (
        call(f"{gateway.url}/v1/models", None),
        gateway.post(messages, path="/v1/messages/count_tokens?beta=true"),
        gateway.post({"model": "gpt-4o", "input": "Hello"}, path="/v1/responses/input_tokens"),
        gateway.post({"contents": [{"parts": [{"text": "Hi"}]}]}, path="/v1beta/models/gemini-2.5-flash:countTokens"),
    ):
        assert (reply.status, "x-tokenbrake-session" in reply.headers) == (200, False)


def unmetered_count(gateway, label):
    return sum(map(float, re.findall(rf'^tokenbrake_unmetered\w*_total\S*"{label}"\S* (\S+)', gateway.metrics(), re.M)))


@pytest.mark.parametrize(
    ("label", "path"),
    [
        ("files", "/v1/files"),
        ("images", "/v1/images/generations"),
        ("audio", "/v1/audio/transcriptions"),
        ("batches", "/v1/messages/batches"),
        ("other", "/v1beta/interactions"),
    ],
)
def test_an_unmetered_endpoint_passes_and_is_counted(gateway, label, path):
    before = unmetered_count(gateway, label)
    assert b"nothing at" in gateway.post(b"\xff not JSON", path=path).body
    assert unmetered_count(gateway, label) == before + 1


def test_an_upload_larger_than_envoys_buffer_passes(gateway):
    assert b"nothing at" in gateway.post(bytes(limits.MAX_BODY_BYTES + limits.MB), path="/v1/files").body


def test_a_policy_can_deny_unmetered_endpoints(gateway):
    gateway.use_policy({"unmetered": "deny"})
    assert reason(gateway.post(b"{}", path="/v1/images/generations")) == (403, "unmetered_denied")


def test_a_websocket_upgrade_on_a_metered_path_is_declined_with_the_status_that_clients_fall_back_on(gateway):
    upgrade = {"connection": "Upgrade", "upgrade": "websocket", "sec-websocket-version": "13"}
    reply = call(f"{gateway.url}/v1/responses", None, {**upgrade, "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA=="})
    assert reply.status == 426


def test_an_offer_of_http2_in_an_upgrade_header_is_an_ordinary_call(gateway):
    """Java's HttpClient sends these with every plain-text request."""
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAEAAEAAAAIAAAAA"}
    assert_billed_exactly(gateway, BODY, headers=offer)


@pytest.mark.parametrize(
    ("chunks", "headers"),
    [
        ([b"<html>", b"Not JSON at all.</html>"], {}),
        ([b'{"choices": [{"message": {"content": "Cut sho'], {}),
        ([b"data: {broken\n\n", b"data: \xff\xfe\n\n"], {"content-type": "text/event-stream"}),
        ([b"\x1b\x03 pretend brotli"], {"content-encoding": "br"}),
        ([gzip.compress(b'{"usage": {}}' * 99)[:20], b"damaged" * 9], {"content-encoding": "gzip"}),
    ],
)
def test_an_unreadable_reply_arrives_whole_and_is_billed_by_estimate(gateway, chunks, headers):
    gateway.answer_with(verbatim=chunks, headers=headers, gap=0.01)
    session = new_id()
    reply = gateway.post(BODY, session)
    assert (reply.status, reply.body) == (200, b"".join(chunks))
    assert gateway.ledger(session)["usage"]["input"] == gateway.provider.bill.input


def test_a_reply_past_the_event_limit_arrives_whole_and_is_metered_from_its_ends(gateway):
    message = {"content": "Here.", "audio": {"data": "QUJD" * (limits.MAX_EVENT_BYTES // 4)}}
    body = json.dumps({"choices": [{"message": message}], "usage": {"prompt_tokens": 7, "completion_tokens": 900}})
    gateway.answer_with(verbatim=[body.encode()])
    session = new_id()
    assert gateway.post(BODY, session).body == body.encode()
    assert total(gateway.ledger(session)) == 907


@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_that_is_compressed_unasked_is_billed_exactly(gateway, stream):
    text, session = prose(1), new_id()
    gateway.answer_with(text=text, tokens=50, gzip=True)
    reply = gateway.post(question(stream=stream), session, headers={"accept-encoding": "gzip, br"})
    assert gateway.provider.calls[0].headers["accept-encoding"] == "identity"
    is_packed = reply.headers.get("content-encoding") == "gzip"
    assert text in (zlib.decompress(reply.body, 31) if is_packed else reply.body).decode()
    assert total(gateway.ledger(session)) == gateway.provider.bill.total
