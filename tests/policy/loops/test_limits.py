"""The fixed rules, each on its own."""

import pytest

from tests.support.dialogues import SHAPES, call, conversation, first, say, verdicts, word
from tokenbrake.config.load import parse_policy
from tokenbrake.config.loops import Loops, tightest
from tokenbrake.model import Action, Turn
from tokenbrake.policy.loops import Trail, advance, judge, judge_shadow, note_reply


def only(**keys):
    return Loops(progress={"enabled": False}, **keys)


def work(n):
    return call("read", {"path": word(n)}, f"about {word(n)}")


def folded(turns, rules, now=1):
    trail = Trail()
    advance(trail, turns, rules, now)
    return trail


@pytest.mark.parametrize("shape", SHAPES)
def test_the_last_turn_of_a_task_is_a_wrap_up(shape):
    actions = [each.action for each in verdicts(conversation(work, 5), shape, only(max_turns=5))]
    assert actions == [Action.ALLOW] * 4 + [Action.WRAP_UP, Action.REFUSE]


@pytest.mark.parametrize("shape", SHAPES)
def test_a_new_human_message_starts_a_new_task(shape):
    turns = conversation(lambda n: work(n) + work(n + 50) + say("Here it is.", f"What about {word(n)}?"), 10)
    assert first(Action.WRAP_UP, turns, shape, only(max_turns=5)) is None


@pytest.mark.parametrize(
    "step",
    [
        lambda n: say(f"Here is {word(n)}.", "continue"),
        lambda n: say(f"Here is {word(n)}.", f"<system-reminder>{word(n)}</system-reminder>"),
        lambda n: say(f"Action: read\nAction Input: {word(n)}", f"It says {word(n)}."),
        lambda n: [*work(n), Turn("user", f"Keep going, {word(n)}.")],
    ],
    ids=["said before", "a reminder", "the result of a written action", "after a reply that asked for an action"],
)
def test_other_user_text_does_not(step):
    assert first(Action.REFUSE, conversation(step, 8), rules=only(max_turns=5)) in (5, 6)


def test_the_same_call_is_counted_within_its_window_whatever_it_returns():
    rules = only(same_call={"times": 3, "window": 5})

    def every(gap):
        return conversation(lambda n: work(n) if n % gap else call("poll", {}, f"{n}%"), 20)

    assert (first(Action.NUDGE, every(2), rules=rules), first(Action.REFUSE, every(2), rules=rules)) == (3, 5)
    assert first(Action.REFUSE, every(3), rules=rules) is None
    assert first(Action.REFUSE, every(1), rules=only(same_call={}, tools={"poll": "repeatable"})) is None


def test_a_task_has_a_time_limit_from_its_human_message():
    rules = only(task_timeout="8m")
    trail = folded([Turn("user", "Go.")], rules, now=1000)
    assert judge(trail, rules, now=1480).action is Action.ALLOW
    assert judge(trail, rules, now=1481).reason == "task_timeout"
    advance(trail, say("Done.", "Now the other one."), rules, now=1481)
    assert judge(trail, rules, now=1900).action is Action.ALLOW


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("grows", [False, True])
@pytest.mark.parametrize("is_unchanged", [False, True])
def test_any_two_of_three_signs(is_long, grows, is_unchanged):
    rules = only(any_two=True)
    step = (lambda n: call("read", {"path": word(n)}, "same")) if is_unchanged else work
    trail = folded(conversation(step, 16 if is_long else 15), rules)
    for n in range(4):
        note_reply(trail, Turn("assistant"), 1000 * 2**n if grows else 1000 + n, chained=False)
    assert (judge(trail, rules, now=1).reason == "any_two") == (is_long + grows + is_unchanged >= 2)


def test_one_request_is_answered_only_so_often():
    assert judge(Trail(), Loops(), now=1, resends=19).action is Action.ALLOW
    assert judge(Trail(), Loops(), now=1, resends=20).reason == "loop_resend"


@pytest.mark.parametrize("keys", [{"mode": "shadow"}, {"shadow": ["max_turns"]}])
def test_a_rule_in_shadow_only_reports(keys):
    rules = only(max_turns=2, **keys)
    trail = folded(conversation(work, 3), rules)
    assert (judge(trail, rules, now=1).action, judge_shadow(trail, rules, now=1).reason) == (Action.ALLOW, "max_turns")


def test_the_presets():
    default, strict = parse_policy(b"").loops, parse_policy(b"preset: strict").loops
    assert (default.max_turns, default.call_timeout, default.task_timeout, default.same_call) == (None,) * 4
    assert strict == Loops(
        max_turns=20,
        call_timeout=45,
        task_timeout=480,
        same_call={"times": 3, "window": 5},
        any_two=True,
        cycle_rounds=1,
    )


def test_the_tightest_of_two_takes_the_stricter_of_each_key():
    loose = Loops(mode="shadow", progress={"enabled": False, "sweeps": 900}, tools={"a": "repeatable"}, cycle_rounds=9)
    assert tightest(Loops(), loose) == Loops()
    tight = Loops(max_turns=5, progress={"waits": 10, "sweeps": 20}, tools={"a": "deterministic"})
    assert tightest(Loops(), tight) == tight
