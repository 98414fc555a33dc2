"""What each agent's sessions usually cost, kept in memory so that no call waits for it."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import islice

from cachetools import LRUCache
from msgspec import Struct

from tokenbrake.config.policy import Policy
from tokenbrake.model import Money
from tokenbrake.policy.tuning import quantile
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.reading import Reader

MOST_AGENTS = 2000
_DAYS = 7
_READS_PER_ROUND = 5
_FRESH_SECONDS = 300
_FRESH_SECONDS_WHILE_LEARNING = 10


class Usual(Struct, frozen=True):
    typical: Money | None = None
    """The median of the past week, today included."""
    baseline: Money | None = None
    """The policy's quantile, from the days before today, so that a bad release does not raise its own bar."""


_UNKNOWN = Usual()


class Baselines:
    def __init__(self, ledger: Ledger, policy: Callable[[], Policy]) -> None:
        self._ledger, self._policy = ledger, policy
        self._known = LRUCache[tuple[str, str], tuple[Usual, float]](MOST_AGENTS)
        self._wanted: dict[tuple[str, str], None] = {}

    def of(self, tenant: str, agent: str) -> Usual:
        """What is known now. Asking is what has it refreshed."""
        usual, fresh_until = self._known.get((tenant, agent)) or (_UNKNOWN, 0)
        if fresh_until < time.monotonic() and len(self._wanted) < MOST_AGENTS:
            self._wanted[tenant, agent] = None
        return usual

    async def refresh(self) -> None:
        for name in list(islice(self._wanted, _READS_PER_ROUND)):
            try:
                usual = await self._read(*name)
            finally:
                del self._wanted[name]
            fresh_for = _FRESH_SECONDS if usual.typical else _FRESH_SECONDS_WHILE_LEARNING
            self._known[name] = usual, time.monotonic() + fresh_for

    async def _read(self, tenant: str, agent: str) -> Usual:
        policy, reader = self._policy(), Reader(self._ledger.client, tenant)
        today, hour = divmod(int(self._ledger.clock.now() // 3600), 24)
        week, past, same_hour = Counter[Money](), Counter[Money](), Counter[Money]()
        for day in range(today - _DAYS, today + 1):
            for peers in await reader.peers(agent, day):
                week[peers.cost] += peers.sessions
                if day < today:
                    past[peers.cost] += peers.sessions
                if day < today and peers.hour == hour:
                    same_hour[peers.cost] += peers.sessions
        rules = policy.alerts.baseline
        # An agent that is rarely used at night would otherwise have no baseline when nobody is watching.
        history = same_hour if same_hour.total() >= rules.min_sessions else past
        return Usual(
            typical=quantile(week, 0.5) if week.total() >= policy.burn.min_peers else None,
            baseline=quantile(history, rules.quantile) if history.total() >= rules.min_sessions else None,
        )
