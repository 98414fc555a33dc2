"""Notices when one streamed reply has degenerated into repeating itself."""

_PROBE = 48
_LONGEST_PERIOD = 4096
_FEWEST_ROUNDS = 8
_PROSE_RUN = 6_000
_ANY_RUN = 32_000


class RepetitionWatch:
    """Follows the run of exactly periodic text at the end of a reply.

    Tables, code and logs repeat their shape but not their content, so they have no such run. Zero-filled arrays,
    rules and blank grids do, which is why a run that is not prose may be several times longer.
    """

    def __init__(self) -> None:
        self._tail = ""
        self._period = 0
        self._run = 0

    def feed(self, text: str) -> bool:
        """Take the next piece of output. True once the reply is degenerate."""
        window = self._tail + text
        start = len(self._tail)
        if self._period and window[start - self._period : -self._period] == text:
            self._run += len(text)
        else:
            self._period, self._run = _periodic_end(window)
        self._tail = window[-2 * _LONGEST_PERIOD :]
        if self._run < max(_PROSE_RUN, self._period * _FEWEST_ROUNDS):
            return False
        return self._run >= _ANY_RUN or _is_prose(window[-self._period :])


def _periodic_end(text: str) -> tuple[int, int]:
    """The period of the text's end, and how far back it holds."""
    probe = text[-_PROBE:]
    period, run = 0, 0
    end = len(text) - 1
    # The probe may also occur inside one round, so that the nearest match is not the period.
    for _ in range(16):
        found = text.rfind(probe, max(0, len(text) - _PROBE - _LONGEST_PERIOD), end)
        if found < 0:
            break
        candidate = len(text) - len(probe) - found
        length = _run_length(text, candidate)
        if length > run:
            period, run = candidate, length
        end = found + len(probe) - 1
    return period, run


def _run_length(text: str, period: int) -> int:
    """How much of the text's end repeats with this period, to within a factor of two; 0 for less than two rounds."""
    length, run = max(period, _PROBE), 0
    while length + period <= len(text) and text.endswith(text[-length - period : -period]):
        run = length + period
        length *= 2
    return run


def _is_prose(unit: str) -> bool:
    letters = sum(map(str.isalpha, unit))
    return len(set(unit)) > 6 and letters > 0.6 * len(unit) and not any(sign in unit for sign in "{[|<=")
