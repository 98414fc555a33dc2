"""List prices, from the data that genai-prices ships."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from genai_prices import data, types
from genai_prices.data_snapshot import find_provider_by_id

from tokenbrake.model import to_money
from tokenbrake.pricing.names import BEDROCK_ID, spellings
from tokenbrake.pricing.price import NANOS_PER_TOKEN, STANDARD, Rates, Tariff

_PROVIDERS = {provider.id: provider for provider in data.providers}
# Makers with models that their own name patterns miss (embeddings, fine-tunes), then the widest reseller.
_LAST_RESORTS = ("openai", "google", "cohere", "perplexity", "openrouter")
# The reseller lists `qwen-plus` as `qwen/qwen-plus`.
_RESOLD_AS = {entry.id.rpartition("/")[2].lower(): entry.id.lower() for entry in _PROVIDERS["openrouter"].models}
_TIER_KEYS = ("service_tier", "speed", "processing")
_TOOL_FEES = {
    "web_search": "web_searches_kcount",
    "file_search": "storage_searches_kcount",
    "code_execution": "code_executions_kcount",
}


def find_entry(model: str, host: str, provider_id: str | None) -> types.ModelInfo | None:
    """The seller's entry for a model, else its maker's. The library's own lookup caches without a bound."""
    for provider, name in _candidates(spellings(model), _seller(host, provider_id)):
        entry = provider.find_model(name, all_providers=data.providers)
        if entry and _prices_tokens(entry):
            return entry
    return None


def _seller(host: str, provider_id: str | None) -> types.Provider | None:
    if provider_id and (provider := find_provider_by_id(data.providers, provider_id)):
        return provider
    url = f"https://{host.lower().partition(':')[0]}/"
    return next((provider for provider in data.providers if re.match(provider.api_pattern, url)), None)


def _candidates(names: list[str], seller: types.Provider | None) -> Iterator[tuple[types.Provider, str]]:
    if seller:
        yield from ((seller, name) for name in names)
    for name in names:
        if BEDROCK_ID.match(name):
            yield _PROVIDERS["aws"], name
        yield from ((maker, name) for maker in data.providers if maker.model_match and maker.model_match.is_match(name))
    yield from ((_PROVIDERS[provider_id], name) for provider_id in _LAST_RESORTS for name in names)
    yield from ((_PROVIDERS["openrouter"], _RESOLD_AS[name]) for name in names if name in _RESOLD_AS)


def _prices_tokens(entry: types.ModelInfo) -> bool:
    """Entries for free tiers and for models sold by the minute or the page would compute to zero."""
    periods = [period.prices for period in entry.prices] if isinstance(entry.prices, list) else [entry.prices]
    return any(prices.input_mtok for prices in periods)


def list_tariff(entry: types.ModelInfo, now: float) -> Tariff | None:
    """None while the entry has no price for tokens."""
    moment = datetime.fromtimestamp(now, UTC)
    standard = entry.get_prices(moment)
    if not standard.input_mtok:
        return None
    rates = {STANDARD: _steps(standard)}
    for variant in entry.price_variants or ():
        for key, tier in variant.when.items():
            if key in _TIER_KEYS and tier not in rates:
                rates[tier] = _steps(entry.get_prices(moment, dict.fromkeys(_TIER_KEYS, tier)))
    fees = {tool: to_money(_usd(standard, key, 0, 0) / 1000) for tool, key in _TOOL_FEES.items()}
    return Tariff(rates, fees, to_money(_usd(standard, "requests_kcount", 0, 0) / 1000))


def _steps(prices: types.ModelPrice) -> tuple[Rates, ...]:
    tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
    starts = {0, *(tier.start for price in tiered for tier in price.tiers)}
    return tuple(_rates(prices, above) for above in sorted(starts))


def _rates(prices: types.ModelPrice, above: int) -> Rates:
    per_input = _usd(prices, "input_mtok", above, 0)
    per_output = _usd(prices, "output_mtok", above, 0)
    per_write = _usd(prices, "cache_write_mtok", above, per_input)
    per_million = (
        per_input,
        per_output,
        _usd(prices, "cache_read_mtok", above, per_input),
        per_write,
        _usd(prices, "cache_write_1h_mtok", above, hour_write_price(per_input, per_write)),
        _usd(prices, "input_audio_mtok", above, per_input),
        _usd(prices, "output_audio_mtok", above, per_output),
        _usd(prices, "output_image_mtok", above, per_output),
    )
    return Rates(above, *(usd * NANOS_PER_TOKEN for usd in per_million))


def hour_write_price(per_input: float, per_write: float) -> float:
    """For a price list that omits it. Only Claude has such writes, and they cost twice its input."""
    return max(per_write, 2 * per_input) if per_write > per_input else per_write


def _usd(prices: types.ModelPrice, key: str, above: int, default: float) -> float:
    price = vars(prices).get(key)
    if isinstance(price, types.TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= above), price.base)
    return default if price is None else float(price)
