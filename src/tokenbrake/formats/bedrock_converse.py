"""Bedrock Converse, and what all of Bedrock's calls share."""

import re
from functools import cached_property
from typing import Any

from msgspec import Raw

from tokenbrake.formats import claude
from tokenbrake.formats.base import Format
from tokenbrake.formats.draft import Call, Draft, role_of
from tokenbrake.formats.history import add_user_block, contains, with_blocks
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.paths import ModelInPath
from tokenbrake.formats.request import Request
from tokenbrake.model import Refusal, Usage
from tokenbrake.wire import json
from tokenbrake.wire.document import Document, Path
from tokenbrake.wire.eventstream import EXCEPTION, write_frame
from tokenbrake.wire.json import Object, as_count, as_object, as_text, objects

# An id may hold slashes. Only the first `/model/` is tried, or a path of thousands would take quadratic time.
MODEL_PATH = r"(?s)^(?>.*?/model/)(?P<model>.+)/"
MODEL = ModelInPath(MODEL_PATH + r"(?:converse|invoke)(?P<stream>-stream|-with-response-stream)?$")
_PATH = re.compile(MODEL_PATH + r"converse(-stream)?$")
_NATIVE = ("additionalModelRequestFields",)
_MAY_THINK = re.compile(rb'"reasoningContent"')
_MAY_USE_TOOLS = re.compile(rb'"tool(?:Use|Result)"')
_EXCEPTIONS = {403: "AccessDenied", 500: "InternalServer", 503: "ServiceUnavailable"}


def is_streamed(path: str) -> bool:
    found = MODEL.match(path)
    return bool(found and found["stream"])


def exception_frame(refusal: Refusal) -> bytes:
    kind = "validationException" if refusal.retry_after is None else "throttlingException"
    headers = {":message-type": "exception", ":exception-type": kind, ":content-type": "application/json"}
    return write_frame(headers, json.encode({"message": refusal.message}))


class BedrockFormat(Format):
    def refuse(self, refusal: Refusal) -> tuple[dict[str, str], bytes]:
        headers, body = super().refuse(refusal)
        # botocore retries a 429 unless the operation lists its error, and Converse lists no spent quota.
        limited = "AccessDenied" if refusal.retry_after is None else "Throttling"
        kind = limited if refusal.status == 429 else _EXCEPTIONS.get(refusal.status, "Validation")
        return {**headers, "x-amzn-errortype": f"{kind}Exception"}, body

    def _error(self, refusal: Refusal) -> Object:
        return {"message": refusal.message}


def _read_block(draft: Draft, block: Object) -> Call | None:
    if use := as_object(block.get("toolUse")):
        draft.media_tokens += claude.CALL_MARKUP_TOKENS
        by_provider = use.get("type") == "server_tool_use"
        return draft.call(use.get("name"), use.get("toolUseId"), use.get("input") or {}, by_provider=by_provider)
    if "text" in block:
        draft.say(block["text"])
    elif (result := as_object(block.get("toolResult"))) and draft.role == "user":
        parts = [draft.data(part["json"]) if "json" in part else part for part in objects(result.get("content"))]
        draft.result(draft.flatten(parts), result.get("toolUseId"), result.get("status") == "error")
    elif reasoning := as_object(block.get("reasoningContent")):
        draft.signed = True
        thought = as_object(reasoning.get("reasoningText", reasoning))
        draft.think(thought.get("text"))
        draft.recall(thought.get("signature") or thought.get("redactedContent"), thought.get("text"))
    elif cited := as_object(block.get("citationsContent")):
        draft.say(draft.flatten(cited.get("content")))
    elif "cachePoint" not in block:
        draft.note(draft.flatten(block))
    return None


def _read_content(draft: Draft, message: Any) -> None:
    content = as_object(message).get("content", message)
    for block in objects(content) or [{"text": content}]:
        _read_block(draft, block)


class ConverseMeter(Meter):
    _call: Call | None = None

    def read_event(self, event: Object, name: str) -> None:
        if name == EXCEPTION:
            self.failed = True
        elif delta := as_object(event.get("delta")):
            if "toolUse" in delta and self._call:
                self.draft.add_arguments(self._call, as_object(delta["toolUse"]).get("input"))
            elif "citation" not in delta:
                _read_block(self.draft, delta)
        elif "start" in event:
            self._call = _read_block(self.draft, as_object(event["start"]))
        else:
            _read_content(self.draft, as_object(event.get("output")).get("message"))
            self._stopped = self._stopped or "stopReason" in event
            if report := as_object(event.get("usage")):
                self._read_usage(report, event)

    def _read_usage(self, report: Object, event: Object) -> None:
        read = as_count(report.get("cacheReadInputTokens") or report.get("cacheReadInputTokenCount"))
        write = as_count(report.get("cacheWriteInputTokens") or report.get("cacheWriteInputTokenCount"))
        writes = objects(report.get("cacheDetails"))
        self.usage = Usage(
            as_count(report.get("inputTokens")) + read + write,
            as_count(report.get("outputTokens")),
            read,
            write,
            min(sum(as_count(each.get("inputTokens")) for each in writes if each.get("ttl") == "1h"), write),
            service_tier=label(as_object(event.get("serviceTier")).get("type")),
        )
        router = as_object(as_object(event.get("trace")).get("promptRouter"))
        self.model = label(router.get("invokedModelId"))
        self._finish()

    def _error_event(self, refusal: Refusal) -> bytes:
        return exception_frame(refusal)


class ConverseRequest(Request):
    tools_off_rewrites_history = True
    _model_in_path = MODEL
    _preamble_paths = (("system",), ("toolConfig", "tools"), ("outputConfig",), ("promptVariables",))
    _cap_paths: tuple[Path, ...] = (("inferenceConfig", "maxTokens"), (*_NATIVE, "max_tokens"))
    _budget_paths = ((*_NATIVE, "thinking", "budget_tokens"), (*_NATIVE, "reasoning_config", "budget_tokens"))
    _cache_marks = (b'"cachePoint"',)
    _tools_path = ("toolConfig", "tools")

    @property
    def meter(self) -> MeterFactory:
        return ConverseMeter

    @cached_property
    def server_tools(self) -> int:
        return sum("systemTool" in json.members(tool) for tool in self._tools)

    @property
    def reasons(self) -> bool | None:
        return claude.thinks(self._document, _NATIVE)

    @property
    def hides_input(self) -> bool:
        return ":prompt/" in self.model

    def append_user_text(self, history: list[Raw], text: str) -> None:
        add_user_block(history, {"text": text})

    def _read_settings(self, fields: Object) -> None:
        self.stream = is_streamed(self.path)
        self.service_tier = label(self._document.get("serviceTier", "type"))
        # A stored prompt brings its own inference settings, and takes no others.
        self.can_cap_output = not self.hides_input

    def _read_item(self, draft: Draft, item: Any) -> None:
        draft.role = role_of(as_object(item))
        _read_content(draft, item)

    def _read_system(self, draft: Draft, system: Any) -> None:
        _read_content(draft, system)

    @staticmethod
    def _without_thinking(item: Raw) -> Raw:
        def kept(blocks: list[Any]) -> list[Any]:
            others = [block for block in blocks if "reasoningContent" not in json.members(block)]
            return others or [{"text": claude.THINKING_LEFT_OUT}]

        return with_blocks(item, kept) if contains(item, _MAY_THINK) else item

    def _turn_tools_off(self) -> None:
        """No tool choice means none, and a history with tool blocks needs the tools. So the blocks become text."""
        self._drop("toolConfig")
        self._edits.rewrites.append((_with_tools_as_text, len(self.items)))

    def _suit_model(self) -> None:
        if "claude" in self.model:
            claude.suit_model(self._document, _NATIVE, self.model)
        else:
            self._drop(*_NATIVE)
            self.drop_thinking(len(self.items))


def _with_tools_as_text(item: Raw) -> Raw:
    if not contains(item, _MAY_USE_TOOLS):
        return item
    return with_blocks(item, lambda blocks: [plain for block in blocks for plain in _as_plain_blocks(block)])


def _as_plain_blocks(block: Any) -> list[Any]:
    fields = as_object(json.load_or_none(json.encode(block)))
    if use := as_object(fields.get("toolUse")):
        return [{"text": f"[Called the tool {as_text(use.get('name'))} with {json.dumps(use.get('input'))}]"}]
    if result := as_object(fields.get("toolResult")):
        parts = objects(result.get("content"))
        texts = (json.dumps(part["json"]) if "json" in part else as_text(part.get("text")) for part in parts)
        media = [part for part in parts if not part.keys() & {"json", "text"}]
        return [{"text": "[The tool returned]\n" + "\n".join(texts)}, *media]
    return [block]


class Converse(BedrockFormat):
    name = "bedrock-converse"

    def meters(self, path: str) -> bool:
        return _PATH.search(path) is not None

    def path_for(self, document: Document) -> str | None:
        first = as_object(json.load_or_none(next(iter(json.as_list(document.find("messages"))), b"")))
        has_untyped_blocks = any("type" not in block for block in objects(first.get("content")))
        model = as_text(document.fields.get("modelId") or document.fields.get("model")) or "unknown"
        return f"/model/{model}/converse" if has_untyped_blocks else None

    def _request(self, path: str, document: Document) -> Request:
        return ConverseRequest(path, document)
