"""Plays a conversation through the loop detectors the way the engine does, in each shape that a history can take."""

import msgspec

from tokenbrake.config.loops import Loops
from tokenbrake.model import Turn
from tokenbrake.policy.loops import Trail, advance, judge, note_reply

SHAPES = ("tools", "merged", "items", "chained", "text")


def in_shape(turns, shape):
    """`tools` and `chained` as they are; `merged` like Anthropic and Gemini; `items` like Responses; `text` with no tool API."""
    if shape == "text":
        return [written for turn in turns for written in _written(turn)]
    if shape == "items":
        return [item for turn in turns for item in _items(turn)]
    if shape != "merged":
        return turns
    merged = []
    for turn in turns:
        if merged and merged[-1].role == turn.role == "user":
            last = merged.pop()
            text = "\n".join(filter(None, (last.text, turn.text)))
            turn = Turn("user", text, results=last.results + turn.results, media_digest=turn.media_digest)
        merged.append(turn)
    return merged


def _written(turn):
    if turn.role == "assistant":
        return [Turn("assistant", turn.text + "".join(f"\n\n```{c.name}\n{c.arguments}\n```" for c in turn.calls))]
    observations = [Turn("user", f"Observation:\n{r.text}", media_digest=turn.media_digest) for r in turn.results]
    return observations + [Turn(turn.role, turn.text)] * bool(turn.text) if observations else [turn]


def _items(turn):
    if not turn.calls:
        return [turn]
    return [Turn("assistant", turn.text)] * bool(turn.text) + [Turn("assistant", calls=(c,)) for c in turn.calls]


def verdicts(turns, shape="tools", rules=None, trail=None):
    """Yields the verdict on the request before each reply. The trail goes through msgpack between calls."""
    rules, stored = rules or Loops(), msgspec.msgpack.encode(trail or Trail())
    start = 0
    for index, reply in enumerate(turns):
        if reply.role != "assistant":
            continue
        trail = msgspec.msgpack.decode(stored, type=Trail)
        advance(trail, in_shape(turns[start:index], shape), rules, now=1)
        yield judge(trail, rules, now=1)
        note_reply(trail, reply, input_tokens=1000 + index, chained=shape == "chained")
        stored = msgspec.msgpack.encode(trail)
        start = index + (shape == "chained")
