"""Policy keys for the degrade ladder and for the signs of pressure that start it."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from tokenbrake.config.units import AnyCase, Mode, PositiveCount, PositiveDuration, Section, Share

Step = Literal["model", "context", "tools"]


class ModelTarget(Section):
    """A cheaper model. Parameters are dotted paths into the request body."""

    model: str = Field(pattern=r"^[!-~]+$")
    drop: tuple[str, ...] = ()
    """Parameters that the target rejects."""
    rename: dict[str, str] = Field(default_factory=dict)
    """Parameters that the target knows by another name."""
    clamp: dict[str, int | float] = Field(default_factory=dict)
    """The highest value that the target accepts for a parameter."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value


class Degrade(Section):
    models: dict[str, ModelTarget] = Field(default_factory=dict)
    """Step 1: the cheaper model for each model. `*` in a key matches any text."""
    steps: tuple[Annotated[Step, AnyCase], ...] = ("model", "context", "tools")
    """The steps that may be taken."""
    keep_turns: PositiveCount = 6
    """Step 2 keeps at least this many of the latest turns."""
    recover_after: PositiveDuration = 300
    """The calm that earns one step back."""
    step_every: PositiveDuration = 60
    """The time between steps under pressure that is not a rate; a rate uses its own window."""
    at_budget_share: Share | None = None
    """Start the ladder once a budget is this full."""
    on_fast_burn: bool = False
    """Start the ladder on a fast burn."""
    on_outlier: bool = False
    """Start the ladder for a session that spends far more than its peers."""
    mode: Mode = "enforce"
    """`shadow` records the steps without taking them."""


class Burn(Section):
    share: Share = 0.5
    """A fast burn is this share of a budget spent in `within`."""
    within: PositiveDuration = 60
    """The window of a fast burn."""
    outlier_multiple: float = Field(default=10, gt=1)
    """An outlier has spent this many times what its agent's sessions typically spend."""
    min_peers: PositiveCount = 30
    """Sessions of an agent needed before any is called an outlier."""
