"""Each format's official Python SDK, through Envoy."""

import json

import anthropic
import boto3
import botocore.exceptions
import openai
import pytest
from google import genai

from tests.support.gateway import new_id, total
from tokenbrake.local.provider import prose

BEDROCK_MODEL = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


class Sdk:
    """`plain` returns the reply's text, and `stream` yields it. `attempts` counts HTTP requests."""

    attempts = 0

    def __init__(self, url):
        self.session, self.prompt = new_id(), prose(20)
        self.headers = {"x-session-id": self.session}
        self.messages = [{"role": "user", "content": self.prompt}]
        self.hooks = {"request": [self.count_attempt]}
        self.client = self.connect(url)

    def count_attempt(self, *_, **__):
        self.attempts += 1


class Chat(Sdk):
    error = openai.APIError

    def connect(self, url):
        http = openai.DefaultHttpxClient(event_hooks=self.hooks)
        return openai.OpenAI(base_url=f"{url}/v1", api_key="key", default_headers=self.headers, http_client=http)

    def plain(self):
        return self.client.chat.completions.create(model="gpt-4o", messages=self.messages).choices[0].message.content

    def stream(self):
        for chunk in self.client.chat.completions.create(model="gpt-4o", messages=self.messages, stream=True):
            yield chunk.choices[0].delta.content or ""


class Responses(Chat):
    def plain(self):
        return self.client.responses.create(model="gpt-5", input=self.prompt).output_text

    def stream(self):
        with self.client.responses.stream(model="gpt-5", input=self.prompt) as events:
            yield from (event.delta for event in events if event.type == "response.output_text.delta")


class Embeddings(Chat):
    def plain(self):
        return self.client.embeddings.create(model="text-embedding-3-small", input=[self.prompt, "two"]).data


class Messages(Sdk):
    error, model = anthropic.APIStatusError, "claude-sonnet-4-5"

    def connect(self, url):
        return anthropic.Anthropic(base_url=url, api_key="key", **self.options())

    def options(self):
        return {"default_headers": self.headers, "http_client": anthropic.DefaultHttpxClient(event_hooks=self.hooks)}

    def plain(self):
        return self.client.messages.create(model=self.model, max_tokens=300, messages=self.messages).content[0].text

    def stream(self):
        with self.client.messages.stream(model=self.model, max_tokens=300, messages=self.messages) as events:
            yield from events.text_stream


class MessagesOnVertex(Messages):
    model = "claude-sonnet-4-5@20250929"

    def connect(self, url):
        account = {"region": "global", "project_id": "project", "access_token": "token"}
        return anthropic.AnthropicVertex(base_url=f"{url}/v1", **account, **self.options())


class Gemini(Sdk):
    error = genai.errors.APIError

    def connect(self, url):
        options = {"base_url": url, "headers": self.headers, "client_args": {"event_hooks": self.hooks}}
        return genai.Client(api_key="key", http_options=options)

    def plain(self):
        return self.client.models.generate_content(model="gemini-2.5-flash", contents=self.prompt).text

    def stream(self):
        for chunk in self.client.models.generate_content_stream(model="gemini-2.5-flash", contents=self.prompt):
            yield chunk.text


class Converse(Sdk):
    error = botocore.exceptions.ClientError
    aws = boto3.Session("AKIDEXAMPLE", "secret", region_name="us-east-1")

    def connect(self, url):
        client = self.aws.client("bedrock-runtime", endpoint_url=url)
        client.meta.events.register("before-sign", self.add_headers)
        client.meta.events.register("before-send", self.note_sent)
        return client

    def add_headers(self, request, **_):
        for name, value in self.headers.items():
            request.headers[name] = value

    def note_sent(self, request, **_):
        self.sent = request
        self.count_attempt()

    def arguments(self):
        messages = [{"role": "user", "content": [{"text": self.prompt}]}]
        return {"modelId": BEDROCK_MODEL, "messages": messages, "inferenceConfig": {"maxTokens": 300}}

    def plain(self):
        return self.client.converse(**self.arguments())["output"]["message"]["content"][0]["text"]

    def stream(self):
        for event in self.client.converse_stream(**self.arguments())["stream"]:
            yield event.get("contentBlockDelta", {}).get("delta", {}).get("text", "")


class Invoke(Converse):
    def arguments(self):
        body = {"anthropic_version": "bedrock-2023-05-31", "max_tokens": 300, "messages": self.messages}
        return {"modelId": BEDROCK_MODEL, "body": json.dumps(body)}

    def plain(self):
        return json.load(self.client.invoke_model(**self.arguments())["body"])["content"][0]["text"]

    def stream(self):
        for event in self.client.invoke_model_with_response_stream(**self.arguments())["body"]:
            yield json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "")


GENERATING = [Chat, Responses, Messages, MessagesOnVertex, Gemini, Converse, Invoke]


def budget(tokens):
    return {"budgets": [{"scope": "session", "tokens": tokens}]}


def assert_billed_exactly(gateway, sdk, **cache):
    bill, record = gateway.provider.bill, gateway.ledger(sdk.session)
    assert record["usage"] == {"input": bill.input, "output": bill.output, "cache_read": 0, "cache_write": 0, **cache}
    assert record["calls"] == bill.calls == 1
    assert record["usd"] > 0


@pytest.mark.parametrize("kind", GENERATING)
@pytest.mark.parametrize("way", ["plain", "stream"])
def test_a_call_is_answered_and_billed_exactly(gateway, kind, way):
    sdk, text = kind(gateway.url), "Hello, 世界 🙂." + prose(30)
    gateway.answer_with(text=text, cache_read=11)
    assert "".join(getattr(sdk, way)()) == text
    assert_billed_exactly(gateway, sdk, cache_read=11)


def test_embeddings_are_billed_exactly(gateway):
    sdk = Embeddings(gateway.url)
    assert [len(each.embedding) for each in sdk.plain()] == [16, 16]
    assert_billed_exactly(gateway, sdk)


@pytest.mark.parametrize(
    ("kind", "way"), [(Embeddings, "plain"), *((kind, way) for kind in GENERATING for way in ("plain", "stream"))]
)
def test_a_refusal_raises_our_message_and_is_not_retried(gateway, kind, way):
    gateway.use_policy(budget(10))
    sdk = kind(gateway.url)
    with pytest.raises(sdk.error, match="tokenbrake: the session budget of 10 tokens is spent"):
        list(getattr(sdk, way)())
    assert sdk.attempts == 1
    assert not gateway.provider.calls


@pytest.mark.parametrize("kind", [Chat, Messages])
def test_a_passing_refusal_is_retried_until_it_passes(gateway, kind):
    gateway.use_policy({"rates": [{"scope": "session", "requests": 1, "per": "second"}]})
    sdk = kind(gateway.url)
    while sdk.attempts == len(gateway.provider.calls) < 10:
        assert sdk.plain()
    assert sdk.attempts > len(gateway.provider.calls)


@pytest.mark.parametrize(("kind", "compressed"), [*((kind, False) for kind in GENERATING), (Messages, True)])
def test_a_cut_raises_our_message_after_the_text_so_far(gateway, kind, compressed):
    gateway.use_policy(budget(400))
    gateway.answer_with(text="Once", tokens=5000, ignore_cap=True, gap=0.0005, gzip=compressed)
    sdk, received = kind(gateway.url), []
    with pytest.raises(sdk.error, match="tokenbrake: the reply was cut because the session budget"):
        received.extend(sdk.stream())
    assert "".join(received).startswith("Once")
    assert 250 < len("".join(received).split()) < 700
    assert sdk.attempts == 1
    assert 350 < total(gateway.ledger(sdk.session)) < 800


@pytest.mark.parametrize("kind", [Converse, Invoke])
def test_a_signed_request_arrives_as_it_was_signed(gateway, kind):
    gateway.use_policy(budget(1000))
    sdk = kind(gateway.url)
    sdk.headers |= {"x-user-id": "ada", "accept-encoding": "gzip"}
    sdk.plain()
    (arrived,) = gateway.provider.calls
    signed = arrived.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert {"x-session-id", "x-user-id", "accept-encoding"} <= set(signed)
    for name in {*signed, "authorization"} - {"host"}:
        sent = sdk.sent.headers[name]
        assert arrived.headers[name] == (sent.decode() if isinstance(sent, bytes) else sent)
    assert (arrived.raw, gateway.url + arrived.path) == (sdk.sent.body, sdk.sent.url)


@pytest.mark.parametrize("kind", [Converse, Invoke])
def test_a_signed_request_is_refused_where_another_would_get_a_lower_cap(gateway, kind):
    gateway.use_policy(budget(250))
    sdk = kind(gateway.url)
    with pytest.raises(sdk.error, match="budget of 250 tokens is spent"):
        sdk.plain()
    unsigned = gateway.post(sdk.sent.body, new_id(), sdk.sent.url.removeprefix(gateway.url))
    assert unsigned.headers["x-tokenbrake-action"] == "clamp"
    assert [call.output_cap < 250 for call in gateway.provider.calls] == [True]
