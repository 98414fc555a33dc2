"""OpenAI Responses."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from tokenbrake.formats.draft import Draft, role_of
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.openai import OpenAIFormat, OpenAIRequest, error_body, read_usage
from tokenbrake.formats.paths import readings
from tokenbrake.formats.request import Request, identifier
from tokenbrake.formats.tools import type_of
from tokenbrake.model import Refusal, Usage
from tokenbrake.wire import json
from tokenbrake.wire.document import Document
from tokenbrake.wire.json import Object, as_count, as_object, as_text, objects
from tokenbrake.wire.sse import write_event

_SERVER_TOOLS = ("web_search", "x_search", "file_search", "tool_search", "code_interpreter", "mcp", "image_generation")
_REFERENCED_ITEM_TOKENS = 300
_NOT_FOR_A_HEADER = re.compile(r"[^ -~]")
_FEES = {"web_search_call": "web_search", "file_search_call": "file_search", "code_interpreter_call": "code_execution"}
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation", "code", "queries")
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")


def _read_item(draft: Draft, item: Object) -> None:
    kind = as_text(item.get("type"))
    if "role" in item or kind in ("message", "agent_message"):
        _read_message(draft, item)
    elif kind == "configuration_update":
        draft.role = "system"
        draft.note(draft.flatten(item))
    elif kind.endswith(("_call_output", "_approval_response")) or (kind.endswith("_output") and item.get("call_id")):
        output = draft.flatten(item.get("output") or item.get("tools") or item.get("result"))
        draft.result(output, item.get("call_id"), item.get("status") == "failed")
    elif kind == "reasoning":
        draft.role = "assistant"
        shown = "".join(as_text(part.get("text")) for part in objects(item.get("content") or item.get("summary")))
        draft.think(shown)
        draft.recall(item.get("encrypted_content"), shown)
    elif kind.endswith("_call"):
        draft.role = "assistant"
        _read_call(draft, item, kind)
    else:
        # A compacted history stands where the task stood; any other item is the provider's own.
        draft.role = draft.role if kind == "compaction" else "assistant"
        draft.note(draft.flatten(item) + as_text(item.get("id")))
        if item.keys() <= {"id", "type"}:
            draft.media_tokens += _REFERENCED_ITEM_TOKENS


def _read_message(draft: Draft, message: Object) -> None:
    draft.role = role_of(message) if "role" in message else draft.role
    content = message.get("content")
    for part in content if type(content) is list else [content]:
        draft.say(as_object(part).get("refusal") or draft.flatten(part))
    if "tools" in message:
        draft.note(draft.data(message["tools"]))


def _read_call(draft: Draft, item: Object, kind: str) -> None:
    arguments = next((item[key] for key in _ARGUMENT_KEYS if key in item), None)
    if kind == "web_search_call":
        # The pages that were found are listed among its arguments, though the model did not write them.
        arguments = {key: value for key, value in as_object(arguments).items() if key != "sources"}
    draft.call(item.get("name") or kind, item.get("call_id"), arguments, by_provider=not item.get("call_id"))
    draft.note(draft.flatten(item.get("output") or item.get("outputs") or item.get("results")))


def _image_generation(response: Object) -> tuple[tuple[str, Usage], ...]:
    report = as_object(as_object(response.get("tool_usage")).get("image_gen"))
    if not report.get("output_tokens"):
        return ()
    tool = next((tool for tool in objects(response.get("tools")) if tool.get("type") == "image_generation"), {})
    return ((label(tool.get("model")) or "gpt-image-1", read_usage(report)),)


class ResponsesMeter(Meter):
    """Deltas are only counted. The turn is read from each finished item, since some servers send nothing else."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        super().__init__(headers)
        self._counted: set[int] = set()
        self._has_items = False
        self._uses: Counter[str] = Counter()

    def read_event(self, event: Object, name: str) -> None:
        kind, delta = event.get("type"), event.get("delta")
        if type(delta) is str:
            if kind != "response.audio.delta":
                self.draft.output.append(delta)
                self._counted.add(as_count(event.get("output_index")))
        elif kind == "response.output_item.done":
            self._take_item(as_object(event.get("item")), as_count(event.get("output_index")))
        elif "response" in event or "usage" in event or not self.is_stream:
            self._read_response(as_object(event.get("response")) or event, kind in _LAST_EVENTS or not self.is_stream)
        elif kind == "error" or event.get("error"):
            self.failed = True

    def _take_item(self, item: Object, index: int) -> None:
        output = self.draft.output
        before, self._has_items = len(output), True
        _read_item(self.draft, item)
        self.draft.role = "assistant"
        if index in self._counted:
            self._counted.remove(index)
            del output[before:]
        # Opening a page that a search found has no fee.
        is_charged = as_object(item.get("action")).get("type") in (None, "search")
        if is_charged and (tool := _FEES.get(as_text(item.get("type")))):
            self._uses[tool] += 1

    def _read_response(self, response: Object, is_last: bool) -> None:
        self.response_id = label(response.get("id")) or self.response_id
        self.model = label(response.get("model")) or self.model
        is_running = response.get("status") in ("queued", "in_progress")
        # A background job goes on when its stream is dropped.
        is_job = response.get("background") is True or not (self.is_stream or response.get("usage"))
        self.pending = is_running and is_job
        if self.pending or not is_last:
            return
        self.failed = bool(response.get("error"))
        if not self._has_items:
            for index, item in enumerate(objects(response.get("output"))):
                self._take_item(item, index)
        if report := as_object(response.get("usage")):
            usage = read_usage(report, response.get("service_tier"))
            self.usage = replace(usage, tool_uses=self._tool_uses(response), tool_models=_image_generation(response))
        self._finish()

    def _tool_uses(self, response: Object) -> tuple[tuple[str, int], ...]:
        uses = self._uses
        if searches := as_count(as_object(as_object(response.get("tool_usage")).get("web_search")).get("num_requests")):
            uses["web_search"] = searches
        if uses["code_execution"]:
            uses["code_execution"] = 1  # the fee is for the container
        return tuple(uses.items())

    def _error_event(self, refusal: Refusal) -> bytes:
        """SDKs raise on a top-level `error`. Codex reads the response's, and for this code shows it with no retry."""
        code = "invalid_prompt" if refusal.retry_after is None else "rate_limit_exceeded"
        response = {"id": self.response_id, "status": "failed", "error": {"code": code, "message": refusal.message}}
        event = {"type": "response.failed", "response": response, **error_body(refusal)}
        return write_event(json.encode(event), "response.failed")


class ResponsesRequest(OpenAIRequest):
    _history_key = "input"
    _preamble_paths = (("instructions",), ("tools",), ("text", "format"), ("prompt",))
    _cap_paths = (("max_output_tokens",),)
    _lowest_cap = 16

    @property
    def meter(self) -> MeterFactory:
        return ResponsesMeter

    @cached_property
    def server_tools(self) -> int:
        return sum(type_of(tool).startswith(_SERVER_TOOLS) for tool in self._tools)

    @property
    def hides_input(self) -> bool:
        return bool(self.previous_response_id or self.conversation_id or self._document.find("prompt"))

    def _read_settings(self, fields: Object) -> None:
        super()._read_settings(fields)
        # Codex declares its tools in the first item of the history.
        self.has_tools = self.has_tools or any(type_of(item) == "additional_tools" for item in self.items[:1])
        self.previous_response_id = identifier(fields.get("previous_response_id"))
        self.conversation_id = identifier(self._document.get("conversation", "id") or fields.get("conversation"))
        if "%" in self.path or "compact" in self.path.lower():
            # A compaction takes no cap, and keeps any notice in the history that it returns.
            compacts = readings(self.path)[0].lower().endswith("/compact")
            self.can_cap_output = self._is_dialogue = not compacts
            self.has_tools &= not compacts

    def _read_item(self, draft: Draft, item: Any) -> None:
        if type(item) is dict:
            _read_item(draft, item)
        else:
            draft.say(draft.flatten(item))

    def _write_history(self, history: list[Raw]) -> None:
        if type(self._document.fields.get("input")) in (str, Raw):
            history = [json.to_raw({"role": "user", "content": history[0]}), *history[1:]]
        super()._write_history(history)

    def _suit_model(self) -> None:
        super()._suit_model()
        if self._is_non_reasoner:
            self._drop("reasoning", "text.verbosity")
            if "reasoning.encrypted_content" in (included := json.as_list(self._document.get("include"))):
                self._document.set(("include",), [each for each in included if each != "reasoning.encrypted_content"])
            self._edits.rewrites.append((_without_reasoning, len(self.items)))


def _without_reasoning(item: Raw) -> Raw | None:
    """An item that keeps its id is rejected without the reasoning that led to it."""
    fields = json.members(item)
    kind = json.text_member(fields, "type")
    if kind == "reasoning":
        return None
    has_own_content = kind in ("message", "function_call", "custom_tool_call")
    return json.to_raw(fields) if has_own_content and fields.pop("id", None) else item


class Responses(OpenAIFormat):
    name = "openai-responses"

    def refuse(self, refusal: Refusal) -> tuple[dict[str, str], bytes]:
        """Codex drops the message of a 429, but shows this header's text, followed by ", or try again later."."""
        headers, body = super().refuse(refusal)
        if refusal.status == 429:
            headers["x-codex-promo-message"] = _NOT_FOR_A_HEADER.sub("?", refusal.message).removesuffix(".")
        return headers, body

    def meters(self, path: str) -> bool:
        return path.endswith(("/responses", "/responses/compact"))

    def path_for(self, document: Document) -> str | None:
        return "/v1/responses" if "input" in document.fields else None

    def _request(self, path: str, document: Document) -> Request:
        return ResponsesRequest(path, document)
