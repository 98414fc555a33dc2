"""Damaged requests are read or refused, and damaged replies pass whole. Nothing else is ever raised."""

import base64
import copy
import json
import random

import pytest

from tests.formats.clients import CLIENTS, any_answer, conversation, cut_up, history_of, parse, run_meter
from tokenbrake.config.degrade import ModelTarget
from tokenbrake.config.prices import FALLBACK_PRICE
from tokenbrake.model import Refusal, RefusedError
from tokenbrake.policy.links import locate, signature
from tokenbrake.policy.trimming import dropped_range, summarise
from tokenbrake.pricing import PriceBook
from tokenbrake.wire.eventstream import EventStreamFramer, write_frame
from tokenbrake.wire.jsonarray import JsonArrayFramer
from tokenbrake.wire.sse import SseFramer

ROUNDS = 150
KEYS = """type role content text name id input arguments output usage delta message choices index error parts source
image_url data tool_calls function function_call call_id status response item model stream max_tokens thinking
fallbacks thread conversation prompt tools signature iterations summary action reasoning n bytes start""".split()  # noqa: SIM905
WORDS = [
    "assistant",
    "tool",
    "text",
    "image",
    "tool_use",
    "tool_result",
    "reasoning",
    "message_start",
    "web_search_call",
]
SCALARS = [None, True, 0, -1, 1.5, 10**30, 10**400, 1e308, "", "7", "\ud83d", "data:;base64,AA", *WORDS]
DEEP = json.loads("[" * 250 + "]" * 250)
PRICES = PriceBook({}, FALLBACK_PRICE)


def junk(rng, depth=2):
    kind = rng.randrange(4 if depth else 2)
    if kind == 2:
        return [junk(rng, depth - 1) for _ in range(rng.randrange(3))]
    if kind == 3:
        return {rng.choice(KEYS): junk(rng, depth - 1) for _ in range(rng.randrange(4))}
    return DEEP if rng.random() < 0.01 else rng.choice(SCALARS)


def places(value):
    if isinstance(value, dict | list) and value is not DEEP:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(value, rng):
    value = copy.deepcopy(value)
    for _ in range(rng.randint(1, 4)):
        if found := list(places(value)):
            holder, key = rng.choice(found)
            holder[rng.choice(KEYS) if isinstance(holder, dict) and rng.random() < 0.3 else key] = junk(rng)
    return value


def damaged(data, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        filler = rng.choice((b"", b'"', b"\\", b"\xff", b"{", b"}", b"\n\n", b"\r", b"\0", b"9" * 5000, b"[" * 2000))
        data = data[:at] + filler + data[at + rng.choice((0, 1, 40)) :]
    return data


def use_in_every_way(request, rng):
    history = history_of(request)
    locate(request, history, "", "key", "")
    facts = request.server_tools, request.reasons, request.writes_cache, request.hides_input, request.field(["n"])
    assert facts[0] >= 0
    assert request.output_cap is None or request.output_cap >= 0
    if request.can_switch_model() and rng.random() < 0.5:
        request.switch_model(ModelTarget(model=rng.choice(("gpt-4o", "gpt-5", "claude-haiku-4-5", "gemini-2.5-flash"))))
    request.set_output_cap(2000)
    request.ask_for_usage()
    request.describe_tools(["look_up"], "More.")
    request.disable_tools()
    if request.can_trim() and (dropped := dropped_range(history, 1, 0)):
        request.trim(*dropped, summarise(history, *dropped))
    request.drop_thinking(len(history))
    request.add_notice("Stop.", len(history))
    return request.encode()


@pytest.mark.parametrize("name", CLIENTS)
def test_a_damaged_request_is_refused_or_gets_its_cap(name):
    rng = random.Random(name)
    client, outcomes = conversation(name, rng, 3), set()
    for _ in range(ROUNDS):
        body = json.dumps(mutated(client.body, rng)).encode()
        try:
            request = parse(client.path, damaged(body, rng) if rng.random() < 0.3 else body)
        except RefusedError as error:
            outcomes.add(error.refusal.status)
            continue
        edited = use_in_every_way(request, rng)
        if request.can_cap_output:
            assert parse(request.path, edited).output_cap <= 2000
            outcomes.add(200)
    assert outcomes == {200, 400}


def with_mutated_events(exchange, rng):
    def rewritten(payload):
        event = json.loads(payload)
        if "bytes" in event:
            return json.dumps(
                {"bytes": base64.b64encode(rewritten(base64.b64decode(event["bytes"]))).decode()}
            ).encode()
        return json.dumps(mutated(event, rng) if rng.random() < 0.5 else event).encode()

    if not exchange.reply.call.stream:
        return rewritten(exchange.body)
    kind = exchange.headers["content-type"]
    if "amazon" in kind:
        frames = EventStreamFramer().feed(exchange.body)
        return b"".join(write_frame({":event-type": frame.name}, rewritten(frame.payload)) for frame in frames)
    frames = (JsonArrayFramer() if "json" in kind else SseFramer()).feed(exchange.body)
    return b"".join(f.raw.replace(f.payload, rewritten(f.payload)) if f.payload[:1] == b"{" else f.raw for f in frames)


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("stream", [False, True])
def test_a_damaged_reply_reaches_the_client_whole(name, stream):
    rng = random.Random(name)
    client = conversation(name, rng, 0, stream)
    for _ in range(ROUNDS):
        exchange = client.ask(any_answer(rng))
        body = with_mutated_events(exchange, rng)
        body = damaged(body, rng) if rng.random() < 0.3 else body
        meter = client.request().meter(exchange.headers)
        assert run_meter(meter, cut_up(body, rng, 5))[0] == body
        signature([meter.turn()])
        meter.cut(Refusal("stopped", "Stopped."))
        if meter.usage:
            assert PRICES.bill(meter.usage, client.model, meter.model, "", 0)[0] >= 0
