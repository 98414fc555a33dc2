"""Counts what a reply generates as it goes by."""

from tokenbrake.policy.loops import RepetitionWatch
from tokenbrake.tokens import count_tokens

_BATCH_CHARACTERS = 2048
_MOST_TOKENS_PER_CHARACTER = 3


class OutputCount:
    """Text is tokenised in batches, which shrink to single events as the count nears what is held."""

    def __init__(self, held: int, watches_repetition: bool) -> None:
        self.held = held
        self.is_repeating = False
        self._counted = 0
        self._pending: list[str] = []
        self._repetition = RepetitionWatch() if watches_repetition else None
        self._plan_batch()

    def add(self, text: str) -> bool:
        """True when a batch was counted and the stream needs a decision: it repeats itself, or outran its hold."""
        self._pending.append(text)
        self._characters_to_go -= len(text)
        if self._characters_to_go > 0:
            return False
        batch = self._count_pending()
        if self._repetition and self._repetition.feed(batch):
            self.is_repeating, self._repetition = True, None
            return True
        return self.excess > 0

    def add_last(self, text: str) -> None:
        """It is counted only if the provider reports no usage."""
        self._pending.append(text)

    @property
    def excess(self) -> int:
        # The margin is for a provider that stops at exactly the cap, by its own count.
        return self._counted - self.held - self.held // 100 - 4

    def so_far(self) -> int:
        """Leaves the batch pending, so that the repetition watch misses nothing."""
        self._pending = ["".join(self._pending)]
        return self._counted + count_tokens(self._pending[0])

    def _count_pending(self) -> str:
        batch = "".join(self._pending)
        self._pending.clear()
        self._counted += count_tokens(batch)
        self._plan_batch()
        return batch

    def _plan_batch(self) -> None:
        self._characters_to_go = min(_BATCH_CHARACTERS, -self.excess // _MOST_TOKENS_PER_CHARACTER)
