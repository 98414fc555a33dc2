import json
import random

import pytest

from tests.formats.clients import CLIENTS, conversation, parse
from tokenbrake.config.degrade import ModelTarget
from tokenbrake.formats.routes import Kind, recognise, route
from tokenbrake.model import RefusedError

VERTEX = "/v1/projects/p/locations/us-east5/publishers"
ARN = "arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-lite-v1:0"


@pytest.mark.parametrize(
    ("path", "name", "model", "stream"),
    [
        ("/v1beta/openai/chat/completions", "openai-chat", "in-body", False),
        ("/openai/deployments/my%20one/chat/completions?api-version=1", "openai-chat", "my one", False),
        (f"{VERTEX}/mistralai/models/mistral-small:rawPredict", "openai-chat", "mistral-small", False),
        ("/v1/responses/compact", "openai-responses", "in-body", False),
        ("/v1/multimodalembeddings", "openai-embeddings", "in-body", False),
        ("/anthropic/v1/messages?beta=true", "anthropic", "in-body", False),
        (f"{VERTEX}/anthropic/models/claude-opus-4@20250514:rawPredict", "anthropic", "claude-opus-4@20250514", False),
        (f"{VERTEX}/google/models/gemini-2.5-pro:streamGenerateContent?alt=sse", "gemini", "gemini-2.5-pro", True),
        ("/v1beta/tunedModels/mine:generateContent", "gemini", "mine", False),
        (f"/model/{ARN}/converse-stream", "bedrock-converse", ARN, True),
        (f"/aws/model/{ARN.replace('/', '%2F').replace(':', '%3A')}/invoke", "bedrock-invoke", ARN, False),
        ("/model/a%0Ab/invoke-with-response-stream", "bedrock-invoke", "a\nb", True),
    ],
)
def test_metered_paths(path, name, model, stream):
    found, request = route("POST", path), parse(path, {"model": "in-body"})
    assert (found.kind, found.format.name, request.model, request.stream) == (Kind.METERED, name, model, stream)


@pytest.mark.parametrize(
    ("method", "path", "kind", "label"),
    [
        ("GET", "/v1/models/gpt-4o", Kind.FREE, ""),
        ("GET", "/v1/chat/completions?limit=5", Kind.FREE, ""),
        ("GET", "/v1/responses/resp_1/input_items", Kind.FREE, ""),
        ("POST", "/v1/conversations/conv_1/items", Kind.FREE, ""),
        ("POST", f"/model/{ARN}/count-tokens", Kind.FREE, ""),
        ("POST", f"{VERTEX}/anthropic/models/count-tokens:rawPredict", Kind.FREE, ""),
        ("GET", "/v1/responses/resp_1?stream=true", Kind.FETCH, ""),
        ("POST", "/v1/responses/resp_1/cancel", Kind.FETCH, ""),
        ("POST", "/v1beta/models/gemini-2.5-pro:batchGenerateContent", Kind.UNMETERED, "batches"),
        ("POST", "/v1beta/models/imagen-4:predict", Kind.UNMETERED, "images"),
        ("GET", "/v1/realtime?model=gpt-realtime", Kind.UNMETERED, "realtime"),
        ("POST", "/v1beta/models/gemini-embedding-001:batchEmbedContents", Kind.UNMETERED, "other"),
        ("POST", "/v1/threads/thread_1/messages", Kind.UNMETERED, "other"),
    ],
)
def test_other_paths(method, path, kind, label):
    found = route(method, path)
    assert (found.kind, found.label) == (kind, label)


def test_a_switch_of_model_keeps_the_rest_of_the_path():
    request = parse("/aws/model/big%3A0/converse-stream?trace=a%20b", {"messages": []})
    request.switch_model(ModelTarget(model="profile/small:0"))
    assert request.path == "/aws/model/profile%2Fsmall%3A0/converse-stream?trace=a%20b"


@pytest.mark.parametrize("name", ["chat", "responses", "anthropic", "gemini", "converse"])
def test_a_saved_body_is_recognised(name):
    wire_format, path = recognise(json.dumps(conversation(name, random.Random(name), 2).body).encode())
    assert wire_format.name == route("POST", path).format.name == CLIENTS[name][0].format


def test_a_saved_body_of_no_format_is_refused():
    with pytest.raises(RefusedError, match="no `messages`"):
        recognise(b'{"hello": 1}')
