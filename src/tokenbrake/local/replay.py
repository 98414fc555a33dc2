"""Plays saved conversations, turn by turn, through the loop detectors that the sidecar uses."""

import codecs
import gzip
import time
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedIOBase, BufferedReader
from math import ceil

from msgspec import Struct, field

from tokenbrake.config.loops import Loops
from tokenbrake.engine.offers import estimate_input
from tokenbrake.engine.rules import Rules
from tokenbrake.formats.base import Request
from tokenbrake.formats.routes import recognise
from tokenbrake.model import Action, Decision, Money, RefusedError, Turn, Usage
from tokenbrake.policy import loops
from tokenbrake.policy.identity import Peer, identify
from tokenbrake.policy.loops.steps import steps
from tokenbrake.pricing import ModelPrice
from tokenbrake.tokens import turn_tokens
from tokenbrake.wire import json
from tokenbrake.wire.document import Document
from tokenbrake.wire.limits import MAX_BODY_BYTES, MB

_GZIP = b"\x1f\x8b"
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_ROLES = ("", "system", "developer", "user", "assistant", "model", "tool", "function")
_LONGEST_ID = 128


class Intervention(Struct):
    turn: int
    """Counted from 1."""
    action: Action
    reason: str
    message: str


class Replayed(Struct):
    line: int
    id: str
    model: str
    is_priced: bool
    turns: int = 0
    cost: Money = 0
    saved: Money = 0
    """What the turns from each refusal until the next human message cost."""
    interventions: list[Intervention] = field(default_factory=list)

    def first(self, action: Action) -> Intervention | None:
        return next((each for each in self.interventions if each.action is action), None)


class Unreadable(Struct):
    line: int
    cause: str


def replay_file(file: BufferedReader, rules: Rules, model: str = "") -> Iterator[Replayed | Unreadable]:
    """One outcome for each line that is not blank. `model` prices every conversation, if given."""
    for number, line in _lines(file):
        if isinstance(line, str):
            yield Unreadable(number, line)
            continue
        try:
            yield _replay_line(number, line, rules, model)
        except RefusedError as error:
            yield Unreadable(number, error.refusal.message.removeprefix("tokenbrake cannot read the request: "))


def _lines(file: BufferedReader) -> Iterator[tuple[int, bytes | str]]:
    """Each line, or the reason why reading ends there."""
    source: BufferedIOBase = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    number = 1
    try:
        while line := source.readline(MAX_BODY_BYTES + 1):
            if cause := _why_unreadable(number, line):
                yield number, cause
                return
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield number, line
            number += 1
    except (OSError, EOFError, zlib.error) as error:
        yield number, f"the file is damaged from here on ({error})."


def _why_unreadable(number: int, line: bytes) -> str:
    if len(line) > MAX_BODY_BYTES:
        return f"the line is longer than {MAX_BODY_BYTES // MB} MB, so reading ends here."
    if number == 1 and line.startswith(_UTF16):
        return "the file is in UTF-16; save it as UTF-8."
    if number == 1 and line.removeprefix(codecs.BOM_UTF8).strip() in (b"{", b"["):
        return "the JSON is spread over several lines; put each conversation on one line, as `jq -c` does."
    return ""


def _replay_line(number: int, line: bytes, rules: Rules, model: str) -> Replayed | Unreadable:
    wire_format, path = recognise(line)
    request = wire_format.parse(path, line)
    if request.previous_response_id or request.conversation_id:
        return Unreadable(number, "its history is kept by the provider; save the whole of it in `input`.")
    for position, item in enumerate(request.items, 1):
        # A provider would reject it; read as user text, it would hide the loop.
        if (role := json.text_member(json.members(item), "role")) not in _ROLES:
            cause = f"message {position} has the role {role[:40]!r}; use `user`, `assistant`, `tool` or `system`."
            return Unreadable(number, cause)
    turns = [request.read(item) for item in request.items]
    if request.output_cap == 0 or not any(turn.text or turn.calls or turn.media_tokens for turn in turns):
        return Unreadable(number, "it holds no conversation.")
    headers = _headers(line)
    caller = identify(rules.policy.identity, headers, Peer(), request, wire_format.name)
    # Shadow rules are replayed as if enforced, since to see what they would do is the point.
    policy = rules.policy_for(caller, request.model, headers)
    enforced = policy.loops.model_copy(update={"mode": "enforce", "shadow": ()})
    model = model or request.model
    price = rules.prices.find(model, "", time.time())
    name = (request.field(("id",)) or caller.session)[:_LONGEST_ID]
    replayed = Replayed(number, _printable(name), _printable(model), is_priced=not price.is_fallback)
    _play(replayed, _calls(request, turns, price, enforced))
    return replayed


def _headers(line: bytes) -> dict[str, str]:
    given = json.as_object(Document(line).get("headers"))
    return {_printable(name).lower(): _printable(str(value)) for name, value in given.items()}


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def _calls(
    request: Request, turns: Sequence[Turn], price: ModelPrice, rules: Loops
) -> Iterator[tuple[Decision, Money, bool]]:
    """For each call that the client made: the verdict, the cost, and whether the call began a task."""
    tokens = sum(turn_tokens(request.read_preamble(part)) for part in request.preamble)
    tokens += sum(turn_tokens(turn) for turn in turns if turn.role == "system")
    history = steps(turns)
    last_reply = turns[max((at for at, turn in enumerate(turns) if turn.role == "user"), default=0) + 1 :]
    replies = [*(step.reply for step in history[1:]), [turn for turn in last_reply if turn.role == "assistant"]]
    trail = loops.Trail()
    tokens += sum(map(turn_tokens, history[0].reply)) if history else 0
    for step, reply in zip(history, replies, strict=False):
        task = trail.task
        # A recording has no times, so the clock stands still.
        loops.advance(trail, [*step.reply, *step.answer], rules, now=1)
        verdict = loops.judge(trail, rules, now=1)
        tokens += sum(map(turn_tokens, step.answer))
        output = sum(map(turn_tokens, reply))
        usage = Usage(estimate_input(request, price, tokens), ceil(output * price.input_factor))
        yield verdict, price.cost(usage), trail.task is not task
        tokens += output
        loops.note_reply(trail, Turn("assistant", "".join(turn.text for turn in reply)), usage.input, chained=False)


def _play(replayed: Replayed, calls: Iterator[tuple[Decision, Money, bool]]) -> None:
    is_stopped = False
    for verdict, cost, begins_task in calls:
        replayed.turns += 1
        replayed.cost += cost
        is_stopped = is_stopped and not begins_task
        if not is_stopped and verdict.action is not Action.ALLOW:
            replayed.interventions.append(Intervention(replayed.turns, verdict.action, verdict.reason, verdict.message))
            is_stopped = verdict.action is Action.REFUSE
        replayed.saved += cost * is_stopped
