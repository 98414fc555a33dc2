"""What is remembered of one conversation between calls, and the figures that can be read from it."""

from itertools import pairwise, takewhile

from msgspec import Struct, field

from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import latest, split

_RECENT_CALLS = 20


class Reply(Struct, frozen=True, array_like=True):
    """One reply of the model, as hashes."""

    identity: bytes = b""
    saying: bytes = b""
    calls: tuple[Call, ...] = ()
    written: bool = False
    """The calls were read from its text."""


class Task(Struct, array_like=True):
    """Everything that a new human message wipes. Each `bytes` is a list of hashes, one for each recent call."""

    started: float = 0
    turns: int = 0
    calls: bytes = b""
    subjects: bytes = b""
    exact: bytes = b""
    contents: bytes = b""
    gists: bytes = b""
    results: bytes = b""
    counts: bytes = b""
    stale_calls: int = 0
    """Calls since the last one that brought something new."""
    unchanged: int = 0
    """Turns in a row whose results had all been seen before."""
    waiting: int = 0
    """For how many more turns the agent is taken to be waiting on a job."""
    stall: float = 0
    """The share of the allowance that is used up."""
    last_stall: float = 0
    strikes: int = 0
    """Turns in a row with the allowance used up."""
    onset: int = 0
    """The turn at which the stall began."""
    pattern: str = ""
    tool: str = ""
    latest: tuple[Call, ...] = ()
    """The calls of the latest turn."""


class Trail(Struct, array_like=True):
    task: Task = field(default_factory=Task)
    said: bytes = b""
    """Hashes of what either side has said lately."""
    prompts: tuple[int, ...] = ()
    """The latest prompt sizes, in tokens."""
    pending: Reply | None = None
    """The latest reply, where the next request may leave it out."""
    open_step: bytes = b""
    """The reply that was folded in last, until a further one is noted: a request that ends in it again is a retry."""
    open_text: tuple[int, bytes, bytes] = (0, b"", b"")
    """The length, hash and wording of the user text that followed it."""


class Signals(Struct, frozen=True):
    turns: int
    """Turns in this task."""
    repeat_rate: float
    """The share of recent tool calls that repeat another of them."""
    looping_for: int
    """How many turns ago the current loop began; 0 if there is none."""
    ratios: tuple[float, ...]
    """Each of the latest prompt sizes over the one before it, newest last."""

    @property
    def growth(self) -> float:
        return self.ratios[-1] if self.ratios else 1.0

    def growth_streak(self, threshold: float) -> int:
        """For how many turns in a row, up to 8, the prompt has grown by more than this factor."""
        return len(list(takewhile(lambda ratio: ratio > threshold, reversed(self.ratios))))


def signals(trail: Trail) -> Signals:
    task = trail.task
    calls = split(latest(task.calls, _RECENT_CALLS))
    return Signals(
        turns=task.turns,
        repeat_rate=1 - len(set(calls)) / len(calls) if calls else 0.0,
        looping_for=task.turns - task.onset + 1 if task.stall >= 0.5 else 0,
        ratios=tuple(after / before for before, after in pairwise(trail.prompts)),
    )


def lift(trail: Trail) -> None:
    """An operator has resumed the session: every allowance starts again."""
    trail.task = Task()
    trail.prompts = trail.prompts[-1:]
