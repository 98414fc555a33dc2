"""A meter reads the same from a reply wherever its bytes are cut, and nothing makes it raise."""

import gzip
import random

import pytest
import zstandard

from tests.formats.clients import CLIENTS, any_answer, conversation, cut_up, history_of, run_meter
from tokenbrake.policy.links import signature

each_format = pytest.mark.parametrize("name", CLIENTS)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True])


def exchanges(name, stream, count):
    rng = random.Random(f"{name} {stream}")
    for _ in range(count):
        client = conversation(name, rng, rng.randint(0, 2), stream)
        yield rng, client, client.ask(any_answer(rng))


def reading(client, headers, chunks):
    meter = client.request().meter(headers)
    received, output = run_meter(meter, chunks)
    return received, output, meter.usage, meter.turn(), meter.model, meter.usage_is_final, meter.finished, meter.failed


@each_format
@whole_and_streamed
def test_the_usage_is_the_providers_and_the_reply_passes_whole(name, stream):
    for _, client, exchange in exchanges(name, stream, 8):
        received, output, usage, _, _, *state = reading(client, exchange.headers, [exchange.body])
        billed = exchange.reply
        assert (usage.input, usage.output, usage.cache_read) == (billed.input, billed.output, billed.cache_read)
        assert state == [True, True, False]
        assert received == exchange.body
        assert all(part.text in output for part in billed.of_kind("text"))


@each_format
@whole_and_streamed
def test_cuts_change_nothing(name, stream):
    for rng, client, exchange in exchanges(name, stream, 4):
        body = exchange.body
        expected = list(reading(client, exchange.headers, [body]))
        for chunks in [[bytes([byte]) for byte in body], *(cut_up(body, rng) for _ in range(10))]:
            found = list(reading(client, exchange.headers, chunks))
            if not stream:
                # An unfinished JSON body is only skimmed for text, in case it never ends.
                found[1] = expected[1]
            assert found == expected


@each_format
@whole_and_streamed
@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_reply_reads_the_same(name, stream, encoding, compress):
    for rng, client, exchange in exchanges(name, stream, 3):
        packed = compress(exchange.body)
        received, _, *found = reading(client, {**exchange.headers, "content-encoding": encoding}, cut_up(packed, rng))
        assert found == list(reading(client, exchange.headers, [exchange.body])[2:])
        # A stream goes on decoded, so that it can be cut between events.
        assert received == (exchange.body if stream else packed)


@each_format
@whole_and_streamed
def test_a_reply_has_the_signature_that_the_next_request_shows(name, stream):
    for rng, client, exchange in exchanges(name, stream, 12):
        turn = reading(client, exchange.headers, cut_up(exchange.body, rng))[3]
        client.go_on(exchange)
        history = history_of(client.request())
        read_back = history.turns(*history.step_before(len(history)))
        assert signature([turn]) == signature(read_back)
        assert [call.id for call in turn.calls] == [call.id for each in read_back for call in each.calls]
        assert len(turn.calls) == len(exchange.reply.of_kind("tool"))


@each_format
def test_a_stream_that_breaks_off_early_is_not_taken_for_finished(name):
    for _, client, exchange in exchanges(name, True, 8):
        half = exchange.body[: len(exchange.body) // 3]
        meter = client.request().meter(exchange.headers)
        meter.feed(half, False)
        assert not meter.finished
        assert not meter.usage_is_final
