"""Policy keys for the operator's own prices."""

from typing import Annotated, Literal

from pydantic import Field

from tokenbrake.config.units import AnyCase, PositiveCount, Section, Usd

FeeTool = Literal["web_search", "file_search", "code_execution"]


class LongContext(Section):
    """Dearer prices for the whole of a call whose input is long. The other prices rise in proportion."""

    above: PositiveCount
    """Applies to calls with more input tokens than this."""
    input: Usd
    output: Usd


class Price(Section):
    """USD per million tokens. A price left out keeps the catalogue's proportion to `input` or `output`."""

    input: Usd
    output: Usd
    cache_read: Usd | None = None
    cache_write: Usd | None = None
    cache_write_1h: Usd | None = None
    """Cache writes that are kept for an hour."""
    audio_input: Usd | None = None
    audio_output: Usd | None = None
    image_output: Usd | None = None
    long_context: tuple[LongContext, ...] = ()
    service_tiers: dict[Annotated[str, AnyCase], Annotated[float, Field(gt=0)]] = Field(default_factory=dict)
    """What a service tier multiplies the token prices by, such as `{priority: 2, flex: 0.5}`."""
    tool_fees: dict[Annotated[FeeTool, AnyCase], Usd] = Field(default_factory=dict)
    """USD for one use of a provider-side tool."""
    max_output: PositiveCount | None = None
    """The most tokens that the model writes in one reply."""


FALLBACK_PRICE = Price(
    input=15, output=75, cache_read=1.5, cache_write=18.75, tool_fees={"web_search": 0.01, "file_search": 0.0025}
)
"""As dear as the dearest models in everyday use, so that a budget errs on the side of stopping early."""
