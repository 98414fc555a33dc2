import json
import random

import pytest

from tests.support.dialogues import nonce, word
from tokenbrake.policy.loops import RepetitionWatch

PARAGRAPH = " ".join(word(n) for n in range(200)) + ".\n"
DEGENERATE = {
    "sentence": ("I need to check the file again. ", 8_000),
    "paragraph": (PARAGRAPH, 16_000),
    "Chinese": ("我需要再检查一下这个文件。", 8_000),
    "one word": ("the ", 35_000),
    "newlines": ("\n", 35_000),
    "line of code": ("x = f(x)\n", 35_000),
}
REGULAR = {
    "table": "".join(f"| {n} | item | 0.00 | in stock |\n" for n in range(3000)),
    "table of equal rows": "| n/a | not applicable | not applicable |\n" * 400,
    "code": "".join(f"def test_{word(n)}():\n    assert run({n}) is None\n\n\n" for n in range(2000)),
    "JSON": json.dumps([{"id": n, "active": True, "tags": []} for n in range(3000)]),
    "zeros": json.dumps([[0] * 64] * 64),
    "hashes": "\n".join(nonce(n, 64) for n in range(1500)),
    "song with a chorus": "".join(
        f"Verse of {word(n)}\n" + "Row the boat ashore, my friends\n" * 4 for n in range(500)
    ),
    "a hundred lines": "I will not talk in class.\n" * 100,
}


def cut_at(text, seed):
    """How many characters went by before the cut, in pieces of random sizes."""
    watch, sizes, sent = RepetitionWatch(), random.Random(seed), 0
    while sent < len(text):
        piece = text[sent : sent + sizes.choice((3, 40, 700, 2048))]
        sent += len(piece)
        if watch.feed(piece):
            return sent
    return None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", DEGENERATE)
def test_a_reply_that_repeats_itself_is_cut(name, seed):
    unit, within = DEGENERATE[name]
    opening = REGULAR["code"][:5000]
    assert len(opening) < cut_at(opening + unit * (60_000 // len(unit)), seed) < len(opening) + within + 4096


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", REGULAR)
def test_regular_output_is_not(name, seed):
    assert cut_at(REGULAR[name], seed) is None
