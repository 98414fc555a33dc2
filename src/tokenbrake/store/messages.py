"""What the sidecar and the scripts say to each other. Times are milliseconds; None is left out, to be Lua's nil."""

from typing import Literal

from msgspec import Struct

from tokenbrake.model import Money


class BudgetRef(Struct, omit_defaults=True):
    scope: str
    id: str
    period: str
    unit: str
    limit: int
    ends: int | None = None
    start: int | None = None
    shadow: bool = False


class RateRef(Struct, omit_defaults=True):
    scope: str
    id: str
    unit: str
    window: int
    limit: int
    degrades: bool = False
    shadow: bool = False


class Account(Struct, omit_defaults=True):
    """Who pays for a call. Ids are escaped."""

    session: str
    user: str
    team: str
    agent: str
    payer: str
    """User, team, agent and key hash, joined by spaces."""
    day: str
    budgets: list[BudgetRef]
    rates: list[RateRef]
    burn_window: int
    burn_share: float
    inferred: bool = False
    """`session` is a fresh id, to be replaced if the call continues a thread."""
    opens: bool = False
    parent_session: str | None = None


class Offer(Struct, omit_defaults=True):
    """One way to serve a call: as it came, or at a step of the ladder."""

    step: int
    model: str
    input: int
    allowance: int
    """Input that is held, but not charged without a report."""
    fees: Money
    tiers: tuple[tuple[int, float, float], ...]
    choices: int
    worst_cap: int
    modest_cap: int
    hidden_output: int
    cap: int | None = None
    lowest_cap: int | None = None
    """None when the cap cannot be edited."""
    ample_cap: int = 0
    """The modest cap is raised towards this, as far as every budget easily affords."""


class Ladder(Struct, omit_defaults=True):
    recover_after: int
    step_every: int
    budget_share: float | None = None
    on_fast_burn: bool = False
    outlier_cost: Money | None = None
    shadow: bool = False


class Admission(Struct, omit_defaults=True):
    call: str
    account: Account
    offers: list[Offer]
    links: list[str]
    request: str
    lease: int
    unseen_input: int
    chained: bool = False
    ladder: Ladder | None = None
    has_shadow: bool = False
    obeys_stop: bool = False
    node: str | None = None
    parent: str | None = None


class Verdict(Struct):
    outcome: Literal["held", "spent", "unearned", "busy", "rate"]
    step: int
    input: int
    cap: int
    lowered: bool = False
    budget: int = 0
    """A position in the account's budgets, from 1."""
    rate: int = 0
    need: int = 0
    left: int = 0
    wait: int = 0
    cause: str = ""


class Answer(Struct):
    session: str
    thread: str
    verdict: Verdict
    shadow: Verdict | None = None
    opens: bool = False
    stopped: bool = False
    resumed: int = 0
    """How many times an operator has resumed the session."""
    resends: int = 0
    tightest: int = 0
    left: int = 0
    edges: list[tuple[str, str, int, int, int]] = []
    memo: bytes = b""


class Charge(Struct):
    model: str
    input: int
    output: int
    cost: Money
    cache_read: int = 0
    cache_write: int = 0
    estimated: int = 0


class ThreadUpdate(Struct, omit_defaults=True):
    id: str
    links: list[str]
    answered: bool = False
    anchor: tuple[int, int] | None = None
    """Our estimate of the input, and the provider's report of it."""
    context: int | None = None
    """The tokens that a chained call inherits."""


class Settlement(Struct, omit_defaults=True):
    call: str
    account: Account
    action: str
    reason: str
    turn: int
    usage: Charge | None = None
    """None for a call that never reached the provider."""
    thread: ThreadUpdate | None = None
    request: str | None = None
    """Set when the request was answered."""
    lookup: list[str] | None = None
    """The admission's links, when Redis was away for it."""
    job: str | None = None
    objected: bool = False
    flagged: bool = False
    shadow_action: str | None = None
    shadow_reason: str | None = None


class Receipt(Struct, array_like=True):
    session: str
    calls: int
    cost: Money
    started: int
    agent: str
    levels: list[tuple[int, int, int]]
    """Limit, spent and recently spent, for each of the account's budgets."""
