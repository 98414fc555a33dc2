"""What is told about a call once it has ended. Nothing here holds a prompt, an argument, a result or a key."""

from typing import Literal

from msgspec import Struct

from tokenbrake.config.limits import Budget
from tokenbrake.config.policy import Policy
from tokenbrake.model import Action, Money

Ending = Literal["complete", "refused", "provider_error", "abandoned", "cut", "background"]


class CallRecord(Struct, array_like=True):
    """One log line, and one entry of a session's timeline. It is stored by position: add fields at the end."""

    at: float
    """When the request arrived, in seconds since the epoch."""
    ending: Ending = "complete"
    input: int = 0
    output: int = 0
    cost: Money = 0
    estimated: bool = False
    """The provider reported no usage, so the figures are ours."""
    cache_read: int = 0
    cache_write: int = 0
    status: int = 0
    duration_ms: int = 0
    first_byte_ms: int = 0
    action: Action = Action.ALLOW
    reason: str = ""
    shadow_action: Action = Action.ALLOW
    shadow_reason: str = ""
    step: int = 0
    """The rung of the degrade ladder."""
    turn: int = 0
    """The turn within the task."""
    looping_for: int = 0
    """How many turns of this thread ago the current loop began."""
    thread: str = ""
    """The conversation within the session."""
    user: str = ""
    team: str = ""
    agent: str = ""
    agent_version: str = ""
    node: str = ""
    """The caller in the delegation graph: the agent, or a client's own id for one of its subagents."""
    parent: str = ""
    model_asked: str = ""
    model_served: str = ""
    tools: tuple[str, ...] = ()
    """The names of the tools that the reply called."""
    trace_id: str = ""
    history_hash: str = ""


class Level(Struct, frozen=True):
    """How full one budget is after a settlement, in the budget's unit."""

    budget: Budget
    owner: str
    """The id of the user, team and so on; the session's id for a session budget."""
    period: str
    """Such as `2027-01` for a month; empty for life."""
    limit: int
    """Grants included."""
    spent: int
    added: int
    """What this settlement added to `spent` and to `recent`."""
    recent: int
    """Spent within the burn window."""


class Standing(Struct, frozen=True):
    """Where a session stands once a settlement has been applied."""

    calls: int
    cost: Money
    started: float
    agent: str
    """The session's first agent, among whose sessions it is counted."""
    levels: tuple[Level, ...]


class CallReport(Struct):
    session: str
    """The session's id in the admin API."""
    tenant: str
    format: str
    record: CallRecord
    policy: Policy
    """The policy that applied, overrides included."""
    message: str = ""
    """Our own explanation of the action, or of the shadow action."""
    limit: Budget | None = None
    """The budget that refused the call or would have."""
    limit_owner: str = ""
    model_label: str = ""
    """A name for the model from a bounded set."""
    unpriced: bool = False
    input_estimate: int = 0
    added_seconds: float = 0
    """The time from the request's last byte to our answer."""
    repeat_rate: float = 0
    growth: float = 0
    """This prompt's size over the one before; 0 on a first turn."""
    growth_streak: int = 0
    """Turns in a row on which the prompt grew by more than half."""
