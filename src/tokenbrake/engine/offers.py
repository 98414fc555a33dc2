"""Prices each way of serving a request, so that the store can choose one and hold for it in a single step."""

from math import ceil

from msgspec import Struct
from msgspec.structs import replace

from tokenbrake.config.degrade import ModelTarget, Step
from tokenbrake.config.limits import Holds
from tokenbrake.formats.base import Request
from tokenbrake.pricing import ModelPrice
from tokenbrake.store.messages import Offer
from tokenbrake.store.names import escape

STEP_NUMBERS: dict[Step, int] = {"model": 1, "context": 2, "tools": 3}
_LOWEST_USEFUL_CAP = 16
# No model writes this much, so such a cap says only that the client wants none.
_ABSURD_CAP = 500_000
# Thinking counts against the cap, and Codex fails on a reply that reaches it. Every model that thinks takes this one.
_AMPLE_CAP = 65_536
_MOST_CHOICES = 1024
_HELD_TOOL_USES = 5


class Option(Struct):
    """A step of the ladder that this request can take, with all the steps before it."""

    offer: Offer
    price: ModelPrice
    steps: tuple[Step, ...] = ()
    target: ModelTarget | None = None


def estimate_input(request: Request, price: ModelPrice, tokens: int) -> int:
    for_images = price.image_surcharge and price.image_surcharge * request.images
    return (
        ceil(tokens * price.input_factor + for_images) + price.call_overhead + price.tools_overhead * request.has_tools
    )


def make_offer(request: Request, price: ModelPrice, tokens: int, holds: Holds, editable: bool) -> Offer:
    estimate = estimate_input(request, price, tokens)
    cap = request.output_cap if request.output_cap is not None and request.output_cap < _ABSURD_CAP else None
    highest_cap = price.max_output
    if price.context_window and estimate < price.context_window:
        # Where input and output share a window, a cap that does not fit beside the input is a 400.
        # An estimate past the window is either too high, as with media, or a 400 under any cap.
        highest_cap = min(highest_cap, max(price.context_window - estimate - estimate // 8, 256))
    lowest_cap = max(request.min_output_cap, _LOWEST_USEFUL_CAP)
    reasons = price.reasons if request.reasons is None else request.reasons
    has_server_tools = bool(request.server_tools)
    return Offer(
        step=0,
        model=escape(price.label),
        input=estimate,
        allowance=holds.server_tool_tokens if has_server_tools else 0,
        fees=price.request_fee + (price.tool_fee * _HELD_TOOL_USES if has_server_tools else 0),
        tiers=price.hold_rates(price.caches_on_request and request.writes_cache, request.service_tier),
        choices=min(max(request.choices, 1), _MOST_CHOICES),
        worst_cap=price.max_output,
        modest_cap=max(min(holds.default_output_cap, highest_cap), lowest_cap),
        ample_cap=min(_AMPLE_CAP, highest_cap) if price.reasons else 0,
        hidden_output=holds.hidden_reasoning_tokens if reasons else 0,
        cap=cap,
        lowest_cap=lowest_cap if editable and request.can_cap_output else None,
    )


def with_cheaper_model(
    request: Request, base: Option, target: ModelTarget, price: ModelPrice, tokens: int, holds: Holds
) -> Option | None:
    offer = make_offer(request, price, tokens, holds, editable=True)
    if offer.cap is not None:
        offer.cap = min(offer.cap, price.max_output)
    fits = not price.context_window or offer.input + (offer.cap or 0) <= price.context_window
    if price.is_fallback or not fits or _typical_cost(offer) >= _typical_cost(base.offer):
        return None
    return Option(replace(offer, step=STEP_NUMBERS["model"]), price, ("model",), target)


def with_step(base: Option, step: Step, tokens_saved: int = 0) -> Option:
    estimate = max(1, base.offer.input - int(tokens_saved * base.price.input_factor))
    return replace(base, offer=replace(base.offer, step=STEP_NUMBERS[step], input=estimate), steps=(*base.steps, step))


def _typical_cost(offer: Offer) -> float:
    _, per_input, per_output = next((tier for tier in reversed(offer.tiers) if offer.input > tier[0]), offer.tiers[0])
    return offer.input * per_input + min(offer.cap or 1000, 1000) * per_output
