"""Loop detection, as a fold over a conversation.

`advance` groups new turns into steps (`steps`), reduces each call and result to hashes (`calls`, `results`), and
folds what they show (`findings`) into a `Trail`. `judge` then asks each detector (`progress`, `limits`) for a verdict
on that trail alone. A trail holds no text but tool names, so it can be stored, and the history need not be seen twice.
"""

from tokenbrake.policy.loops.fold import advance, note_reply
from tokenbrake.policy.loops.repetition import RepetitionWatch
from tokenbrake.policy.loops.trail import Signals, Trail, lift, signals
from tokenbrake.policy.loops.verdict import judge, judge_shadow

__all__ = ["RepetitionWatch", "Signals", "Trail", "advance", "judge", "judge_shadow", "lift", "note_reply", "signals"]
