"""Fuzzes one framer with atheris, which is installed only for the run.

    pip install atheris
    python -m tests.fuzz.framers sse|jsonarray|eventstream -max_total_time=120 -timeout=5

An input picks the event limit, the sizes of the chunks and the stream.
"""

import itertools
import struct
import sys
from zlib import crc32

from tokenbrake.wire.eventstream import EventStreamFramer
from tokenbrake.wire.jsonarray import JsonArrayFramer
from tokenbrake.wire.sse import SseFramer

FRAMERS = {"sse": SseFramer, "jsonarray": JsonArrayFramer, "eventstream": EventStreamFramer}


def frames_of(framer, chunks):
    return [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.close()


def check(name, chunks, limit):
    """No byte is lost, no more than the limit is held back, and the cuts do not change the events."""
    stream, framer, frames = b"".join(chunks), FRAMERS[name](limit), []
    held = 0
    for chunk in chunks:
        fresh = framer.feed(chunk)
        held += len(chunk) - sum(len(frame.raw) for frame in fresh)
        assert 0 <= held <= limit
        frames += fresh
    frames += framer.close()
    assert b"".join(frame.raw for frame in frames) == stream

    def events(found):
        return [(frame.name, frame.payload) for frame in found if frame.payload]

    assert events(frames) == events(frames_of(FRAMERS[name](limit), [stream]))


def with_checksums(data):
    """A fuzzer never guesses a CRC. Each 0xFE starts a sound frame, whose first byte is the length of its headers."""
    stream, *bodies = data.split(b"\xfe")
    for body in filter(None, bodies):
        lengths = struct.pack(">II", len(body) + 15, body[0])
        frame = lengths + crc32(lengths).to_bytes(4) + body[1:]
        stream += frame + crc32(frame).to_bytes(4)
    return stream


def run_one(name, data):
    if len(data) < 5:
        return
    stream = with_checksums(data[4:]) if name == "eventstream" else data[4:]
    starts = itertools.accumulate(itertools.cycle(size + 1 for size in data[1:4]), initial=0)
    cuts = [*itertools.takewhile(lambda start: start < len(stream), starts), len(stream)]
    check(name, [stream[start:stop] for start, stop in itertools.pairwise(cuts)], limit=16 + 4 * data[0])


def main():
    import atheris

    name = sys.argv.pop(1)
    atheris.instrument_all()
    atheris.Setup(sys.argv, lambda data: run_one(name, data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
