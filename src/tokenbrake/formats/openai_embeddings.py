"""OpenAI embeddings and its compatibles."""

from typing import Any, TypedDict

import msgspec
from msgspec import Raw

from tokenbrake.formats.draft import Draft
from tokenbrake.formats.meter import Meter, MeterFactory, label
from tokenbrake.formats.openai import OpenAIFormat, OpenAIRequest, read_usage
from tokenbrake.formats.request import Request
from tokenbrake.model import Refusal
from tokenbrake.wire import json
from tokenbrake.wire.document import Document
from tokenbrake.wire.json import Object
from tokenbrake.wire.limits import EXCERPT_BYTES


def split_plain_input(given: Any) -> list[Raw]:
    """A text, a list of token ids, or a list of either."""
    if type(given) is list and not (given and bytes(given[0]).isdigit()):
        return given
    return [] if given is None else [json.to_raw(given)]


def read_plain_input(draft: Draft, item: Any) -> None:
    if type(item) is list and item and type(item[0]) is int:
        draft.media_tokens += len(item)
    else:
        draft.say(draft.flatten(item))


class _Reply(TypedDict, total=False):
    model: Any
    usage: Any
    error: Any


class EmbeddingsMeter(Meter):
    _decoder = msgspec.json.Decoder(_Reply)
    # The vectors are of no interest, so only the two ends of a large reply are kept.
    _event_limit = 2 * EXCERPT_BYTES

    def read_event(self, event: Object, name: str) -> None:
        self.model, self.failed = label(event.get("model")), bool(event.get("error"))
        if report := json.as_object(event.get("usage")):
            usage = read_usage(report)
            self.usage = msgspec.structs.replace(usage, input=usage.input or usage.output, output=0)

    def _error_event(self, refusal: Refusal) -> bytes:
        return b""


class EmbeddingsRequest(OpenAIRequest):
    can_cap_output = False
    _history_key = "input"
    _is_dialogue = False

    @property
    def meter(self) -> MeterFactory:
        return EmbeddingsMeter

    def can_switch_model(self) -> bool:
        """Another model's vectors would not match those already stored."""
        return False

    def _read_cap(self) -> int:
        return 0

    def _split_history(self, history: Any) -> list[Raw]:
        # Voyage's embeddings of images and of chunks in context take `inputs`.
        return split_plain_input(self._document.find("inputs") if history is None else history)

    def _read_item(self, draft: Draft, item: Any) -> None:
        read_plain_input(draft, item)


class Embeddings(OpenAIFormat):
    name = "openai-embeddings"

    def meters(self, path: str) -> bool:
        return path.endswith(("/embeddings", "/multimodalembeddings", "/contextualizedembeddings"))

    def path_for(self, document: Document) -> str | None:
        return "/v1/embeddings" if "embed" in json.as_text(document.fields.get("model")) else None

    def _request(self, path: str, document: Document) -> Request:
        return EmbeddingsRequest(path, document)
