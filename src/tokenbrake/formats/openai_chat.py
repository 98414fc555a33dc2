"""OpenAI Chat Completions and its compatibles, and the text completions that came before it."""

import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

from msgspec import Raw

from tokenbrake.formats.draft import Call, Draft, role_of
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.openai import OpenAIFormat, OpenAIRequest, error_body, read_usage
from tokenbrake.formats.openai_embeddings import read_plain_input, split_plain_input
from tokenbrake.formats.request import Request, is_on
from tokenbrake.formats.tools import type_of
from tokenbrake.model import Refusal
from tokenbrake.wire import json
from tokenbrake.wire.document import Document, Path
from tokenbrake.wire.json import Object, as_count, as_object, objects
from tokenbrake.wire.sse import write_event

_PATH = re.compile(r"/completions$|/publishers/mistralai/models/[^/]+:(stream)?rawpredict$")
_UNASKED_HOSTS = ("mistral.ai", "deepseek.com", "cerebras.ai", "perplexity.ai", "groq.com")
# Mistral's own platform names, which reject the option wherever they are resold.
_UNASKED_MODELS = re.compile(r"(?:mis|minis|magis|codes|devs|pix|vox)tral[\w-]*-(?:latest|\d{4})")
_SEARCHING_MODELS = re.compile(r"-search|sonar|groq/compound|:online$")
_OLD_AZURE_VERSION = re.compile(r"api-version=(?:2023|2024-0[1-8])")


def reports_usage_unasked(host: str, model: str) -> bool:
    return host.endswith(_UNASKED_HOSTS) or _UNASKED_MODELS.fullmatch(model) is not None


def _read_words(draft: Draft, message: Object) -> None:
    """All of a message or a delta but its tool calls."""
    content = message.get("content")
    if type(content) is list:
        for part in content:
            if type(part) is dict and "thinking" in part:
                draft.think(draft.flatten(part["thinking"]))
            else:
                draft.say(draft.flatten(part))
    elif content:
        draft.say(draft.flatten(content))
    draft.say(message.get("refusal"))
    draft.say(as_object(message.get("audio")).get("transcript"))
    # Gateways give the same reasoning under several keys.
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    draft.think(reasoning)
    for detail in objects(message.get("reasoning_details")):
        draft.think(None if reasoning else detail.get("text") or detail.get("summary"))
        draft.recall(detail.get("data"))


def _calls_in(message: Object) -> list[tuple[Object, Any, Any]]:
    """Each call's entry, name and arguments."""
    entries = objects(message.get("tool_calls"))
    # Some servers fill in every field that they know, with empty strings.
    if any(as_object(message.get("function_call")).values()):
        entries.append({"function": message["function_call"]})
    functions = (as_object(entry.get("function") or entry.get("custom")) for entry in entries)
    return [
        (entry, function.get("name"), function.get("arguments", function.get("input")))
        for entry, function in zip(entries, functions, strict=True)
    ]


class ChatMeter(Meter):
    def __init__(self, headers: Mapping[str, str], hides_usage: bool = False) -> None:
        super().__init__(headers)
        self._hides_usage = hides_usage
        self._calls: dict[int, Call] = {}
        self._has_reason = False
        self._service_tier: Any = None

    def read_event(self, event: Object, name: str) -> bool:
        choices = event.get("choices")
        for choice in objects(choices):
            self._read_choice(choice)
        if not self.model:
            self.model, self._service_tier = label(event.get("model")), event.get("service_tier")
        if event.get("error") or event.get("object") == "error":
            self.failed = True
        report = event.get("usage") or ("x_groq" in event and as_object(event["x_groq"]).get("usage"))
        if not report or type(report) is not dict:
            return False
        self.usage = read_usage(report, event.get("service_tier") or self._service_tier)
        self.model = label(event.get("model")) or self.model
        # Some providers send a running total with every chunk.
        self._stopped, self.usage_is_final = True, self._has_reason or not choices
        return self._hides_usage and not choices and report is event.get("usage") and not self.failed

    def _read_choice(self, choice: Object) -> None:
        # Every choice is billed, and the first is the one that a conversation goes on with.
        draft = Draft("assistant", 0, self.draft.output) if choice.get("index") else self.draft
        message = choice.get("delta") or choice.get("message")
        if choice.get("finish_reason"):
            self._stopped = self._has_reason = True
        if type(message) is not dict:
            draft.say(choice.get("text"))
        elif len(message) == 1 and type(message.get("content")) is str:
            draft.say(message["content"])
        else:
            _read_words(draft, message)
            for entry, name, arguments in _calls_in(message):
                self._read_call(draft, entry, name, arguments)

    def _read_call(self, draft: Draft, entry: Object, name: Any, arguments: Any) -> None:
        index, call_id = as_count(entry.get("index")), entry.get("id")
        call = self._calls.get(index) if self.is_stream else None
        # Google gives every call the index 0, and others repeat a call's name and id with every piece.
        if call is None or (name and call_id != call.id and (call_id or not call.id)):
            call = draft.call(name, call_id, arguments)
            if draft is self.draft:
                self._calls[index] = call
        else:
            draft.add_arguments(call, arguments)

    def _error_event(self, refusal: Refusal) -> bytes:
        return write_event(json.encode(error_body(refusal)))


class ChatRequest(OpenAIRequest):
    _preamble_paths = tuple((key,) for key in ("tools", "functions", "response_format", "documents", "prediction"))
    _cap_paths: tuple[Path, ...] = (("max_completion_tokens",), ("max_tokens",))
    _budget_paths = (("thinking", "budget_tokens"), ("reasoning", "max_tokens"))
    _effort_path = ("reasoning_effort",)
    _hides_usage = False

    @property
    def meter(self) -> MeterFactory:
        return partial(ChatMeter, hides_usage=True) if self._hides_usage else ChatMeter

    @cached_property
    def server_tools(self) -> int:
        searches = "web_search_options" in self._document.fields or _SEARCHING_MODELS.search(self.model)
        return bool(searches) + sum(type_of(tool) not in ("function", "custom", "") for tool in self._tools)

    def ask_for_usage(self) -> None:
        if not is_on(self._document.get("stream_options", "include_usage")):
            self._document.set(("stream_options", "include_usage"), True)
            self._hides_usage = True

    def _read_settings(self, fields: Object) -> None:
        super()._read_settings(fields)
        self.choices = max(as_count(fields.get("n")), as_count(fields.get("best_of")), 1)
        self.has_tools = self.has_tools or bool(fields.get("functions"))

    def _read_item(self, draft: Draft, item: Any) -> None:
        if type(item) is not dict:
            draft.say(draft.flatten(item))
        elif item.get("role") in ("tool", "function"):
            draft.result(draft.flatten(item.get("content")), item.get("tool_call_id"))
        else:
            draft.role = role_of(item)
            _read_words(draft, item)
            for entry, name, arguments in _calls_in(item):
                draft.call(name, entry.get("id"), arguments)

    def _new_cap_path(self) -> Path:
        """OpenAI's reasoning models reject the old field, and many compatibles know no other."""
        is_openai = self._is_reasoner or self._is_non_reasoner or "/deployments/" in self.path
        return self._cap_paths[0 if is_openai and not _OLD_AZURE_VERSION.search(self.path) else -1]

    def _turn_tools_off(self) -> None:
        self._document.set(("tool_choice" if self._tools else "function_call",), "none")

    def _suit_model(self) -> None:
        super()._suit_model()
        if self._is_reasoner:
            self._drop("stop", "prediction")
            self._rename(("max_tokens",), ("max_completion_tokens",))
        if self._is_non_reasoner:
            self._drop("verbosity")


class CompletionRequest(ChatRequest):
    _history_key = "prompt"
    _preamble_paths = (("suffix",),)
    _cap_paths = (("max_tokens",),)
    _is_dialogue = False

    def _read_settings(self, fields: Object) -> None:
        super()._read_settings(fields)
        self.choices *= max(len(self.items), 1)

    def _split_history(self, history: Any) -> list[Raw]:
        return split_plain_input(history)

    def _read_item(self, draft: Draft, item: Any) -> None:
        read_plain_input(draft, item)


class Chat(OpenAIFormat):
    name = "openai-chat"

    def meters(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def path_for(self, document: Document) -> str | None:
        return "/v1/chat/completions" if "messages" in document.fields else None

    def _request(self, path: str, document: Document) -> Request:
        is_text = "prompt" in document.fields and "messages" not in document.fields
        return CompletionRequest(path, document) if is_text else ChatRequest(path, document)
