"""Folds a conversation's turns into its trail, and decides where each task starts."""

from collections.abc import Sequence

from tokenbrake.config.loops import Loops
from tokenbrake.model import Action, ToolResult, Turn
from tokenbrake.policy.loops import progress, talk
from tokenbrake.policy.loops.marks import MARK_SIZE, latest, mark
from tokenbrake.policy.loops.results import Result
from tokenbrake.policy.loops.steps import Reply, Step, read_reply, results_of, steps, text_of
from tokenbrake.policy.loops.trail import Task, Trail
from tokenbrake.policy.loops.verdict import judge

_PROMPTS_KEPT = 9
_SAYINGS_KEPT = 150


def advance(trail: Trail, turns: Sequence[Turn], rules: Loops, now: float) -> None:
    """Fold in a whole history, or its end from the last reply on."""
    trail.task.started = trail.task.started or now
    history = steps(turns)
    for step in history:
        text = text_of(step.answer)
        reply = read_reply(step.reply) if step.reply else trail.pending
        if reply is None:
            _note_said(trail, mark(text))
            _start_task(trail, now)
            continue
        if step is not history[0] or not _is_folded_already(trail, reply, text, now):
            _fold(trail, reply, step, text, rules, now)
        if step is history[-1]:
            trail.last_step, trail.answer = reply.identity, b""
            trail.last_text = (len(text), mark(text), talk.phrasing(text)) if text else (0, mark(""), b"")
        elif text and not reply.written and judge(trail, rules, now).action == Action.REFUSE:
            # The history goes on past a refusal, so words beside these results may be what lifted it.
            _lift_if_human(trail, text, now)


def note_reply(trail: Trail, reply: Turn, input_tokens: int, chained: bool) -> None:
    """Record a successful reply. `chained` says that the next request may leave it out."""
    trail.answer = mark(reply.text)
    trail.pending = read_reply([reply]) if chained else None
    if input_tokens > 0:
        trail.prompts = (*trail.prompts, input_tokens)[-_PROMPTS_KEPT:]


def _start_task(trail: Trail, now: float) -> None:
    trail.task = Task(started=now)
    trail.prompts = ()


def _note_said(trail: Trail, marks: bytes) -> None:
    trail.said = latest(trail.said + marks, _SAYINGS_KEPT)


def _is_folded_already(trail: Trail, reply: Reply, text: str, now: float) -> bool:
    """Whether the request ends in the same step as the one before. If so, only what a person added matters."""
    if reply.identity != trail.last_step:
        return False
    length, digest, phrasing = trail.last_text
    if not trail.answer:
        if text and talk.phrasing(text) != phrasing:
            _lift_if_human(trail, text[length:] if mark(text[:length]) == digest else text, now)
        return True
    # The model has said something else since, so this reply is a fixed example and the text is the next input.
    is_example = reply.written and trail.answer != reply.text and mark(text) != digest and talk.typed_part(text)
    if is_example:
        _start_task(trail, now)
    return bool(is_example)


def _lift_if_human(trail: Trail, text: str, now: float) -> None:
    """A scaffold's note with another number in it is no new human message."""
    typed = talk.typed_part(text)
    exact, phrasing = mark(typed), talk.phrasing(typed)
    if typed and exact not in trail.said and phrasing not in trail.said:
        _note_said(trail, exact + phrasing)
        _start_task(trail, now)


def _fold(trail: Trail, reply: Reply, step: Step, text: str, rules: Loops, now: float) -> None:
    task = trail.task
    task.turns += 1
    if reply.calls and not (reply.written and talk.sounds_personal(text)):
        task.latest = reply.calls
        pairs = zip(reply.calls, results_of(step, reply.calls, reply.written), strict=True)
        results = [Result(result, rules.vocabulary, call) for call, result in pairs]
        progress.observe_calls(task, reply, results, rules)
        return
    task.latest, task.unchanged = (), 0
    media = b"".join([b"%d" % turn.media_digest for turn in step.answer if turn.media_digest])
    typed = talk.typed_part(text)
    heard = mark(typed or text, media)
    # Inputs that get a one-word answer, as from a classifier, may differ in nothing but a time or an id.
    if reply.reasoned:
        heard += talk.saying(typed or text, media)
    hears_new = heard[:MARK_SIZE] not in trail.said and heard[-MARK_SIZE:] not in trail.said
    says_new = reply.saying not in trail.said
    _note_said(trail, reply.saying + heard)
    if reply.parting and reply.parting + talk.parting(text) > 2 and not talk.asks_for_more(text):
        progress.observe_goodbyes(task, rules)
    elif hears_new and (typed or media):
        _start_task(trail, now)
    else:
        progress.observe_talk(task, reply, hears_new, says_new, Result(ToolResult(text), rules.vocabulary), rules)
