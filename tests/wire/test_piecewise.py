import json
import random

import pytest
from msgspec import Raw

from tokenbrake.wire import piecewise
from tokenbrake.wire.json import loads, shadowed
from tokenbrake.wire.limits import MAX_TURN_CHARS
from tokenbrake.wire.piecewise import Loader, no_pause

SPELLINGS = [
    b"a",
    b"plain text",
    b":",
    rb"\\",
    rb"\"",
    rb"\n",
    rb"\\u0041",
    rb"\u6c49",
    rb"\ud83d\ude42",
    rb"\uD83D\uDE42",
]
SPELLINGS += ["é".encode(), "汉".encode(), "🙂".encode(), b"\xff", b"\xe6\xb1"]


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(piecewise, "_PIECE_BYTES", 16)
    monkeypatch.setattr(piecewise, "_CUT_REACH", 8)
    monkeypatch.setattr(piecewise, "_LEAST_BYTES_PER_MEMBER", 12)


def spelled(rng, depth):
    kind = rng.choice(("text", "array", "object") if depth else ("text", "scalar"))
    if kind == "scalar":
        return rng.choice((b"1.5", b"9" * 30, b"[" + b" " * 20 + b"]", b"{" + b" " * 20 + b"}"))
    if kind == "text":
        return b'"%b"' % b"".join(rng.choices(SPELLINGS, k=rng.randrange(40)))
    members = [spelled(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == "array":
        return b"[ %b ]" % b" , ".join(members)
    return b"{%b}" % b",".join(b'"%b": %b' % (rng.choice((b"a", b"b", b"c", b"\xff")), each) for each in members)


def test_pieces_give_the_same_value_and_the_same_repeats_as_one_pass(tiny_pieces):
    rng = random.Random(0)
    for _ in range(2000):
        data, loader = Raw(spelled(rng, rng.randrange(4))), Loader(no_pause)
        assert loader.load(data) == (value := loads(data))
        assert sorted(map(repr, loader.shadowed)) == sorted(map(repr, shadowed(data, value)))


def abridge(text, **options):
    loader = Loader(no_pause)
    return loader.load(Raw(json.dumps(text, **options).encode())), "".join(loader.left_out)


@pytest.mark.parametrize("unit", ["some words ", "汉字", "🙂"])
def test_a_huge_text_keeps_its_ends_and_loses_nothing_however_it_is_spelled(unit):
    half = unit * (MAX_TURN_CHARS // len(unit) // 2 + 1)
    text = f"start{half}1{half}end"
    short, middle = abridge(text)
    end = (len(text) - len(middle)) // 2
    assert short[:end] + middle + short[-end:] == text
    assert len(short) < 40_000
    assert abridge(text, ensure_ascii=False) == (short, middle)
    assert abridge(text.replace("1", "2"))[0] != short


@pytest.mark.parametrize(
    "text",
    ["汉" * MAX_TURN_CHARS, "data:application/pdf; name=年 报.pdf;base64," + "QUJD\n" * MAX_TURN_CHARS],
    ids=["at the limit", "base64"],
)
def test_other_long_texts_stay_whole(text):
    assert abridge(text) == (text, "")


def test_other_work_gets_a_turn_for_every_piece():
    pauses = []
    Loader(lambda: pauses.append(1)).load(Raw(json.dumps({"content": [{"text": "QUJD" * 2**20}]}).encode()))
    assert len(pauses) >= 15
