"""The words that every layer shares: turns, usage, money and decisions."""

from enum import StrEnum
from typing import Literal, TypeAlias

from msgspec import Struct

Money: TypeAlias = int
"""Billionths of a US dollar. Lua's doubles hold these exactly up to nine million dollars."""

NANOS_PER_USD = 1_000_000_000

PROBE_PATH = "/tokenbrake/doctor"
"""The sidecar answers a request whose path ends so, with a report for `tokenbrake doctor`."""

Scope = Literal["session", "user", "team", "agent", "api_key", "ip", "tenant"]
Role = Literal["system", "user", "assistant"]


def to_money(usd: float) -> Money:
    return round(usd * NANOS_PER_USD)


def to_usd(money: Money) -> float:
    return money / NANOS_PER_USD


class ToolCall(Struct, frozen=True):
    name: str
    arguments: str
    id: str = ""


class ToolResult(Struct, frozen=True):
    text: str
    call_id: str = ""
    is_error: bool = False


class Turn(Struct, frozen=True):
    """One entry of a history, in any wire format. Tool results come in turns with the role `user`."""

    role: Role
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    aside: str = ""
    """Text that is billed but is no part of the dialogue: reasoning, schemas, the output of provider-side tools."""
    media_tokens: int = 0
    """A bounded estimate for what is billed and is not text: media, token ids, sealed thinking, markup."""
    media_digest: int = 0
    """Tells one screenshot from the next; 0 without media."""
    left_out: tuple[str, ...] = ()
    """Billed text from the middles of huge texts, of which the other fields hold only the ends and a hash."""


class Usage(Struct, frozen=True):
    """What a call consumed. `input` includes cache reads and writes; `output` includes reasoning."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""
    audio_input: int = 0
    audio_output: int = 0
    image_output: int = 0
    tool_uses: tuple[tuple[str, int], ...] = ()
    """Provider-side tools with a fee per use: `web_search`, `file_search`, `code_execution`."""
    service_tier: str = ""
    other_models: "tuple[tuple[str, Usage], ...]" = ()
    """Parts of the totals above that another model served, such as an advisor."""
    tool_models: "tuple[tuple[str, Usage], ...]" = ()
    """Billed beside the totals: what a provider's tool used of a model of its own, such as an image generator."""
    reported_cost: Money | None = None
    """The bill itself, from providers that state it."""

    @property
    def total(self) -> int:
        return self.input + self.output


class Action(StrEnum):
    """What was done to a call, from the mildest to the hardest."""

    ALLOW = "allow"
    CLAMP = "clamp"
    NUDGE = "nudge"
    DEGRADE = "degrade"
    WRAP_UP = "wrap-up"
    REFUSE = "refuse"


class Decision(Struct, frozen=True):
    action: Action = Action.ALLOW
    reason: str = ""
    """A short stable code."""
    message: str = ""
    """The notice that the model reads, or the refusal that the caller reads."""


ALLOW = Decision()
_HARDNESS = {action: rank for rank, action in enumerate(Action)}


def harder(first: Decision, second: Decision) -> Decision:
    """The first, if they are equally hard."""
    return second if second is not ALLOW and _HARDNESS[second.action] > _HARDNESS[first.action] else first


class Refusal(Struct, frozen=True):
    """An error that we answer in the provider's place."""

    reason: str
    message: str
    status: int = 429
    retry_after: int | None = None
    """Seconds. None makes the refusal final."""


class RefusedError(Exception):
    """Raised wherever a call turns out to be one that we will not forward."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal
