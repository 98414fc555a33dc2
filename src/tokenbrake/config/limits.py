"""Policy keys for budgets, rates and the holds that enforce them."""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tokenbrake.config.units import AnyCase, Count, Duration, Mode, PositiveCount, PositiveDuration, Section, Usd
from tokenbrake.model import Scope, to_money, to_usd

Period = Literal["hour", "day", "week", "month"]
RateUnit = Literal["tokens", "requests", "concurrent_calls", "concurrent_sessions"]
RATE_UNITS: tuple[RateUnit, ...] = ("tokens", "requests", "concurrent_calls", "concurrent_sessions")
WINDOW_SECONDS = {"second": 1, "minute": 60, "hour": 3600}


class Budget(Section):
    scope: Annotated[Scope, AnyCase]
    """Each id of this scope has a budget of its own; callers with no id share one."""
    tokens: Count | None = None
    """The limit in input plus output tokens."""
    usd: Usd | None = None
    """The limit in US dollars."""
    per: Annotated[Period, AnyCase] | None = None
    """A calendar period in the policy's time zone; without it the budget is for life."""
    start: Usd | Count | None = None
    """A session starts with this much, in the limit's unit, and earns the rest while it is steady."""
    mode: Mode = "enforce"
    """`shadow` records what this budget would have done."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if (self.tokens is None) == (self.usd is None):
            raise ValueError("give exactly one of `tokens` and `usd`; for both, write two budgets")
        if self.start is not None and self.scope != "session":
            raise ValueError("`start` is for session budgets only")
        if self.start is not None and not 0 < self.starting_limit <= self.limit:
            raise ValueError("`start` must be above zero and no more than the limit")
        return self

    @cached_property
    def unit(self) -> Literal["tokens", "cost"]:
        return "tokens" if self.usd is None else "cost"

    @cached_property
    def limit(self) -> int:
        """In tokens or in Money, as `unit` says."""
        return self.tokens or to_money(self.usd or 0)

    @cached_property
    def starting_limit(self) -> int:
        return int(self.start or 0) if self.unit == "tokens" else to_money(self.start or 0)

    @property
    def kind(self) -> tuple[str, ...]:
        """Budgets of one kind limit the same thing."""
        return self.scope, self.unit, self.per or ""

    def spell(self, amount: int) -> str:
        if self.unit == "tokens":
            return f"{amount:,} tokens"
        usd = to_usd(amount)
        return f"{usd:,.2f} USD" if usd >= 0.1 else f"{usd:.6f}".rstrip("0").rstrip(".") + " USD"


class Rate(Section):
    scope: Annotated[Scope, AnyCase]
    """Each id of this scope has a rate of its own; callers with no id share one."""
    tokens: PositiveCount | None = None
    """Input plus output tokens in each `per`."""
    requests: PositiveCount | None = None
    """Calls in each `per`."""
    concurrent_calls: PositiveCount | None = None
    """Calls in flight at once."""
    concurrent_sessions: PositiveCount | None = None
    """Sessions active at once; a session stays active for one `per` (a minute by default) after a call."""
    per: Annotated[Literal["second", "minute", "hour"], AnyCase] | None = None
    """The window."""
    action: Annotated[Literal["degrade", "refuse"], AnyCase] | None = None
    """What going over leads to. By default a session's token rate degrades, and the rest refuse."""
    mode: Mode = "enforce"
    """`shadow` records what this rate would have done."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        if sum(getattr(self, unit) is not None for unit in RATE_UNITS) != 1:
            raise ValueError(f"give exactly one of {', '.join(RATE_UNITS)}")
        if self.unit in ("tokens", "requests") and not self.per:
            raise ValueError(f"a rate of {self.unit} needs `per`: second, minute or hour")
        if self.unit == "concurrent_calls" and self.per:
            raise ValueError("`concurrent_calls` takes no `per`")
        if self.unit == "concurrent_sessions" and self.scope == "session":
            raise ValueError("`concurrent_sessions` needs a scope wider than a session, such as user")
        return self

    @cached_property
    def unit(self) -> RateUnit:
        return next(unit for unit in RATE_UNITS if getattr(self, unit))

    @cached_property
    def limit(self) -> int:
        return int(getattr(self, self.unit))

    @cached_property
    def window(self) -> int:
        return WINDOW_SECONDS[self.per or "minute"]

    @cached_property
    def degrades(self) -> bool:
        return self.action == "degrade" if self.action else (self.scope, self.unit) == ("session", "tokens")

    @property
    def kind(self) -> tuple[str, ...]:
        """Rates of one kind limit the same thing."""
        return self.scope, self.unit, self.per or ""

    def spell(self) -> str:
        window = f" per {self.per}" if self.unit in ("tokens", "requests") else ""
        return f"{self.limit:,} {self.unit.replace('_', ' ')}{window}"


class Holds(Section):
    default_output_cap: PositiveCount = 8192
    """The cap for a call with none, when a budget cannot easily afford the model's limit. Reasoners may get more."""
    wait: Annotated[Duration, Field(le=20)] = 2
    """How long a call waits for room that calls in flight hold, before a passing refusal."""
    lease: Annotated[PositiveDuration, Field(le=100)] = 60
    """A hold that no sidecar renews for this long is charged as an estimate and released."""
    server_tool_tokens: Count = 40_000
    """Input held for provider-side tools, such as web search."""
    unseen_input_tokens: Count = 20_000
    """Input held for history that the provider keeps and we have not seen."""
    hidden_reasoning_tokens: Count = 2_000
    """Output charged for the hidden thinking of a call that ends with no usage report."""


class Outage(Section):
    allowance_usd: Usd = 25
    """What each worker may spend while Redis is away; 0 refuses at once."""
