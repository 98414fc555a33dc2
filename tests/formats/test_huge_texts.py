"""A text of megabytes is read in pieces, and must count and be forwarded as a short one would."""

import json

import pytest

from tests.formats.clients import history_of, parse
from tokenbrake.local.provider import prose
from tokenbrake.model import RefusedError

UNIT, TIMES = f"{prose(100)} 🙂\n", 8000
HUGE = UNIT * TIMES
PLACES = {
    "a message": ("/v1/chat/completions", lambda text: {"messages": [{"role": "user", "content": text}]}),
    "a result": ("/v1/chat/completions", lambda text: {"messages": [{"role": "tool", "content": [{"text": text}]}]}),
    "a prompt": ("/v1/completions", lambda text: {"prompt": text}),
    "the input": ("/v1/responses", lambda text: {"input": text}),
    "the system prompt": ("/v1/messages", lambda text: {"system": text, "messages": []}),
    "a native body": ("/model/meta.llama3-8b-instruct-v1:0/invoke", lambda text: {"prompt": text, "max_gen_len": 99}),
}


@pytest.mark.parametrize(("path", "body"), PLACES.values(), ids=PLACES)
def test_all_of_it_is_counted_and_outlives_an_edit(path, body):
    assert len(HUGE) > 4 << 20
    request = parse(path, body(HUGE))
    ten, twenty = (history_of(parse(path, body(UNIT * times))).tokens for times in (10, 20))
    assert history_of(request).tokens == pytest.approx((twenty - ten) * TIMES / 10, rel=0.02)

    short = parse(path, body(UNIT))
    for each in (request, short):
        each.set_output_cap(50)
    assert json.loads(request.encode()) == json.loads(short.encode()) | {
        key: value for key, value in body(HUGE).items() if key != "max_gen_len"
    }


def test_a_notice_follows_an_input_that_was_one_text():
    request = parse("/v1/responses", {"input": HUGE})
    assert request.add_notice("Stop.", 1)
    assert json.loads(request.encode())["input"] == [{"role": "user", "content": text} for text in (HUGE, "Stop.")]


def test_a_huge_model_name_is_refused():
    with pytest.raises(RefusedError) as refused:
        parse("/v1/responses", {"model": HUGE})
    assert "longer than" in refused.value.refusal.message
