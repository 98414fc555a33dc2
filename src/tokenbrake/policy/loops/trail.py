"""What is remembered of one conversation between calls, and the figures that can be read from it."""

from itertools import pairwise, takewhile

from msgspec import Struct, field

from tokenbrake.policy.loops.calls import Call
from tokenbrake.policy.loops.marks import latest, split
from tokenbrake.policy.loops.steps import Reply

NUDGE_AT = 0.5
_RECENT_CALLS = 20


class Task(Struct, array_like=True):
    """Everything that a new human message wipes. Each `bytes` is a list of hashes, newest last."""

    started: float = 0
    turns: int = 0
    latest: tuple[Call, ...] = ()
    """The calls of the latest turn."""
    calls: bytes = b""
    subjects: bytes = b""
    results: bytes = b""
    counts: bytes = b""
    exact: bytes = b""
    """This and the next three pair each call with its result, at falling levels of detail."""
    contents: bytes = b""
    gists: bytes = b""
    outlines: bytes = b""
    stale_calls: int = 0
    """Calls made from the latest news on."""
    unchanged: int = 0
    """Turns in a row whose results had all been seen before."""
    waiting: int = 0
    """For how many more turns the agent is taken to be waiting on a job."""
    stall: float = 0
    """The share of the allowance that is used up."""
    deferred: float = 0
    """What second looks will add to the stall, should they turn out to be a cycle."""
    last_concern: float = 0
    run: int = 0
    """Turns in a row without news."""
    strikes: int = 0
    """Turns in a row with the allowance used up."""
    onset: int = 0
    """The turn at which the stall began."""
    pattern: str = ""
    tool: str = ""
    failures: int = 0
    """How often the call that failed last, with no news since, had failed in just that way before."""

    @property
    def concern(self) -> float:
        """What a nudge goes by: it costs little, so it need not wait for a cycle to close."""
        return self.stall + min(self.deferred / 2, NUDGE_AT)


class Trail(Struct, array_like=True):
    task: Task = field(default_factory=Task)
    said: bytes = b""
    """Hashes of what either side has said lately."""
    prompts: tuple[int, ...] = ()
    """The latest prompt sizes, in tokens."""
    pending: Reply | None = None
    """The latest reply, where the next request may leave it out."""
    last_step: bytes = b""
    """The reply that the latest request ended in, by which a retry is known."""
    last_text: tuple[int, bytes, bytes] = (0, b"", b"")
    """The length, hash and phrasing of the user text that followed that reply."""
    answer: bytes = b""
    """A hash of the model's answer to that request; empty if it got none."""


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
        looping_for=task.turns - task.onset + 1 if task.concern >= NUDGE_AT else 0,
        ratios=tuple(after / before for before, after in pairwise(trail.prompts)),
    )


def lift(trail: Trail) -> None:
    """An operator has resumed the session: every allowance starts again."""
    trail.task = Task()
    trail.prompts = trail.prompts[-1:]
