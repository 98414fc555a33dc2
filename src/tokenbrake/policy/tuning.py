"""Limits that fit the sessions already seen."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from math import ceil

from msgspec import Struct

HEADROOM = 1.5
RATE_QUANTILE = 0.99
TURNS_QUANTILE = 0.95
MIN_SESSIONS = 30
_AGENTS_NAMED = 3


def quantile(counts: Mapping[int, int], share: float) -> int:
    """The least value that this share of all counted do not exceed; 0 if none were counted."""
    rank = ceil(round(share * sum(counts.values()), 6))
    for value in sorted(counts):
        rank -= counts[value]
        if rank <= 0:
            return value
    return 0


class Suggestion(Struct):
    limit: int
    quantile: float
    observed: int
    """The value at the quantile."""
    learned_from: int
    touched: int
    """Sessions that reached the limit."""
    touched_runaways: int
    """Those among them that looped, or that an operator stopped."""
    touched_agents: list[tuple[str, int]]


class Measure:
    """One figure of each session, such as its peak rate."""

    def __init__(self, share: float, least: int) -> None:
        self._share, self._least = share, least
        self._healthy = Counter[int]()
        self._runaways = Counter[int]()
        self._by_agent = defaultdict[str, Counter[int]](Counter)

    def add(self, value: int, agent: str, is_runaway: bool) -> None:
        if value >= self._least:
            (self._runaways if is_runaway else self._healthy)[value] += 1
            self._by_agent[agent][value] += 1

    def suggest(self) -> Suggestion | None:
        """Runaways are left out of the quantile, or each would buy the next one more room."""
        if self._healthy.total() < MIN_SESSIONS:
            return None
        observed = quantile(self._healthy, self._share)
        limit = _rounded_up(ceil(observed * HEADROOM))
        agents = +Counter({agent: _reaching(counts, limit) for agent, counts in self._by_agent.items()})
        return Suggestion(
            limit=limit,
            quantile=self._share,
            observed=observed,
            learned_from=self._healthy.total(),
            touched=agents.total(),
            touched_runaways=_reaching(self._runaways, limit),
            touched_agents=agents.most_common(_AGENTS_NAMED),
        )


class Tuner:
    def __init__(self) -> None:
        self.sessions = 0
        self.tokens_per_minute = Measure(RATE_QUANTILE, least=1)
        # A flood of one-shot calls would otherwise cap every agent at two turns.
        self.turns = Measure(TURNS_QUANTILE, least=2)

    def add(self, agent: str, peak_tokens: int, turns: int, is_runaway: bool) -> None:
        self.sessions += 1
        self.tokens_per_minute.add(peak_tokens, agent, is_runaway)
        self.turns.add(turns, agent, is_runaway)


def _reaching(counts: Counter[int], limit: int) -> int:
    return sum(sessions for value, sessions in counts.items() if value >= limit)


def _rounded_up(number: int) -> int:
    """To three significant digits."""
    step: int = 10 ** max(0, len(str(number)) - 3)
    return ceil(number / step) * step
