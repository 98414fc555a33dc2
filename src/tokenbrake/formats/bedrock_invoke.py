"""Bedrock InvokeModel: each model's native body and reply, inside Bedrock's paths, frames and token counts."""

import binascii
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from msgspec import Raw
from msgspec.structs import replace

from tokenbrake.formats.anthropic import MessagesMeter, MessagesRequest
from tokenbrake.formats.bedrock_converse import (
    MODEL,
    MODEL_PATH,
    BedrockFormat,
    ConverseMeter,
    ConverseRequest,
    exception_frame,
    is_streamed,
)
from tokenbrake.formats.draft import Draft
from tokenbrake.formats.media import Media
from tokenbrake.formats.meter import Meter, MeterFactory
from tokenbrake.formats.openai_chat import ChatMeter, ChatRequest
from tokenbrake.formats.request import Request
from tokenbrake.model import Refusal, Usage
from tokenbrake.wire import json
from tokenbrake.wire.document import Document, Path
from tokenbrake.wire.eventstream import EXCEPTION
from tokenbrake.wire.json import Object, as_count, as_object, objects

_PATH = re.compile(MODEL_PATH + r"invoke(-with-response-stream)?$")
_METRICS = ("inputTokenCount", "outputTokenCount", "cacheReadInputTokenCount", "cacheWriteInputTokenCount")
_HEADERS = tuple(
    f"x-amzn-bedrock-{kind}-token-count" for kind in ("input", "output", "cache-read-input", "cache-write-input")
)
_BASE64 = re.compile(r"(?:data:[^,]{,64},)?[A-Za-z0-9+/]+=*")
_SHORTEST_IMAGE = 4096
_NOVA_EVENTS = ("contentBlockStart", "contentBlockDelta", "messageStop", "metadata")
_TEXT_KEYS = ("outputText", "generation", "completion", "text")
_LIST_KEYS = ("results", "outputs", "generations", "completions", "choices")


class NovaMeter(ConverseMeter):
    def read_event(self, event: Object, name: str) -> None:
        super().read_event(next((as_object(event[key]) for key in _NOVA_EVENTS if key in event), event), name)


class PromptMeter(ConverseMeter):
    """The older models, which take one prompt and give one text."""

    def read_event(self, event: Object, name: str) -> None:
        entries = [entry for key in _LIST_KEYS for entry in objects(event.get(key))] or [event]
        for entry in entries:
            holder = as_object(entry.get("data")) or entry
            self.draft.say(next((holder[key] for key in _TEXT_KEYS if key in holder), ""))
        prompt = as_count(event.get("inputTextTokenCount") or event.get("prompt_token_count"))
        output = as_count(event.get("generation_token_count") or event.get("totalOutputTextTokenCount"))
        output += sum(as_count(entry.get("tokenCount")) for entry in entries)
        if prompt or output:
            so_far = self.usage or Usage()
            self.usage = Usage(prompt or so_far.input, output or so_far.output)


class InvokeMeter(Meter):
    """Bedrock's own counts come first: the stream's metrics or the headers, and only then the model's."""

    def __init__(self, headers: Mapping[str, str], native: MeterFactory) -> None:
        super().__init__(headers)
        self._native = native({})
        self._native.draft, self._native.is_stream = self.draft, self.is_stream
        self._counts = [headers.get(name) for name in _HEADERS]
        self._service_tier = headers.get("x-amzn-bedrock-service-tier", "")
        self._update_usage()
        self.usage_is_final = self.usage is not None and not self.is_stream

    def read_event(self, event: Object, name: str) -> None:
        if name == EXCEPTION:
            self.failed = True
            return
        native = self._native
        event = _unwrapped(event) if self.is_stream else event
        reported = native.usage
        native.read_event(event, "")
        self.model, self.failed, self._stopped = native.model, native.failed, native.usage is not None
        if metrics := as_object(event.get("amazon-bedrock-invocationMetrics")):
            self._counts = [metrics.get(key) for key in _METRICS]
        if metrics or native.usage is not reported:
            self._update_usage()
        if metrics:
            self._finish()

    def _update_usage(self) -> None:
        self.usage = own = self._native.usage
        if self._counts[0] is None and self._counts[1] is None:
            return
        own = own or Usage()
        uncached, output, read, write = map(as_count, self._counts)
        read, write = read or own.cache_read, write or own.cache_write
        self.usage = replace(
            own,
            input=uncached + read + write,
            output=output,
            cache_read=read,
            cache_write=write,
            service_tier=self._service_tier or own.service_tier,
        )

    def _error_event(self, refusal: Refusal) -> bytes:
        return exception_frame(refusal)


def _unwrapped(frame: Object) -> Object:
    try:
        return as_object(json.loads(binascii.a2b_base64(json.as_text(frame.get("bytes")))))
    except json.UNREADABLE:
        return {}


class _Invocation(Request):
    """Comes before a native request's class, to take the model and the streaming from the path."""

    _model_in_path = MODEL
    _native_meter: ClassVar[type[Meter]]

    @property
    def meter(self) -> MeterFactory:
        return partial(InvokeMeter, native=self._native_meter)

    def __init__(self, path: str, document: Document) -> None:
        super().__init__(path, document)
        self.stream = is_streamed(path)

    def ask_for_usage(self) -> None:
        """Bedrock adds its own counts to every stream."""


class ClaudeInvocation(_Invocation, MessagesRequest):
    _native_meter = MessagesMeter


class NovaInvocation(_Invocation, ConverseRequest):
    _native_meter = NovaMeter
    _cap_paths = tuple(("inferenceConfig", name) for name in ("maxTokens", "max_new_tokens", "max_tokens"))


class ChatInvocation(_Invocation, ChatRequest):
    _native_meter = ChatMeter


class PromptInvocation(_Invocation):
    _native_meter = PromptMeter
    _is_dialogue = False
    _cap_paths: tuple[Path, ...] = (
        ("max_tokens",),
        ("max_gen_len",),
        ("maxTokens",),
        ("max_tokens_to_sample",),
        ("textGenerationConfig", "maxTokenCount"),
    )

    def can_disable_tools(self) -> bool:
        return False

    def can_switch_model(self) -> bool:
        """Each of these models has a body of its own."""
        return False

    def _split_history(self, history: Any) -> list[Raw]:
        return [json.to_raw(self._document.fields)]

    def _read_settings(self, fields: Object) -> None:
        self.choices = max(as_count(fields.get("num_generations") or fields.get("numResults")), 1)
        # Each rejects the others' names for the cap, so only one that the client gave can be lowered.
        self.can_cap_output = bool(self._given_caps())

    def _read_cap(self) -> int | None:
        return 0 if "embed" in self.model else super()._read_cap()

    def _read_item(self, draft: Draft, item: Any) -> None:
        for text in _texts(item):
            # These bodies carry an image as a bare string, under a key of each model's own.
            if len(text) > _SHORTEST_IMAGE and _BASE64.fullmatch(text):
                draft.attach(Media("image", text, inline=True))
            else:
                draft.say(text)


def _texts(value: Any) -> list[str]:
    if type(value) in (dict, list):
        return [text for member in (value.values() if type(value) is dict else value) for text in _texts(member)]
    return [value] if type(value) is str else []


class Invoke(BedrockFormat):
    name = "bedrock-invoke"

    def meters(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def path_for(self, document: Document) -> str | None:
        return None

    def _request(self, path: str, document: Document) -> Request:
        fields = document.fields
        if "messages" not in fields:
            return PromptInvocation(path, document)
        if "anthropic_version" in fields:
            return ClaudeInvocation(path, document)
        is_nova = "schemaVersion" in fields or "inferenceConfig" in fields or ".nova" in MODEL.read(path)
        return NovaInvocation(path, document) if is_nova else ChatInvocation(path, document)
