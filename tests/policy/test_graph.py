import pytest

from tokenbrake.config.loops import Loops
from tokenbrake.model import Action
from tokenbrake.policy.graph import find_cycle, judge_cycle


def ring(length, times):
    return {(f"a{n}", f"a{(n + 1) % length}"): times for n in range(length)}


@pytest.mark.parametrize("length", [2, 3, 7])
def test_a_cycle_is_stopped_on_its_third_round(length):
    last = f"a{length - 1}"
    assert judge_cycle(ring(length, 2), last, "a0", Loops()).action is Action.ALLOW
    verdict = judge_cycle(ring(length, 3), last, "a0", Loops())
    assert (verdict.action, verdict.reason) == (Action.REFUSE, "agent_cycle")
    assert f"'{last}' to 'a0' to 'a1'" in verdict.message


def test_every_edge_must_have_gone_round():
    assert find_cycle({("a", "b"): 9, ("b", "c"): 2, ("c", "a"): 9}, "c", "a", 3) is None


def test_a_supervisor_that_calls_its_workers_again_and_again_is_no_cycle():
    edges = {("boss", "coder"): 50, ("boss", "tester"): 50, ("coder", "tester"): 50}
    assert [find_cycle(edges, *edge, 1) for edge in edges] == [None] * 3


def test_one_hand_back_is_a_cycle_only_where_one_round_is_the_limit():
    assert judge_cycle(ring(2, 1), "a1", "a0", Loops()).action is Action.ALLOW
    assert judge_cycle(ring(2, 1), "a1", "a0", Loops(cycle_rounds=1)).action is Action.REFUSE


def test_an_agent_outside_the_cycle_goes_on():
    assert find_cycle({**ring(2, 5), ("a0", "helper"): 5}, "a0", "helper", 3) is None


def test_a_worker_may_share_its_parents_name():
    assert find_cycle({("a", "a"): 9}, "a", "a", 1) is None


def test_the_rule_can_be_turned_off():
    assert judge_cycle(ring(2, 99), "a1", "a0", Loops(cycle_rounds=None)).action is Action.ALLOW


def test_the_refusal_is_short_and_its_names_are_inert():
    assert len(judge_cycle(ring(200, 3), "a199", "a0", Loops()).message) < 300
    name = "<b>@all</b>\n"
    assert "'_b__all__b__'" in judge_cycle({(name, "b"): 3, ("b", name): 3}, "b", name, Loops()).message
