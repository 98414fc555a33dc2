"""What OpenAI's formats share: the error shape, the usage report and the rules of its two kinds of model."""

import re
from typing import Any

from tokenbrake.formats.base import Format
from tokenbrake.formats.meter import label
from tokenbrake.formats.paths import ModelInPath
from tokenbrake.formats.request import Request, identifier, is_on
from tokenbrake.model import Money, Refusal, Usage, to_money
from tokenbrake.wire.json import Object, as_count, as_number, as_object, as_text

_REASONER = re.compile(r"(?:^|[/:])(?:o\d|gpt-[5-9](?!.*-chat)|codex-)")
_NON_REASONER = re.compile(r"(?:^|[/:])(?:chatgpt-|gpt-[34])")
_EFFORTS_OF_EVERY_REASONER = ("low", "medium", "high")
_SAMPLING = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logprobs", "top_logprobs", "logit_bias")
_BILLED_KEYS = frozenset(
    {"model", "messages", "input", "prompt", "tools", "stream", "stream_options", "n"}
    | {"max_tokens", "max_completion_tokens", "max_output_tokens"}
)
_TICKS_PER_USD = 10**10


def error_body(refusal: Refusal) -> Object:
    if refusal.status == 429:
        # Codex stops on this type, and other clients only show it.
        kind = "usage_limit_reached" if refusal.retry_after is None else "rate_limit_error"
    else:
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"error": {"message": refusal.message, "type": kind, "param": None, "code": refusal.reason}}


class OpenAIFormat(Format):
    def _error(self, refusal: Refusal) -> Object:
        return error_body(refusal)


class OpenAIRequest(Request):
    _model_in_path = ModelInPath(r"/(?:deployments|publishers/mistralai/models)/(?P<model>[^/:]+)")
    _cache_marks = (b'"cache_control"',)
    _effort_path: tuple[str, ...] = ("reasoning", "effort")

    @property
    def reasons(self) -> bool | None:
        effort = self._document.get(*self._effort_path)
        return None if effort is None else effort != "none"

    @property
    def _is_reasoner(self) -> bool:
        return _REASONER.search(self.model) is not None

    @property
    def _is_non_reasoner(self) -> bool:
        return _NON_REASONER.search(self.model) is not None

    def _read_settings(self, fields: Object) -> None:
        self._document.refuse_other_capitals(_BILLED_KEYS)
        self.stream = is_on(fields.get("stream"))
        self.service_tier = label(fields.get("service_tier"))
        # Other clients share one cache key among many conversations.
        if (cache_key := as_text(fields.get("prompt_cache_key"))).startswith("agents-sdk:"):
            self.client_session = identifier(cache_key)

    def _suit_model(self) -> None:
        if self._is_reasoner:
            self._drop(*_SAMPLING)
        if self._is_non_reasoner or self._document.get(*self._effort_path) not in _EFFORTS_OF_EVERY_REASONER:
            self._document.pop(*self._effort_path)


def read_usage(report: Object, service_tier: Any = None) -> Usage:
    """Chat and Responses name the same counts differently, and compatibles leave some out of the parts."""
    of_input = as_object(report.get("prompt_tokens_details") or report.get("input_tokens_details"))
    of_output = as_object(report.get("completion_tokens_details") or report.get("output_tokens_details"))
    prompt = as_count(report.get("prompt_tokens") or report.get("input_tokens"))
    output = as_count(report.get("completion_tokens") or report.get("output_tokens"))
    cache_read = as_count(
        of_input.get("cached_tokens")
        or report.get("prompt_cache_hit_tokens")
        or report.get("num_cached_tokens")
        or report.get("cached_tokens")
    )
    cache_write = as_count(of_input.get("cache_write_tokens") or of_input.get("cache_creation_input_tokens"))
    audio = as_count(of_input.get("audio_tokens"))
    gap = as_count(report.get("total_tokens")) - prompt - output
    if gap > 0:
        # Mistral leaves audio out of the input; xAI and Google leave reasoning out of the output.
        is_input = not (prompt or output) or (gap == audio and gap != as_count(of_output.get("reasoning_tokens")))
        prompt, output = (prompt + gap, output) if is_input else (prompt, output + gap)
    return Usage(
        prompt,
        output,
        cache_read,
        cache_write,
        audio_input=audio,
        audio_output=as_count(of_output.get("audio_tokens")),
        image_output=as_count(of_output.get("image_tokens")),
        service_tier=label(service_tier or report.get("service_tier")),
        reported_cost=stated_cost(report),
    )


def stated_cost(report: Object) -> Money | None:
    """Only in the spellings whose unit is known: those of xAI, Perplexity and OpenRouter."""
    cost = report.get("cost")
    if "cost_in_usd_ticks" in report:
        return to_money(as_number(report["cost_in_usd_ticks"]) / _TICKS_PER_USD) or None
    if type(cost) is dict:
        return to_money(as_number(cost.get("total_cost"))) or None
    if type(cost) not in (int, float) or "is_byok" not in report:
        return None
    if not report["is_byok"]:
        return to_money(as_number(cost))
    # With the caller's own key, `cost` is only the gateway's fee.
    upstream = as_number(as_object(report.get("cost_details")).get("upstream_inference_cost"))
    return to_money(as_number(cost) + upstream) if upstream else None
