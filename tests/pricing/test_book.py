from datetime import UTC, datetime

import pytest
from pydantic import ValidationError

from tokenbrake.config.prices import FALLBACK_PRICE, Price
from tokenbrake.model import Usage, to_usd
from tokenbrake.pricing import PriceBook

NOW = datetime(2026, 11, 2, 12, tzinfo=UTC).timestamp()
LOCAL = "127.0.0.1:8080"
BEDROCK = "bedrock-runtime.us-east-1.amazonaws.com"
SONNET = "anthropic.claude-sonnet-4-5-20250929-v1:0"
FREE = {"input": 0, "output": 0}
OWN = {"input": 1, "output": 2}
PLAIN = Usage(input=100_000, output=10_000)


def book(prices=None):
    return PriceBook({name: Price(**price) for name, price in (prices or {}).items()}, FALLBACK_PRICE)


def usd(prices, usage, asked, served="", host=LOCAL, now=NOW):
    return to_usd(book(prices).bill(usage, asked, served, host, now)[0])


@pytest.mark.parametrize(
    ("model", "host", "label"),
    [
        ("gpt-4o", "api.openai.com:443", "gpt-4o"),
        ("GPT-4o-2024-08-06", LOCAL, "gpt-4o"),
        ("gpt-4o-2024-05-13", LOCAL, "gpt-4o-2024-05-13"),
        ("text-embedding-3-small", "llm.mesh.svc", "text-embedding-3-small"),
        ("openai/gpt-4o", LOCAL, "gpt-4o"),
        ("openrouter/openai/gpt-4o", LOCAL, "gpt-4o"),
        ("openai/gpt-4o", "openrouter.ai", "openai/gpt-4o"),
        ("openai/gpt-4o:free", "openrouter.ai", "openai/gpt-4o"),
        ("gpt-4o", "api.githubcopilot.com", "gpt-4o"),
        ("models/gemini-2.5-flash", LOCAL, "gemini-2.5-flash"),
        ("projects/p/locations/l/publishers/google/models/gemini-2.5-flash", LOCAL, "gemini-2.5-flash"),
        ("claude-sonnet-4-5@20250929", "us-east5-aiplatform.googleapis.com", "claude-sonnet-4-5"),
        (f"eu.{SONNET}", LOCAL, f"regional.{SONNET}"),
        (f"global.{SONNET}", BEDROCK, f"global.{SONNET}"),
        (f"arn:aws:bedrock:us-east-1::foundation-model/{SONNET}", LOCAL, f"regional.{SONNET}"),
        ("arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", BEDROCK, "unpriced"),
        ("gemma-3", "generativelanguage.googleapis.com", "unpriced"),
        ("", LOCAL, "unpriced"),
        pytest.param("x/" * 500_000, LOCAL, "unpriced", id="huge"),
    ],
)
def test_names_resolve(model, host, label):
    price = book().find(model, host, NOW)
    assert (price.label, price.is_fallback) == (label, label == "unpriced")


def test_the_operators_provider_beats_the_host():
    assert book().find("openai/gpt-4o", "api.openai.com", NOW, "openrouter").label == "openai/gpt-4o"


def test_an_unpriced_model_costs_the_fallback():
    assert usd({}, PLAIN, "house-model") == 2.25


@pytest.mark.parametrize(
    "model",
    ["Claude-Sonnet-4-5", "claude-sonnet-4-5-20250929", "claude-sonnet-4-5@20250929", f"us.{SONNET}"],
)
def test_an_override_covers_other_spellings(model):
    assert usd({"claude-sonnet-4-5": OWN}, PLAIN, model) == 0.12


def test_an_override_does_not_cover_a_sibling():
    assert book({"gpt-4o": OWN}).find("gpt-4o-mini", LOCAL, NOW).label == "gpt-4o-mini"


@pytest.mark.parametrize(
    ("model", "is_free"),
    [
        ("llama3", True),
        ("LLAMA3:latest", True),
        ("llama3-20250101", True),
        ("llama3:cloud", False),
        ("llama3:free", False),
        ("meta-llama/llama3", False),
        ("gpt-4o:free", False),
    ],
)
def test_only_the_named_model_is_free(model, is_free):
    assert book({"llama3": FREE}).find(model, LOCAL, NOW).is_free == is_free


def test_a_free_model_inherits_no_fees():
    assert usd({"gpt-4o": FREE}, Usage(10, 10, tool_uses=(("web_search", 1),)), "gpt-4o") == 0


@pytest.mark.parametrize(
    ("priced", "asked", "served", "label"),
    [
        ([], "gpt-4o", "gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ([], "gpt-4o", "house-model", "gpt-4o"),
        ([], "my-deployment", "gpt-4o-2024-08-06", "gpt-4o"),
        ([], f"us.{SONNET}", "claude-sonnet-4-5-20250929", f"regional.{SONNET}"),
        (["gpt-4o"], "gpt-4o", "gpt-4o-2024-05-13", "gpt-4o"),
        (["gpt-4o"], "gpt-4o", "gpt-4o-mini", "gpt-4o-mini"),
        (["gpt-5.6"], "gpt-5.6", "gpt-5.6-sol", "gpt-5.6"),
        (["my-deployment"], "my-deployment", "gpt-4o-2024-08-06", "my-deployment"),
        (["deepseek-chat"], "deepseek-chat", "deepseek-v4-flash", "deepseek-chat"),
        (["large", "small"], "large", "small", "small"),
    ],
)
def test_which_model_is_billed(priced, asked, served, label):
    assert book(dict.fromkeys(priced, OWN)).bill(PLAIN, asked, served, LOCAL, NOW)[1].label == label


def test_a_reported_cost_wins_unless_the_operator_priced_the_model():
    usage = Usage(100_000, 10_000, reported_cost=0)
    assert usd({}, usage, "gpt-4o") == usd({}, usage, "house-model") == 0
    assert usd({"gpt-4o": OWN}, usage, "gpt-4o") == 0.12


def test_an_advisors_tokens_are_billed_at_its_price():
    usage = Usage(300_000, 30_000, other_models=(("claude-opus-4-5", Usage(200_000, 20_000)),))
    assert usd({}, usage, "claude-haiku-4-5") == pytest.approx((0.1 + 0.05) + (1.0 + 0.5))


def test_prices_follow_the_time_of_day():
    prices = book()
    day, night = (datetime(2025, 6, 1, hour, 30, tzinfo=UTC).timestamp() for hour in (0, 16))
    at = [prices.bill(PLAIN, "deepseek-chat", "", LOCAL, now)[0] for now in (day - 1, day, night - 1, night)]
    assert at[0] == at[3] < at[1] == at[2]


def test_what_an_override_leaves_out():
    cached = Usage(input=1_000_000, cache_read=1_000_000)
    assert usd({"house-model": OWN}, cached, "house-model") == 1
    assert usd({"claude-haiku-4-5": {"input": 0.5, "output": 2}}, cached, "claude-haiku-4-5") == 0.05
    assert usd({"gpt-5": OWN}, Usage(1_000_000, service_tier="priority"), "gpt-5") == 2
    assert usd({"gpt-5": OWN}, Usage(tool_uses=(("web_search", 3),)), "gpt-5") == 0.03


def test_everything_that_an_override_can_state():
    prices = {
        "m": {
            "input": "$2",
            "output": 10,
            "cache_read": 0.2,
            "cache_write": 2.5,
            "long_context": [{"above": "1m", "input": 4, "output": 15}],
            "service_tiers": {"Priority": 2},
            "tool_fees": {"code_execution": 0.05},
            "max_output": "4k",
        }
    }
    assert usd(prices, Usage(1_000_000, cache_write=1_000_000, cache_write_1h=500_000), "m") == 1.25 + 2
    assert usd(prices, Usage(2_000_000, 1_000_000, cache_read=1_000_000), "m") == 4 + 0.4 + 15
    assert usd(prices, Usage(1_000_000, service_tier="priority", tool_uses=(("code_execution", 2),)), "m") == 4.1
    price = book(prices).find("m", LOCAL, NOW)
    assert (price.max_output, price.tool_fee) == (4_000, 50_000_000)
    assert price.hold_rates(False, "priority") == ((0, 8_000, 20_000), (1_000_000, 16_000, 30_000))


@pytest.mark.parametrize("price", [{"input": 1}, {**OWN, "cache_read": -1}, {**OWN, "tool_fees": {"websearch": 1}}])
def test_bad_prices_are_refused(price):
    with pytest.raises(ValidationError):
        Price(**price)


def test_holds():
    sonnet, gpt = (book().find(model, LOCAL, NOW) for model in ("claude-sonnet-4-5", "gpt-5"))
    assert sonnet.hold_rates(False, "") == ((0, 3_000, 15_000), (200_000, 6_000, 22_500))
    assert sonnet.hold_rates(True, "")[0] == (0, 6_000, 15_000)
    assert gpt.hold_rates(False, "flex") == gpt.hold_rates(False, "no such tier") == ((0, 1_250, 10_000),)
    assert gpt.hold_rates(False, "priority") == ((0, 2_500, 20_000),)


@pytest.mark.parametrize(
    ("model", "max_output", "reasons"),
    [
        ("gpt-4o-mini", 16_384, False),
        ("gpt-4", 8_192, False),
        ("openai/o3-mini", 100_000, True),
        ("gpt-5", 128_000, True),
        ("gpt-5-chat-latest", 16_384, False),
        ("claude-3-5-haiku-20241022", 8_192, False),
        ("claude-opus-4-20250514", 32_000, False),
        ("claude-opus-4-1-20250805", 32_000, False),
        (f"us.{SONNET}", 64_000, False),
        ("claude-opus-4-6", 128_000, False),
        ("claude-fable-5", 128_000, True),
        ("gemini-2.5-pro", 65_536, True),
        ("house-model", 128_000, False),
    ],
)
def test_families(model, max_output, reasons):
    price = book().find(model, LOCAL, NOW)
    assert (price.max_output, price.reasons) == (max_output, reasons)


def test_a_model_that_only_the_reseller_lists_is_found_without_its_vendor():
    price = PriceBook({}, FALLBACK_PRICE).find("qwen-plus", "dashscope.aliyuncs.com", 0)
    assert (price.label, price.is_fallback) == ("qwen/qwen-plus", False)
