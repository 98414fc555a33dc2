"""Step 2 of the ladder: which turns to drop, and what to tell the model about them."""

from collections import Counter
from collections.abc import Sequence

from tokenbrake.model import Turn
from tokenbrake.policy.history import History

SUMMARY_TOKENS = 3000
"""About the most that a summary takes."""
_SUMMARISED_ENTRIES = 400
_LISTED_CALLS = 30
_LISTED_TOOLS = 30


def dropped_range(history: History, keep: int, previous_stop: int) -> tuple[int, int] | None:
    """Everything from the first reply up to the turns that are kept; None if that is nothing.

    The cut stays at `previous_stop` until twice `keep` turns follow it, so that the provider's prompt cache holds.
    """
    starts = history.step_starts()
    if len(starts) <= keep:
        return None
    is_steady = previous_stop in starts[max(1, len(starts) - 2 * keep) : len(starts) - keep + 1]
    return starts[0], previous_stop if is_steady else starts[-keep]


def fewest_tokens_dropped(history: History, keep: int) -> int | None:
    """What a trim saves at the least, wherever the cut stands; None if there is nothing to trim."""
    starts = history.step_starts()
    if len(starts) <= keep:
        return None
    return max(0, sum(history.item_tokens[starts[0] : starts[max(1, len(starts) - 2 * keep)]]) - SUMMARY_TOKENS)


def summarise(history: History, start: int, stop: int) -> str:
    """An agent that forgets its calls repeats them, and one that forgets what it was last asked drifts."""
    turns = history.turns(max(start, stop - _SUMMARISED_ENTRIES), stop)
    lines = ["[tokenbrake] Earlier turns were left out here to save tokens."]
    if calls := _call_lines(turns):
        counts = Counter(_short(call.name, 64) for turn in turns for call in turn.calls)
        tools = ", ".join(f"{name} ({count}x)" for name, count in counts.most_common(_LISTED_TOOLS))
        lines += [f"Tools already called: {tools}. Do not repeat these calls; the latest were:", *calls]
    else:
        replies = [turn.text for turn in turns if turn.role == "assistant" and turn.text][-_LISTED_CALLS:]
        lines += ["Your latest replies in them ended:", *(f"- {_short(text[-160:], 160)}" for text in replies)]
    asked = next((turn.text for turn in reversed(turns) if turn.role == "user" and turn.text and not turn.results), "")
    if asked:
        lines.append(f"The last user message in them: {_short(asked, 2000)}")
    return "\n".join(lines)


def _call_lines(turns: Sequence[Turn]) -> list[str]:
    # Results stay out: what a tool returned must not come back in the user's voice.
    calls = [call for turn in turns for call in turn.calls][-4 * _LISTED_CALLS :]
    lines = dict.fromkeys(f"- {_short(call.name, 64)} {_short(call.arguments, 120)}" for call in calls)
    return list(lines)[-_LISTED_CALLS:]


def _short(text: str, length: int) -> str:
    return " ".join(text[:length].split()) + ("…" if len(text) > length else "")
