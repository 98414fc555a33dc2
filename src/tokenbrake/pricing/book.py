"""From the names in a request and its reply to a price and a bill."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec.structs import replace

from tokenbrake.config.prices import Price
from tokenbrake.model import Money, Usage
from tokenbrake.pricing import families
from tokenbrake.pricing.catalogue import find_entry, list_tariff
from tokenbrake.pricing.names import is_moving_alias, spellings
from tokenbrake.pricing.overrides import own_tariff
from tokenbrake.pricing.price import ModelPrice

UNPRICED = "unpriced"
_CACHE_SIZE = 2048
_MAX_NAME = 512
_COUNTS = (
    "input",
    "output",
    "cache_read",
    "cache_write",
    "cache_write_1h",
    "audio_input",
    "audio_output",
    "image_output",
)


class PriceBook:
    """Pass `find` and `bill` the same `now` for one call, so that its hold and its bill use the same prices."""

    def __init__(self, prices: Mapping[str, Price], fallback: Price) -> None:
        self._overrides = {name.strip().lower(): (name, price) for name, price in prices.items()}
        self._fallback = fallback
        self._entry = lru_cache(_CACHE_SIZE)(find_entry)
        # List prices change on the minute, if at all.
        self._price = lru_cache(_CACHE_SIZE)(self._resolve)
        self._billed_price = lru_cache(_CACHE_SIZE)(self._choose)

    def find(self, model: str, host: str, now: float, provider: str | None = None) -> ModelPrice:
        return self._price(model[:_MAX_NAME], host[:_MAX_NAME], int(now) // 60, provider)

    def bill(
        self, usage: Usage, asked: str, served: str, host: str, now: float, provider: str | None = None
    ) -> tuple[Money, ModelPrice]:
        price = self._billed_price(asked[:_MAX_NAME], served[:_MAX_NAME], host[:_MAX_NAME], int(now) // 60, provider)
        if usage.reported_cost is not None and not price.is_override:
            return max(usage.reported_cost, 0), price
        money = 0
        for model, part in usage.tool_models:
            money += self.find(model, host, now, provider).cost(part)
        for model, part in usage.other_models:
            money += (self.find(model, host, now, provider) if model else price).cost(part)
            usage = replace(usage, **{name: max(getattr(usage, name) - getattr(part, name), 0) for name in _COUNTS})
        return money + price.cost(usage), price

    def _choose(self, asked: str, served: str, host: str, minute: int, provider: str | None) -> ModelPrice:
        asked_price = self._price(asked, host, minute, provider)
        if not served:
            return asked_price
        served_price = self._price(served, host, minute, provider)
        if served_price.is_fallback:
            return asked_price
        if asked_price.is_fallback:
            return served_price
        # Bedrock's replies drop the region and gateways drop the seller, though the price depends on them.
        if served.lower() in spellings(asked):
            return asked_price
        if asked_price.is_override and not served_price.is_override and self._is_alias(asked, served, host, provider):
            return asked_price
        return served_price

    def _is_alias(self, asked: str, served: str, host: str, provider: str | None) -> bool:
        if is_moving_alias(asked) or spellings(asked)[-1] == spellings(served)[-1]:
            return True
        entry = self._entry(asked, host, provider)
        return entry is None or entry is self._entry(served, host, provider)

    def _override(self, model: str) -> tuple[str, Price] | None:
        for name in spellings(model):
            if override := self._overrides.get(name):
                # What is free on the operator's own servers is not free under a vendor's prefix or a `:variant`.
                price = override[1]
                if price.input or price.output or name in spellings(model, same_seller=True):
                    return override
        return None

    def _resolve(self, model: str, host: str, minute: int, provider: str | None) -> ModelPrice:
        entry = self._entry(model, host, provider)
        listed = list_tariff(entry, minute * 60) if entry else None
        override = self._override(model)
        if override:
            label, price = override
            tariff, max_output = own_tariff(price, listed), price.max_output
        elif entry and listed:
            label, tariff, max_output = entry.id, listed, None
        else:
            label, tariff, max_output = UNPRICED, own_tariff(self._fallback, None), self._fallback.max_output

        name = model.strip().lower()
        context_window = entry.context_window if entry else None
        input_factor, call_overhead, tools_overhead = families.tokenizer(name)
        return ModelPrice(
            label=label,
            tariff=tariff,
            is_fallback=not (override or listed),
            is_override=override is not None,
            max_output=max_output or families.max_output(name, context_window),
            context_window=context_window,
            reasons=families.reasons(name),
            input_factor=input_factor,
            call_overhead=call_overhead,
            tools_overhead=tools_overhead,
            image_surcharge=families.image_surcharge(name),
            caches_on_request=families.caches_on_request(name),
        )
