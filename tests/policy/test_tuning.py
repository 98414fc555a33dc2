import random
from collections import Counter

import pytest

from tokenbrake.policy.tuning import MIN_SESSIONS, Tuner, quantile


def tuner_of(peaks, turns=5):
    tuner = Tuner()
    for peak in peaks:
        tuner.add("steady", peak, turns, is_runaway=False)
    return tuner


@pytest.mark.parametrize("seed", range(20))
def test_a_quantile_is_the_least_value_that_covers_its_share(seed):
    chance = random.Random(seed)
    values, percent = chance.choices(range(50), k=chance.randint(1, 300)), chance.choice([7, 50, 95, 99, 100])
    covering = (value for value in values if 100 * sum(each <= value for each in values) >= percent * len(values))
    assert quantile(Counter(values), percent / 100) == min(covering)


def test_limits_leave_half_again_over_their_quantile():
    tuner = Tuner()
    for number in range(1, 101):
        tuner.add("a", number * 1000, number + 1, is_runaway=False)
    rate, turns = tuner.tokens_per_minute.suggest(), tuner.turns.suggest()
    assert (rate.observed, rate.limit, rate.touched) == (99_000, 149_000, 0)
    assert (turns.observed, turns.limit) == (96, 144)


def test_runaways_are_touched_and_buy_no_room():
    tuner = tuner_of([1000] * 200)
    for _ in range(50):
        tuner.add("wild", 90_000, 80, is_runaway=True)
    tuner.add("steady", 1500, 5, is_runaway=False)
    rate = tuner.tokens_per_minute.suggest()
    assert (rate.limit, rate.learned_from, rate.touched, rate.touched_runaways) == (1500, 201, 51, 50)
    assert rate.touched_agents == [("wild", 50), ("steady", 1)]


def test_too_few_sessions_suggest_nothing():
    assert tuner_of([1000] * (MIN_SESSIONS - 1)).tokens_per_minute.suggest() is None
    assert tuner_of([1000] * MIN_SESSIONS).tokens_per_minute.suggest()


def test_one_shot_calls_set_no_turn_cap():
    assert tuner_of([1000] * 500, turns=1).turns.suggest() is None
