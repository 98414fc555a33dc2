"""What is remembered about a conversation from one call to the next. It holds hashes and counts, never its text."""

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from tokenbrake.config.loops import Loops
from tokenbrake.policy import loops
from tokenbrake.policy.history import History
from tokenbrake.policy.links import Position

_TURNS_FOLDED_AT_FIRST_SIGHT = 400


class Notice(Struct, array_like=True):
    """A notice that a reply's thinking was signed over, and that must therefore stay in the history."""

    after: int
    history: bytes
    text: str


class Memo(Struct, array_like=True):
    trail: loops.Trail = field(default_factory=loops.Trail)
    request: str = ""
    reply: bytes = b""
    resumed: int = 0
    notices: list[Notice] = field(default_factory=list)
    unsigned_before: int = 0
    """Thinking before this entry was signed over a history that we had rewritten."""
    trimmed_until: int = 0
    timed_out: bool = False
    """We dropped the stream of `request` with no chunk to carry the reason, so its client will try again."""
    entries: int = 0
    history: bytes = b""
    """The hash of the first `entries`, which end with the last reply. A client may yet add to what follows it."""

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self)


_decode = msgspec.msgpack.Decoder(Memo).decode


def catch_up(packed: bytes, history: History, position: Position, resumed: int, rules: Loops, now: float) -> Memo:
    """The stored memo, with what is new in this request folded into its trail."""
    memo, end = _unpack(packed), history.before_prefill
    start, stop = history.step_before(end) or (0, 0)
    if memo is None or _is_another_branch(memo, history, position):
        memo = replace(memo, trail=loops.Trail(), resumed=0, timed_out=False) if memo else Memo()
        loops.advance(memo.trail, history.turns(max(0, end - _TURNS_FOLDED_AT_FIRST_SIGHT), end), rules, now)
    elif not _is_resent(memo, position):
        memo.timed_out = False
        loops.advance(memo.trail, history.turns(start, end), rules, now)
    if resumed > memo.resumed:
        loops.lift(memo.trail)
    memo.request, memo.reply, memo.resumed = position.request, b"", resumed
    memo.entries, memo.history = stop, history.hash_of(stop)
    return memo


def _is_another_branch(memo: Memo, history: History, position: Position) -> bool:
    """Samples and forks go on from one prefix, and what one of them repeats of another is no loop."""
    return position.reply not in (b"", memo.reply) and history.hash_of(memo.entries) != memo.history


def _is_resent(memo: Memo, position: Position) -> bool:
    # A looping client with a sliding window also sends the same request again, but with our last reply in it.
    continues = memo.reply and (position.conversation or memo.reply == position.reply)
    return memo.request == position.request and not continues


def _unpack(packed: bytes) -> Memo | None:
    try:
        return _decode(packed) if packed else None
    except msgspec.DecodeError:
        # Written by a release that keeps other state. The history itself tells most of it again.
        return None
