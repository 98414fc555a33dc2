"""The operator's prices, completed from the catalogue."""

from msgspec.structs import replace

from tokenbrake.config.prices import Price
from tokenbrake.model import to_money
from tokenbrake.pricing.catalogue import hour_write_price
from tokenbrake.pricing.price import NANOS_PER_TOKEN, STANDARD, Rates, Tariff

_FLAT = Tariff({STANDARD: (Rates(0, 1, 1, 1, 1, 1, 1, 1, 1),)}, {})
_DETAILS = {"cache_read", "cache_write", "cache_write_1h", "audio_input", "audio_output", "image_output"}


def own_tariff(price: Price, listed: Tariff | None) -> Tariff:
    """A negotiated price rarely lists everything, and what it leaves out is neither free nor full price."""
    if listed is None or not (price.input or price.output):
        listed = _FLAT
    usual = listed.rates[STANDARD][0]
    base = _base_rates(price, usual)
    steps = [base]
    for step in sorted(price.long_context, key=lambda step: step.above):
        steps.append(_in_proportion(base, step.above, step.input, step.output))

    factors = {tier: rates[0].input / usual.input for tier, rates in listed.rates.items()} | price.service_tiers
    rates = {tier: tuple(step.scaled(step.above, by, by) for step in steps) for tier, by in factors.items()}
    fees = dict(listed.tool_fees)
    fees.update((tool, to_money(usd)) for tool, usd in price.tool_fees.items())
    return Tariff(rates, fees, listed.request_fee)


def _base_rates(price: Price, usual: Rates) -> Rates:
    stated = {
        name: usd * NANOS_PER_TOKEN for name, usd in price.model_dump(include=_DETAILS, exclude_none=True).items()
    }
    rates = _in_proportion(usual, 0, price.input, price.output)
    if "cache_write" in stated:
        stated.setdefault("cache_write_1h", hour_write_price(rates.input, stated["cache_write"]))
    return replace(rates, **stated)


def _in_proportion(pattern: Rates, above: int, input_usd: float, output_usd: float) -> Rates:
    per_input, per_output = input_usd * NANOS_PER_TOKEN, output_usd * NANOS_PER_TOKEN
    rates = pattern.scaled(above, per_input / (pattern.input or 1), per_output / (pattern.output or 1))
    return replace(rates, input=per_input, output=per_output)
