"""Our flattened arithmetic against genai-prices' own, over its whole catalogue."""

import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from tokenbrake.config.prices import FALLBACK_PRICE
from tokenbrake.model import Usage, to_money
from tokenbrake.pricing import PriceBook

FIRST, LAST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (2025, 2028))
TIERS = {
    "": None,
    "default": {"service_tier": "default"},
    "flex": {"service_tier": "flex"},
    "priority": {"service_tier": "priority"},
    "fast": {"service_tier": "fast", "speed": "fast"},
    "batch": {"processing": "batch"},
}


def random_usage(rng, prices, tier):
    def part():
        return rng.choice([0, rng.randrange(2_000), rng.randrange(150_000)])

    read, write, audio_in, audio_out, image = (part() for _ in range(5))
    hour = part() if prices.cache_write_1h_mtok else 0
    return Usage(
        input=part() + read + write + hour + audio_in,
        output=part() + audio_out + image,
        cache_read=read,
        cache_write=write + hour,
        cache_write_1h=hour,
        audio_input=audio_in,
        audio_output=audio_out,
        image_output=image,
        tool_uses=(("web_search", rng.randrange(4)), ("file_search", rng.randrange(4))),
        service_tier=tier,
    )


def their_usage(usage):
    return genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        cache_write_1h_tokens=usage.cache_write_1h,
        input_audio_tokens=usage.audio_input,
        output_audio_tokens=usage.audio_output,
        output_image_tokens=usage.image_output,
        cache_audio_read_tokens=0,
        cache_image_read_tokens=0,
        web_searches=usage.tool_uses[0][1],
        storage_searches=usage.tool_uses[1][1],
    )


def cases(provider):
    rng = random.Random(provider.id)
    for entry in provider.models:
        if provider.find_model(entry.id) is not entry:
            continue
        for tier in TIERS if entry.price_variants else [""]:
            moment = datetime.fromtimestamp(rng.uniform(FIRST, LAST), UTC)
            if (prices := entry.get_prices(moment)).input_mtok:
                yield entry.id, moment, random_usage(rng, prices, tier)


def test_bills_equal_the_librarys_and_holds_cover_them():
    book, compared = PriceBook({}, FALLBACK_PRICE), 0
    for provider in providers:
        for model, moment, usage in cases(provider):
            theirs = genai_prices.calc_price(
                their_usage(usage),
                model,
                provider_id=provider.id,
                genai_request_timestamp=moment,
                price_context=TIERS[usage.service_tier],
            )
            money, price = book.bill(usage, model, model, "127.0.0.1", moment.timestamp(), provider.id)
            assert money == pytest.approx(to_money(float(theirs.total_price)), abs=1), (provider.id, model, usage)
            assert price.label == model

            steps = price.hold_rates(usage.cache_write > 0, usage.service_tier)
            _, per_input, per_output = [step for step in steps if step[0] < max(usage.input, 1)][-1]
            fees = price.request_fee + price.tool_fee * sum(uses for _, uses in usage.tool_uses)
            assert usage.input * per_input + usage.output * per_output + fees >= money - 1, (provider.id, model)
            compared += 1
    assert compared > 2_000


def test_no_catalogue_entry_is_free():
    book = PriceBook({}, FALLBACK_PRICE)
    empty = [
        (provider.id, entry.id)
        for provider in providers
        for entry in provider.models
        if not entry.get_prices(datetime.fromtimestamp(LAST, UTC)).input_mtok
    ]
    assert empty
    for provider_id, model in empty:
        money, price = book.bill(Usage(1_000, 1_000), model, model, "", LAST, provider_id)
        assert money > 0, model
        assert not price.is_free
