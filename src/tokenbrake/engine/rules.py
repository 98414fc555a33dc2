"""A loaded policy, with what is worked out from it once."""

from collections.abc import Mapping
from functools import lru_cache

from tokenbrake.config.policy import Policy, Upstream
from tokenbrake.policy.identity import Caller
from tokenbrake.policy.selection import look_up, selects
from tokenbrake.pricing import PriceBook

_ANY_UPSTREAM = Upstream()


class Rules:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.prices = PriceBook(policy.prices, policy.fallback_price)
        self.shadow = policy.mode == "shadow"
        self._overridden = lru_cache(maxsize=1024)(self._apply)

    def policy_for(self, caller: Caller, model: str, headers: Mapping[str, str]) -> Policy:
        if not self.policy.overrides:
            return self.policy
        overrides = enumerate(self.policy.overrides)
        return self._overridden(tuple(at for at, each in overrides if selects(each.when, caller, model, headers)))

    def upstream(self, host: str) -> Upstream:
        return look_up(self.policy.upstreams, host) or _ANY_UPSTREAM

    def _apply(self, selected: tuple[int, ...]) -> Policy:
        return self.policy.overridden([self.policy.overrides[at] for at in selected])
