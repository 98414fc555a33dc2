"""Anthropic Messages, direct and on Vertex."""

import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

from msgspec import Raw
from msgspec.structs import replace

from tokenbrake.formats import claude
from tokenbrake.formats.base import Format
from tokenbrake.formats.draft import Call, Draft, role_of
from tokenbrake.formats.history import add_user_block, contains, with_blocks
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.openai import stated_cost
from tokenbrake.formats.paths import ModelInPath
from tokenbrake.formats.request import Request, identifier, is_on
from tokenbrake.formats.tools import type_of
from tokenbrake.model import Refusal, Usage
from tokenbrake.wire import json
from tokenbrake.wire.document import Document
from tokenbrake.wire.json import Object, as_count, as_object, as_text, objects
from tokenbrake.wire.sse import write_event

_PATH = re.compile(r"/messages$|/anthropic/models/(?!count-tokens:)[^/]+:(stream)?rawpredict$")
_THREAD_PATH = re.compile(r"/threads/[^/]+/messages$")
_SERVER_TOOLS = ("web_search", "web_fetch", "code_execution", "advisor", "tool_search", "mcp_toolset")
_EMPTY_BLOCK = {"type": "text", "text": ""}
_THINKING = ("thinking", "redacted_thinking")
_MAY_THINK = re.compile(rb'thinking"')
_MARKS = re.compile(rb'"type"\s*:\s*"(?:tool_use|tool_result|thinking)"')
_UNLISTED_ITERATIONS = ("advisor_message", "compaction")
_BILLED_KEYS = frozenset({"model", "messages", "system", "tools", "max_tokens", "stream"})
_ERROR_TYPES = {403: "permission_error", 413: "request_too_large", 500: "api_error", 503: "overloaded_error"}


def _error_body(refusal: Refusal) -> Object:
    limited = "billing_error" if refusal.retry_after is None else "rate_limit_error"
    kind = limited if refusal.status == 429 else _ERROR_TYPES.get(refusal.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": refusal.message}}


def _read_block(draft: Draft, block: Any) -> Call | None:
    kind = as_text(as_object(block).get("type"))
    if kind.endswith("tool_use"):
        draft.media_tokens += claude.CALL_MARKUP_TOKENS
        return draft.call(block.get("name"), block.get("id"), block.get("input") or {}, by_provider=kind != "tool_use")
    if kind == "tool_result":
        draft.result(draft.flatten(block.get("content")), block.get("tool_use_id"), block.get("is_error") is True)
    elif kind in _THINKING:
        draft.signed = True
        draft.think(block.get("thinking"))
        draft.recall(block.get("signature") or block.get("data"), block.get("thinking"))
    elif kind in ("text", ""):
        draft.say(draft.flatten(block))
    else:
        draft.note(draft.flatten(block))
    return None


def _read_content(draft: Draft, content: Any) -> None:
    for block in content if type(content) is list else [content]:
        _read_block(draft, block)


def _counts(report: Object) -> Usage:
    read, write = as_count(report.get("cache_read_input_tokens")), as_count(report.get("cache_creation_input_tokens"))
    for_an_hour = as_count(as_object(report.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    uncached, output = as_count(report.get("input_tokens")), as_count(report.get("output_tokens"))
    return Usage(uncached + read + write, output, read, write, min(for_an_hour, write))


def _usage(report: Object) -> Usage:
    unlisted = [each for each in objects(report.get("iterations")) if each.get("type") in _UNLISTED_ITERATIONS]
    others = tuple((label(each.get("model")), _counts(each)) for each in unlisted)
    parts = [_counts(report), *(usage for _, usage in others)]
    searches = as_count(as_object(report.get("server_tool_use")).get("web_search_requests"))
    usage = Usage(
        sum(part.input for part in parts),
        sum(part.output for part in parts),
        sum(part.cache_read for part in parts),
        sum(part.cache_write for part in parts),
        sum(part.cache_write_1h for part in parts),
        service_tier="fast" if report.get("speed") == "fast" else label(report.get("service_tier")),
        other_models=others,
        reported_cost=stated_cost(report),
    )
    return replace(usage, tool_uses=(("web_search", searches),)) if searches else usage


class MessagesMeter(Meter):
    def __init__(self, headers: Mapping[str, str], in_thread: bool = False) -> None:
        super().__init__(headers)
        self._in_thread = in_thread
        self._report: Object = {}
        self._call: Call | None = None
        self._next_block: int | None = None

    def read_event(self, event: Object, name: str) -> None:
        kind = event.get("type")
        if kind == "content_block_delta":
            self._read_delta(as_object(event.get("delta")))
        elif kind == "content_block_start":
            self._call = _read_block(self.draft, event.get("content_block"))
            self._next_block = as_count(event.get("index")) + 1
        elif kind == "message_delta":
            self._add_report(event.get("usage"))
            self._stopped, self.usage_is_final = True, bool(event.get("usage")) and self.usage is not None
        elif kind == "message_stop":
            self._finish()
        elif kind == "error" or event.get("error"):
            self.failed = True
        elif kind == "message_start" or not self.is_stream:
            message = as_object(event.get("message")) or event
            self.model = label(message.get("model"))
            self.response_id = label(message.get("id")) if self._in_thread else ""
            _read_content(self.draft, message.get("content"))
            self._add_report(message.get("usage"))

    def _read_delta(self, delta: Object) -> None:
        if "text" in delta:
            self.draft.say(delta["text"])
        elif "partial_json" in delta and self._call:
            self.draft.add_arguments(self._call, delta["partial_json"])
        else:
            self.draft.think(delta.get("thinking") or delta.get("content"))

    def _add_report(self, report: Any) -> None:
        """The figures are running totals, and a later report may leave some out."""
        self._report.update((key, value) for key, value in as_object(report).items() if value is not None)
        if self._report:
            self.usage = _usage(self._report)
        for iteration in objects(self._report.get("iterations")):
            if iteration.get("type") == "fallback_message":
                self.model = label(iteration.get("model")) or self.model

    def _error_event(self, refusal: Refusal) -> bytes:
        """Unless a block has ended, Claude Code asks again without a stream, which nothing can cut.

        So an empty one goes first. Ending the open block instead would have it run half a tool call.
        """
        events = [_error_body(refusal)]
        if self._next_block is not None and refusal.retry_after is None:
            events[:0] = [
                {"type": "content_block_start", "index": self._next_block, "content_block": _EMPTY_BLOCK},
                {"type": "content_block_stop", "index": self._next_block},
            ]
        return b"".join(write_event(json.encode(event), event["type"]) for event in events)


class MessagesRequest(Request):
    _model_in_path: ClassVar[ModelInPath] = ModelInPath(r"/anthropic/models/(?P<model>[^/:]+):", safe="@")
    _preamble_paths = (("system",), ("tools",), ("output_config", "format"), ("output_format",))
    _schema_prompt_tokens = claude.SCHEMA_PROMPT_TOKENS
    _cap_paths = (("max_tokens",),)
    _budget_paths = (("thinking", "budget_tokens"),)
    _cache_marks = (b'"cache_control"',)

    @property
    def meter(self) -> MeterFactory:
        return partial(MessagesMeter, in_thread=True) if self._document.fields.get("thread") else MessagesMeter

    @property
    def hides_input(self) -> bool:
        return bool(self.previous_response_id)

    @cached_property
    def server_tools(self) -> int:
        servers = len(json.as_list(self._document.find("mcp_servers")))
        return servers + sum(type_of(tool).startswith(_SERVER_TOOLS) for tool in self._tools)

    @property
    def reasons(self) -> bool | None:
        return claude.thinks(self._document, ())

    def set_output_cap(self, tokens: int) -> None:
        """A fallback model may have a cap and a thinking budget of its own. Without them it takes the request's."""
        cap, fallbacks = max(tokens, self.min_output_cap), self._fallbacks()
        for fallback in fallbacks:
            if as_count(fallback.get("max_tokens")) > cap:
                del fallback["max_tokens"]
            if as_count(as_object(fallback.get("thinking")).get("budget_tokens")) >= cap:
                del fallback["thinking"]
        if fallbacks:
            self._document.set(("fallbacks",), fallbacks)
        super().set_output_cap(tokens)

    def append_user_text(self, history: list[Raw], text: str) -> None:
        """Only a reply may follow a system message, so the text goes before any that end the history."""
        instructions: list[Raw] = []
        while history and _is_system(history[-1]):
            instructions.append(history.pop())
        add_user_block(history, {"type": "text", "text": text})
        history += reversed(instructions)

    def _read_settings(self, fields: Object) -> None:
        self._document.refuse_other_capitals(_BILLED_KEYS)
        self.stream = is_on(fields.get("stream"))
        self.service_tier = label(fields.get("speed"))
        if "thread" in fields:
            self.previous_response_id = identifier(self._document.get("thread", "previous_message_id"))
        # Claude Code's two ways of naming its session.
        user = as_text(self._document.get("metadata", "user_id"))
        if user.startswith("{"):
            self.client_session = as_text(as_object(json.load_or_none(user.encode())).get("session_id"))
        elif "_session_" in user:
            self.client_session = user.rpartition("_session_")[2]

    def _read_cap(self) -> int | None:
        if type(given := self._document.fields.get("max_tokens")) is int and given == 0:
            return 0  # it only warms the cache
        cap = super()._read_cap()
        for fallback in self._fallbacks():
            cap = cap and max(cap, as_count(fallback.get("max_tokens")))
        return cap

    def _fallbacks(self) -> list[Object]:
        return objects(self._document.get("fallbacks")) if "fallbacks" in self._document.fields else []

    def _read_item(self, draft: Draft, item: Any) -> None:
        draft.role = role_of(as_object(item))
        _read_content(draft, item.get("content") if type(item) is dict else item)

    @staticmethod
    def _without_thinking(item: Raw) -> Raw:
        def kept(blocks: list[Any]) -> list[Any]:
            others = [block for block in blocks if type_of(block) not in _THINKING]
            return others or [{"type": "text", "text": claude.THINKING_LEFT_OUT}]

        return with_blocks(item, kept) if contains(item, _MAY_THINK) else item

    def _turn_tools_off(self) -> None:
        self._document.set(("tool_choice",), {"type": "none"})

    def _suit_model(self) -> None:
        claude.suit_model(self._document, (), self.model)
        if claude.BEFORE_SYSTEM_MESSAGES.search(self.model) and any(map(_is_system, self.items)):
            self.switch_rewrote_history = True
            self._edits.rewrites.append((_without_system_role, len(self.items)))


def _is_system(item: Raw) -> bool:
    return json.text_member(json.members(item), "role") == "system"


def _without_system_role(item: Raw) -> Raw | None:
    """Its text becomes the user's. The settings that it may carry are for newer models too."""
    if not _is_system(item):
        return item
    as_user = json.to_raw({"role": "user", "content": json.members(item).get("content", [])})
    as_user = with_blocks(as_user, lambda blocks: [block for block in blocks if type_of(block) == "text"])
    return as_user if as_object(json.loads(as_user))["content"] else None


class Messages(Format):
    name = "anthropic"

    def meters(self, path: str) -> bool:
        # OpenAI's Assistants API has messages too.
        return _PATH.search(path) is not None and not _THREAD_PATH.search(path)

    def path_for(self, document: Document) -> str | None:
        fields = document.fields
        is_marked = "system" in fields or "anthropic_version" in fields or _MARKS.search(document.body)
        return "/v1/messages" if "messages" in fields and is_marked else None

    def _request(self, path: str, document: Document) -> Request:
        return MessagesRequest(path, document)

    def _error(self, refusal: Refusal) -> Object:
        return _error_body(refusal)
