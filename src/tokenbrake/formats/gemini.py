"""Gemini's generateContent, direct and on Vertex."""

from functools import cached_property, partial
from typing import Any

from msgspec import Raw

from tokenbrake.formats.base import Format
from tokenbrake.formats.draft import Draft, role_of
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.paths import ModelInPath
from tokenbrake.formats.request import Request
from tokenbrake.model import Refusal, Usage
from tokenbrake.wire import json
from tokenbrake.wire.document import Document
from tokenbrake.wire.json import Object, as_count, as_list, as_object, as_text, objects
from tokenbrake.wire.jsonarray import JsonArrayFramer

_MODEL = ModelInPath(r"/(?P<model>[^/]+):(?P<stream>stream)?generateContent$", safe="@")
_THINKING = ("generationConfig", "thinkingConfig")
_FUNCTION_KEYS = ("functionDeclarations", "function_declarations")
_STATUSES = {403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
# gRPC-style clients ask for enums as numbers.
_IMAGE, _AUDIO = ("IMAGE", 2), ("AUDIO", 4)
_MOST_FLASH_THINKING = 24_576


def _error_body(refusal: Refusal) -> Object:
    status = _STATUSES.get(refusal.status, "INVALID_ARGUMENT")
    return {"error": {"code": refusal.status, "message": refusal.message, "status": status}}


def _read_part(draft: Draft, part: Object) -> None:
    if len(part) > 1:
        draft.recall(part.get("thoughtSignature") or part.get("thought_signature"))
    if "text" in part:
        (draft.think if part.get("thought") else draft.say)(part["text"])
    elif call := as_object(part.get("functionCall") or part.get("function_call")):
        if "name" in call:
            draft.call(call["name"], call.get("id"), call.get("args") or {})
        else:  # a later piece of streamed arguments
            draft.think(draft.flatten(call.get("partialArgs")))
    elif result := as_object(part.get("functionResponse") or part.get("function_response")):
        response = result.get("response")
        text = _only_text(response) or draft.data(response)
        draft.result(text + draft.flatten(result.get("parts")), result.get("id"), "error" in as_object(response))
    elif code := as_object(part.get("executableCode")):
        draft.think(code.get("code"))
    elif rest := {key: value for key, value in part.items() if not key.startswith("thought")}:
        draft.note(draft.flatten(rest))


def _only_text(response: Any) -> str:
    """A result must be an object, so clients wrap a tool's text in one key."""
    values = list(as_object(response).values())
    return as_text(values[0]) if len(values) == 1 else ""


def _read_content(draft: Draft, content: Any) -> None:
    if type(content) is not dict:
        draft.say(draft.flatten(content))
    for part in objects(as_object(content).get("parts")):
        _read_part(draft, part)


def _of_modality(details: Any, names: tuple[str, int]) -> int:
    return sum(as_count(each.get("tokenCount")) for each in objects(details) if each.get("modality") in names)


class GeminiMeter(Meter):
    _searches = 0
    _report: Object | None = None

    @property
    def usage(self) -> Usage | None:  # type: ignore[override]
        """Worked out only when asked for, since every chunk brings a running total."""
        if not (report := self._report):
            return None
        output = as_count(report.get("candidatesTokenCount")) + as_count(report.get("thoughtsTokenCount"))
        prompt = as_count(report.get("promptTokenCount")) + as_count(report.get("toolUsePromptTokenCount"))
        tier = label(report.get("serviceTier") or report.get("trafficType")).lower()
        # Before Gemini 3 the fee is for the prompt, however many searches it made.
        searches = min(self._searches, 1) if self.model.startswith(("gemini-1", "gemini-2")) else self._searches
        return Usage(
            prompt if "promptTokenCount" in report else max(as_count(report.get("totalTokenCount")) - output, 0),
            output,
            as_count(report.get("cachedContentTokenCount")),
            audio_input=_of_modality(report.get("promptTokensDetails"), _AUDIO),
            audio_output=_of_modality(report.get("candidatesTokensDetails"), _AUDIO),
            image_output=_of_modality(report.get("candidatesTokensDetails"), _IMAGE),
            tool_uses=(("web_search", searches),) if searches else (),
            service_tier=tier.removeprefix("on_demand_"),
        )

    def read_event(self, event: Object, name: str) -> None:
        has_ended = "promptFeedback" in event and "blockReason" in as_object(event["promptFeedback"])
        for candidate in objects(event.get("candidates")):
            draft = Draft("assistant", 0, self.draft.output) if candidate.get("index") else self.draft
            _read_content(draft, candidate.get("content"))
            has_ended = has_ended or bool(candidate.get("finishReason"))
            if grounding := candidate.get("groundingMetadata"):
                self._searches = max(self._searches, len(as_list(as_object(grounding).get("webSearchQueries"))))
        if not self.model:
            self.model = label(event.get("modelVersion")).removeprefix("models/")
        report = as_object(event.get("usageMetadata"))
        if "totalTokenCount" in report or (not self._report and "promptTokenCount" in report):
            self._report, self._stopped = report, True
            self.usage_is_final = self.usage_is_final or has_ended
        if "error" in event:
            self.failed = True

    def _error_event(self, refusal: Refusal) -> bytes:
        error = json.encode(_error_body(refusal))
        if isinstance(self._framer, JsonArrayFramer):
            return (b",\r\n" if self._framer.started else b"[") + error + b"]"
        return b"data: %s\r\n\r\n" % error


class GeminiRequest(Request):
    _history_key = "contents"
    _model_in_path = _MODEL
    _preamble_paths = (
        ("systemInstruction",),
        ("tools",),
        ("generationConfig", "responseSchema"),
        ("generationConfig", "responseJsonSchema"),
    )
    _cap_paths = (("generationConfig", "maxOutputTokens"),)

    @property
    def meter(self) -> MeterFactory:
        return partial(GeminiMeter, streams_json=self.stream)

    @cached_property
    def server_tools(self) -> int:
        return sum(key not in _FUNCTION_KEYS for tool in self._tools for key in json.members(tool))

    @property
    def reasons(self) -> bool | None:
        budget = self._document.get(*_THINKING, "thinkingBudget")
        return None if budget is None else budget != 0

    @property
    def hides_input(self) -> bool:
        return bool(self._document.find("cachedContent"))

    @property
    def variant(self) -> str:
        paths = (("cachedContent",), ("generationConfig", "seed"), ("generationConfig", "temperature"))
        return str([self.field(path) for path in paths])

    def can_switch_model(self) -> bool:
        """Cached content belongs to one model."""
        return super().can_switch_model() and not self.hides_input

    def append_user_text(self, history: list[Raw], text: str) -> None:
        history.append(json.to_raw({"role": "user", "parts": [{"text": text}]}))

    def _read_settings(self, fields: Object) -> None:
        found = _MODEL.match(self.path)
        self.stream = bool(found and found["stream"])
        self.choices = max(as_count(self._document.get("generationConfig", "candidateCount")), 1)
        self.service_tier = label(self._document.get("serviceTier")).lower()

    def _read_item(self, draft: Draft, item: Any) -> None:
        draft.role = role_of(as_object(item))
        _read_content(draft, item)

    def _read_system(self, draft: Draft, system: Any) -> None:
        _read_content(draft, system)

    def _turn_tools_off(self) -> None:
        """The mode governs functions only, so built-in tools are removed."""
        declared = [
            {key: tool[key]} for tool in map(json.members, self._tools) for key in _FUNCTION_KEYS if key in tool
        ]
        if declared:
            self._document.set(("tools",), declared)
            self._document.set(("toolConfig",), {"functionCallingConfig": {"mode": "NONE"}})
        else:
            self._drop("tools", "toolConfig")

    def _suit_model(self) -> None:
        if self.model.startswith("gemini-2"):
            self._document.pop(*_THINKING, "thinkingLevel")
        if "flash" in self.model and as_count(self._document.get(*_THINKING, "thinkingBudget")) > _MOST_FLASH_THINKING:
            self._document.set((*_THINKING, "thinkingBudget"), _MOST_FLASH_THINKING)


class Gemini(Format):
    name = "gemini"

    def meters(self, path: str) -> bool:
        return path.endswith((":generatecontent", ":streamgeneratecontent"))

    def path_for(self, document: Document) -> str | None:
        model = as_text(document.fields.get("model")).rpartition("/")[2] or "unknown"
        return f"/v1beta/models/{model}:generateContent" if "contents" in document.fields else None

    def _request(self, path: str, document: Document) -> Request:
        document.accept_either_case("generationConfig")
        return GeminiRequest(path, document)

    def _error(self, refusal: Refusal) -> Object:
        return _error_body(refusal)
