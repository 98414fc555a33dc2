"""A model's prices at one moment, and the arithmetic on them."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

from msgspec import Struct

from tokenbrake.model import Money, Usage

STANDARD = ""
"""The service tier of every call that names no tier with prices of its own."""

NANOS_PER_TOKEN = 1000
"""At one dollar per million tokens."""

HoldRates: TypeAlias = tuple[tuple[int, float, float], ...]


class Rates(Struct, frozen=True):
    """Billionths of a dollar per token, for calls with more than `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    audio_input: float
    audio_output: float
    image_output: float

    def scaled(self, above: int, input_by: float, output_by: float) -> "Rates":
        return Rates(
            above,
            self.input * input_by,
            self.output * output_by,
            self.cache_read * input_by,
            self.cache_write * input_by,
            self.cache_write_1h * input_by,
            self.audio_input * input_by,
            self.audio_output * output_by,
            self.image_output * output_by,
        )

    def cost(self, usage: Usage) -> float:
        uncached = max(usage.input - usage.cache_read - usage.cache_write, 0)
        # Providers count cached audio under both headings; it is billed as cached.
        audio = min(usage.audio_input, uncached)
        return (
            (uncached - audio) * self.input
            + audio * self.audio_input
            + usage.cache_read * self.cache_read
            + max(usage.cache_write - usage.cache_write_1h, 0) * self.cache_write
            + usage.cache_write_1h * self.cache_write_1h
            + max(usage.output - usage.audio_output - usage.image_output, 0) * self.output
            + usage.audio_output * self.audio_output
            + usage.image_output * self.image_output
        )


class Tariff(Struct, frozen=True):
    rates: Mapping[str, tuple[Rates, ...]]
    """By service tier, in ascending order of `above`."""
    tool_fees: Mapping[str, Money]
    request_fee: Money = 0

    def rates_for(self, service_tier: str, input_tokens: int) -> Rates:
        steps = self.rates.get(service_tier) or self.rates[STANDARD]
        for rates in reversed(steps):
            if input_tokens > rates.above:
                return rates
        return steps[0]


class ModelPrice(Struct, frozen=True, dict=True):
    label: str
    """The catalogue's or the operator's name for the model, else `unpriced`: never the client's own text."""
    tariff: Tariff
    is_fallback: bool
    is_override: bool
    max_output: int
    context_window: int | None
    reasons: bool
    """Thinks unless told not to, and does not stream that thinking in full."""
    input_factor: float
    """This model's tokens per o200k token."""
    call_overhead: int
    """Input tokens that the provider adds to every call."""
    tools_overhead: int
    """Input tokens that the provider adds when tools are offered."""
    image_surcharge: int
    """Input tokens that are billed for each image beyond its usual estimate."""
    caches_on_request: bool
    """Cache writes are billed only when the request asks for them."""

    @cached_property
    def is_free(self) -> bool:
        has_rates = any(per_input or per_output for _, per_input, per_output in self.hold_rates(True, STANDARD))
        return not (has_rates or self.tool_fee or self.request_fee)

    @cached_property
    def tool_fee(self) -> Money:
        """The dearest fee for one use of a provider-side tool."""
        return max(self.tariff.tool_fees.values(), default=0)

    @property
    def request_fee(self) -> Money:
        """Billed once a call, on top of its tokens."""
        return self.tariff.request_fee

    def cost(self, usage: Usage) -> Money:
        tariff = self.tariff
        money = round(tariff.rates_for(usage.service_tier, usage.input).cost(usage)) + tariff.request_fee
        for tool, uses in usage.tool_uses:
            money += uses * tariff.tool_fees.get(tool, 0)
        return money

    def hold_rates(self, writes_cache: bool, service_tier: str) -> HoldRates:
        """Ascending (above this many input tokens, per input token, per output token), at the worst."""
        return self._holds.get((writes_cache, service_tier)) or self._holds[writes_cache, STANDARD]

    @cached_property
    def _holds(self) -> dict[tuple[bool, str], HoldRates]:
        return {
            (asks, tier): self._worst_rates(asks or not self.caches_on_request, tier)
            for asks in (False, True)
            for tier in self.tariff.rates
        }

    def _worst_rates(self, writes_cache: bool, service_tier: str) -> HoldRates:
        # A provider may serve any call at its standard tier instead.
        tiers = (STANDARD, service_tier)
        worst = []
        per_input = per_output = 0.0
        for above in sorted({rates.above for tier in tiers for rates in self.tariff.rates[tier]}):
            for tier in tiers:
                rates = self.tariff.rates_for(tier, above + 1)
                per_input = max(per_input, rates.input, rates.cache_read, rates.audio_input)
                if writes_cache:
                    per_input = max(per_input, rates.cache_write, rates.cache_write_1h)
                per_output = max(per_output, rates.output, rates.audio_output, rates.image_output)
            worst.append((above, per_input, per_output))
        return tuple(worst)
