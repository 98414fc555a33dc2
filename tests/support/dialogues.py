"""Writes conversations, and plays them through the loop detectors as the engine does, in each shape of history."""

import hashlib
import json

import msgspec

from tokenbrake.config.loops import Loops
from tokenbrake.model import Action, ToolCall, ToolResult, Turn
from tokenbrake.policy.loops import Trail, advance, judge, note_reply

SHAPES = ("tools", "merged", "items", "chained", "text")


def call(name, arguments, result, why=""):
    """One step: the model calls a tool, and the client sends the result."""
    return together((name, arguments, result), why=why)


def together(*calls, why=""):
    """One step of parallel calls, each a name, arguments and a result."""
    asked = [ToolCall(name, _as_text(arguments), f"c{at}") for at, (name, arguments, _) in enumerate(calls)]
    results = [ToolResult(_as_text(result), f"c{at}") for at, (*_, result) in enumerate(calls)]
    return [Turn("assistant", why, tuple(asked)), Turn("user", results=tuple(results))]


def say(reply, answer):
    """One step with no tool API."""
    return [Turn("assistant", reply), Turn("user", answer)]


def conversation(step, times):
    """A task, the turns that `step(n)` gives for each n, and a last reply."""
    return [Turn("user", "Get it done."), *(turn for n in range(times) for turn in step(n)), Turn("assistant", "Done.")]


def nonce(n, length=16):
    return hashlib.sha256(str(n).encode()).hexdigest()[:length]


def word(n):
    """A different word for each number, with no digit in it."""
    return "".join(("ka", "lo", "mi", "nu", "pe", "ra", "so", "ti", "vu", "ze")[int(digit)] for digit in f"{n:03}")


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_shape(turns, shape):
    """`merged` is like Anthropic and Gemini, `items` like Responses, and `text` has no tool API."""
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


def first(action, turns, shape="tools", rules=None):
    """The turn, from 0, of the first verdict with this action; None if there is none."""
    return next((at for at, verdict in enumerate(verdicts(turns, shape, rules)) if verdict.action is action), None)


def is_stopped(turns, shape="tools", rules=None):
    return any(verdict.action in (Action.WRAP_UP, Action.REFUSE) for verdict in verdicts(turns, shape, rules))
