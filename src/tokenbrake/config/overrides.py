"""Policy keys that change limits for some calls, and how they combine with the rest."""

from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from tokenbrake.config.identity import Identity
from tokenbrake.config.limits import Budget, Rate
from tokenbrake.config.loops import Loops, tightest
from tokenbrake.config.units import AnyCase, Section

Limit = TypeVar("Limit", bound=Budget | Rate)


def _patterns(value: object) -> object:
    values = value if isinstance(value, list | tuple) else [value]
    return [str(each) if type(each) is int else each for each in values]


Patterns = Annotated[tuple[str, ...], BeforeValidator(_patterns, json_schema_input_type=str | int | list[str | int])]


class When(Section):
    """Every condition given must hold. Each takes a value or a list, in which `*` matches any text."""

    agent: Patterns = ()
    user: Patterns = ()
    team: Patterns = ()
    tenant: Patterns = ()
    model: Patterns = ()
    header: dict[Annotated[str, AnyCase], Patterns] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if not (self.scopes or self.model or self.header):
            raise ValueError("give at least one of agent, user, team, tenant, model and header")
        return self

    @property
    def scopes(self) -> dict[str, tuple[str, ...]]:
        named = {"agent": self.agent, "user": self.user, "team": self.team, "tenant": self.tenant}
        return {scope: patterns for scope, patterns in named.items() if patterns}


class Override(Section):
    when: When
    """The calls that this applies to."""
    trusted: bool = False
    """Let this loosen limits although a client could select it by itself."""
    budgets: tuple[Budget, ...] = ()
    """Each replaces the budget with the same scope, unit and period, or is added."""
    rates: tuple[Rate, ...] = ()
    """Each replaces the rate with the same scope, unit and window, or is added."""
    loops: Loops = Loops()
    """The keys given replace the policy's."""

    def may_loosen(self, identity: Identity) -> bool:
        # Conditions are joined by "and", so one that no client can forge is enough.
        return self.trusted or any(identity.is_verified(scope) for scope in self.when.scopes)

    def loops_over(self, base: Loops) -> Loops:
        given: dict[str, Any] = {name: getattr(self.loops, name) for name in self.loops.model_fields_set}
        if "tools" in given:
            given["tools"] = {**base.tools, **given["tools"]}
        return base.model_copy(update=given)

    def loosened_keys(self, budgets: Sequence[Budget], rates: Sequence[Rate], loops: Loops) -> list[str]:
        wanted = self.loops_over(loops)
        allowed = tightest(loops, wanted)
        keys = [f"loops.{name}" for name in Loops.model_fields if getattr(allowed, name) != getattr(wanted, name)]
        return keys + ["budgets"] * _raises(budgets, self.budgets) + ["rates"] * _raises(rates, self.rates)


def _raises(base: Sequence[Limit], given: Sequence[Limit]) -> bool:
    return any(new.kind == old.kind and new.limit > old.limit for new in given for old in base)


def replaced(base: Sequence[Limit], given: Sequence[Limit]) -> tuple[Limit, ...]:
    kinds = {limit.kind for limit in given}
    return *(limit for limit in base if limit.kind not in kinds), *given
