"""Whatever is edited, and in whatever combination, the provider still accepts the request and sees the edit."""

import json
import random
from itertools import combinations

import pytest

from tests.formats.clients import CLIENTS, any_answer, conversation, history_of
from tokenbrake.config.degrade import ModelTarget
from tokenbrake.local.provider import Answer, rules
from tokenbrake.policy.trimming import dropped_range, summarise

EDITS = ("model", "cap", "tools", "trim", "notice")
COMBINATIONS = [set(chosen) for size in range(1, len(EDITS) + 1) for chosen in combinations(EDITS, size)]
NOTICE = "[tokenbrake] You are repeating yourself."


def edit(client, edits, cap, keep):
    """In the engine's order. Returns the request, and the entries that were trimmed."""
    request = client.request()
    history = history_of(request)
    if "model" in edits:
        request.switch_model(ModelTarget(model=client.cheaper))
    if "cap" in edits:
        request.set_output_cap(cap)
    if "tools" in edits:
        request.disable_tools()
    dropped = dropped_range(history, keep, 0) if "trim" in edits else None
    if dropped:
        request.trim(*dropped, summarise(history, *dropped))
    if dropped or ("tools" in edits and request.tools_off_rewrites_history):
        request.drop_thinking(len(history))
    if "notice" in edits:
        assert request.add_notice(NOTICE, len(history))
    return request, dropped


@pytest.mark.parametrize("name", CLIENTS)
def test_every_combination_of_edits_leaves_a_valid_request(name):
    rng = random.Random(name)
    for edits in COMBINATIONS * 4:
        client = conversation(name, rng, rng.randint(0, 7), stream=rng.random() < 0.5)
        cap, lowest = rng.choice((1, 20, 1024, 1025, 3000, 8000)), client.request().min_output_cap
        request, dropped = edit(client, edits, cap, keep=rng.randint(1, 3))
        body = request.encode() or json.dumps(client.body).encode()
        assert rules.check(client.format, request.path, body) is None, edits

        _, seen = rules.read(rules.DIALECTS[client.format], request.path, body)
        assert seen.model == (client.cheaper if "model" in edits else client.model)
        assert seen.tools_on == ("tools" not in edits)
        assert seen.stream == client.stream
        assert seen.output_cap == request.output_cap
        assert "cap" not in edits or seen.output_cap <= max(cap, lowest)
        assert (seen.entries[-1].text == NOTICE) == ("notice" in edits)
        assert any("left out here" in entry.text for entry in seen.entries) == bool(dropped)


@pytest.mark.parametrize("name", CLIENTS)
def test_a_trim_keeps_the_task_and_the_latest_turns_and_nothing_between(name):
    client = conversation(name, random.Random(name), 8)
    request, (start, stop) = edit(client, {"trim"}, 0, keep=2)
    before = history_of(client.request())
    client.body = json.loads(request.encode())
    after = history_of(client.request())

    def dialogue(turns):
        return [(turn.text, turn.calls, turn.results) for turn in turns]

    assert len(after.step_starts()) == 2
    assert after.turns(0)[0].text.startswith(before.turns(0)[0].text)
    assert dialogue(after.turns(after.step_starts()[0])) == dialogue(before.turns(stop))
    assert start == 1


@pytest.mark.parametrize("name", ["anthropic", "converse", "invoke"])
def test_a_trim_that_kept_signed_thinking_would_be_rejected(name):
    client = conversation(name, random.Random(1), 3)
    client.go_on(client.ask(Answer(thinking=5)))
    request = client.request()
    request.trim(*dropped_range(history_of(request), 1, 0), "Left out.")
    assert "bound to a different conversation" in rules.check(client.format, request.path, request.encode())


@pytest.mark.parametrize("name", CLIENTS)
def test_notices_put_back_in_their_places_keep_later_thinking_valid(name):
    rng = random.Random(name)
    client, places = conversation(name, rng, 0), []
    for _ in range(10):
        request = client.request()
        places += [len(request.items)] * (rng.random() < 0.5)
        for place in places:
            assert request.add_notice(NOTICE, place)
        client.go_on(client.ask(any_answer(rng), request.encode()))
    assert places


@pytest.mark.parametrize("name", CLIENTS)
def test_a_request_that_is_only_read_is_not_rewritten(name):
    request = conversation(name, random.Random(name), 3, stream=True).request()
    history_of(request)
    request.ask_for_usage()
    request.describe_tools(["another_tool"], "It is deterministic.")
    assert request.encode() is None


@pytest.mark.parametrize("name", CLIENTS)
def test_a_sentence_is_added_to_a_tools_description(name):
    client = conversation(name, random.Random(name), 0)
    request = client.request()
    request.describe_tools(["look_up"], "It is deterministic.")
    expected = json.dumps(client.body).replace("Looks something up.", "Looks something up. It is deterministic.")
    assert json.loads(request.encode()) == json.loads(expected)
