"""The policy as a whole."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from tokenbrake.config.alerts import Alerts
from tokenbrake.config.degrade import Burn, Degrade
from tokenbrake.config.identity import Identity
from tokenbrake.config.limits import Budget, Holds, Outage, Rate
from tokenbrake.config.loops import Loops, tightest
from tokenbrake.config.overrides import Override, replaced
from tokenbrake.config.prices import FALLBACK_PRICE, Price
from tokenbrake.config.units import AnyCase, Mode, Section


class Upstream(Section):
    ask_for_usage: bool | None = None
    """Whether to add `stream_options.include_usage` to Chat streams. By default, unless the host needs none."""
    provider: Annotated[str | None, AnyCase] = None
    """The genai-prices provider whose prices apply, for a host that does not tell."""

    @field_validator("provider")
    @classmethod
    def _is_in_the_catalogue(cls, name: str | None) -> str | None:
        # The catalogue takes a moment to load, and few policies need it here.
        from genai_prices import data

        known = sorted(provider.id for provider in data.providers)
        if name is not None and name not in known:
            raise ValueError(f"unknown provider {name!r}; expected one of {', '.join(known)}")
        return name


class Policy(Section):
    preset: Annotated[Literal["default", "strict"], AnyCase] = "default"
    """The values of the keys that the file leaves out."""
    mode: Mode = "enforce"
    """`shadow` meters and records what would have happened, and touches no call."""
    timezone: str = "UTC"
    """The IANA time zone of calendar periods."""
    budgets: tuple[Budget, ...] = ()
    """All that apply must have room."""
    rates: tuple[Rate, ...] = ()
    """Limits on pace and on concurrency."""
    loops: Loops = Loops()
    degrade: Degrade = Degrade()
    burn: Burn = Burn()
    overrides: tuple[Override, ...] = ()
    """Other limits for some agents, users, teams, tenants, models or headers."""
    identity: Identity = Identity()
    prices: dict[str, Price] = Field(default_factory=dict)
    """Prices by model, ahead of the catalogue's."""
    fallback_price: Price = FALLBACK_PRICE
    """The price of a model that nothing else prices."""
    upstreams: dict[Annotated[str, AnyCase], Upstream] = Field(default_factory=dict)
    """Switches by host name; `*` matches any text."""
    holds: Holds = Holds()
    outage: Outage = Outage()
    alerts: Alerts = Alerts()
    refusal_status: int = Field(default=429, ge=400, le=499)
    """The HTTP status of final refusals; some agents only stop on 400."""
    unmetered: Annotated[Literal["allow", "deny"], AnyCase] = "allow"
    """What to do with endpoints that cannot be metered, such as images, audio, files and batches."""

    @field_validator("timezone")
    @classmethod
    def _is_a_time_zone(cls, name: str) -> str:
        zone = next((zone for zone in available_timezones() if zone.lower() == name.strip().lower()), None)
        if not zone:
            raise ValueError(f"unknown time zone {name!r}; expected a name such as Europe/Berlin or Asia/Shanghai")
        return zone

    @model_validator(mode="after")
    def _clients_cannot_loosen(self) -> Self:
        for index, override in enumerate(self.overrides):
            loosened = override.loosened_keys(self.budgets, self.rates, self.loops)
            if loosened and not override.may_loosen(self.identity):
                raise ValueError(
                    f"overrides[{index}] loosens {', '.join(loosened)}, and a client could select it by itself; "
                    "read its condition from a verified source under `identity`, or add `trusted: true`"
                )
        return self

    def overridden(self, overrides: Sequence[Override]) -> Self:
        """Trusted overrides replace, in order; then the others can only add limits and tighten rules."""
        budgets, rates, loops = self.budgets, self.rates, self.loops
        for override in sorted(overrides, key=lambda each: not each.may_loosen(self.identity)):
            if override.may_loosen(self.identity):
                budgets, rates = replaced(budgets, override.budgets), replaced(rates, override.rates)
                loops = override.loops_over(loops)
            else:
                budgets, rates = budgets + override.budgets, rates + override.rates
                loops = tightest(loops, override.loops_over(loops))
        return self.model_copy(update={"budgets": budgets, "rates": rates, "loops": loops})
