import json
import random
import struct
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer

from tests.formats.clients import cut_up
from tests.fuzz.framers import FRAMERS, check, frames_of
from tokenbrake.wire.eventstream import EXCEPTION, EventStreamFramer, write_frame
from tokenbrake.wire.framing import GAP
from tokenbrake.wire.jsonarray import JsonArrayFramer
from tokenbrake.wire.sse import SseFramer

AWKWARD = ["", "}", '"', "\\", '\\"}', "\n\n", "data: x", "汉字🙂", "{[", ": "]


def any_event(rng):
    value = {"text": "".join(rng.choices(AWKWARD, k=3)), "inner": [{"n": rng.random()}] * rng.randrange(3)}
    return json.dumps(value, ensure_ascii=rng.random() < 0.5, indent=rng.choice((None, 1))).encode()


def as_sse(events, rng):
    end = rng.choice((b"\n", b"\r\n", b"\r"))
    stream = b""
    for event in events:
        lines = rng.choice(([], [b": keep-alive"], [b":", b""], [b"event: delta"], [b"id: 7", b"retry: 10"]))
        lines += [b"data:" + b" " * (line[:1] == b" " or rng.random() < 0.5) + line for line in event.split(b"\n")]
        stream += end.join(lines) + end * rng.randint(2, 3)
    return stream


def as_array(events, rng):
    return b"[" + rng.choice((b",", b"\n,\r\n", b" , ")).join(events) + rng.choice((b"]", b"\n]\n"))


def as_eventstream(events, rng):
    return b"".join(write_frame({":event-type": "chunk", ":message-type": "event"}, event) for event in events)


WRITERS = {"sse": as_sse, "jsonarray": as_array, "eventstream": as_eventstream}


def payloads(framer, chunks):
    return [frame.payload for frame in frames_of(framer, chunks) if frame.payload]


@pytest.mark.parametrize("name", FRAMERS)
def test_the_events_come_out_wherever_the_bytes_are_cut(name):
    rng = random.Random(name)
    for _ in range(200):
        events = [any_event(rng) for _ in range(rng.randint(1, 6))]
        stream = WRITERS[name](events, rng)
        for chunks in ([stream], [bytes([byte]) for byte in stream], cut_up(stream, rng), cut_up(stream, rng, 3)):
            frames = frames_of(FRAMERS[name](), chunks)
            assert [frame.payload for frame in frames if frame.payload] == events
            assert b"".join(frame.raw for frame in frames) == stream


@pytest.mark.parametrize("name", FRAMERS)
def test_damaged_streams_lose_no_byte_and_read_the_same_wherever_they_are_cut(name):
    rng = random.Random(name)
    for _ in range(1500):
        stream = bytearray(WRITERS[name]([any_event(rng) for _ in range(3)], rng))
        for _ in range(rng.randint(1, 6)):
            at = rng.randrange(len(stream))
            stream[at : at + rng.randrange(3)] = bytes(rng.choices(b'\r\n{}[]"\\:,\0\xff', k=rng.randrange(3)))
        check(name, cut_up(bytes(stream), rng, rng.choice((3, 60))), limit=rng.choice((64, 10_000)))


@pytest.mark.parametrize("name", FRAMERS)
def test_an_oversized_event_goes_on_at_once_and_only_its_ends_are_kept(name):
    large = json.dumps({"id": "first", "text": "x" * 50_000, "usage": "last"}).encode()
    stream, framer, frames = WRITERS[name]([large, b'{"after":1}'], random.Random(0)), FRAMERS[name](1000), []
    for start in range(0, len(stream), 100):
        frames += framer.feed(stream[start : start + 100])
        assert start - sum(len(frame.raw) for frame in frames) <= 1000
    excerpt, after = (frame.payload for frame in frames if frame.payload)
    head, tail = excerpt.split(GAP)
    assert b'"first"' in head
    assert b'"last"' in tail
    assert len(excerpt) < 1100
    assert after == b'{"after":1}'


@pytest.mark.parametrize("comment", [b": OPENROUTER PROCESSING\n\n", b":\n", b": ping\r\n"])
def test_a_comment_goes_on_at_once_and_is_no_event(comment):
    frames = SseFramer().feed(comment)
    assert b"".join(frame.raw for frame in frames) == comment
    assert not any(frame.payload for frame in frames)


def test_the_last_event_needs_no_blank_line():
    assert payloads(SseFramer(), [b"data: 1\n\ndata: 2"]) == [b"1", b"2"]


def test_an_array_element_is_held_with_the_comma_before_it():
    assert [frame.raw for frame in JsonArrayFramer().feed(b'[{"a":1},\r\n{"b"')] == [b'[{"a":1}']


def test_botocore_reads_the_frames_that_we_write():
    buffer = EventStreamBuffer()
    buffer.add_data(write_frame({":message-type": "exception", "名": "值"}, b"{}"))
    (message,) = buffer
    assert (message.headers, message.payload) == ({":message-type": "exception", "名": "值"}, b"{}")


def test_a_frames_name_is_found_behind_headers_of_every_type():
    widths = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}
    headers = b"".join(b"\1%c%c" % (65 + kind, kind) + b"\7" * width for kind, width in widths.items())
    headers += b"\1b\6\0\2ab" + b"\x0d:message-type\7\0\x09exception"
    lengths = struct.pack(">II", len(headers) + 18, len(headers))
    frame = lengths + crc32(lengths).to_bytes(4) + headers + b"{}"
    frame += crc32(frame).to_bytes(4)
    buffer = EventStreamBuffer()
    buffer.add_data(frame)
    assert next(buffer).headers[":message-type"] == "exception"
    assert [each.name for each in EventStreamFramer().feed(frame)] == [EXCEPTION]


def test_a_frame_with_a_wrong_checksum_is_skipped_and_the_next_is_read():
    stream = write_frame({}, b'{"n":1}').replace(b'"n":1', b'"n":9') + write_frame({}, b'{"n":2}')
    assert payloads(EventStreamFramer(), [stream]) == [b'{"n":2}']
