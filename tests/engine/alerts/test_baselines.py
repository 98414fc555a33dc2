import math

import pytest

from tests.support.telemetry import policy_of
from tokenbrake.engine.alerts.baselines import Baselines, Usual
from tokenbrake.store.names import tenant_prefix

TODAY, HOUR = 21_000, 14


@pytest.fixture
def remember(redis):
    def remember(sessions, cost, days_ago=1, hour=HOUR):
        key = f"{tenant_prefix('')}peers:coder:{TODAY - days_ago}"
        redis.hincrby(key, f"{hour}:{math.floor(math.log2(cost) * 8)}", sessions)

    return remember


@pytest.fixture
def learn(ledger):
    async def learn(tenant="", agent="coder", **baseline):
        ledger.clock.hear(((TODAY * 24 + HOUR) * 3600 + 60) * 1000)
        baselines = Baselines(ledger, lambda: policy_of(alerts={"baseline": baseline}))
        assert baselines.of(tenant, agent) == Usual()
        await baselines.refresh()
        return baselines.of(tenant, agent)

    return learn


def about(cost):
    return pytest.approx(cost * 1.045, rel=0.045)


async def test_nothing_is_known_until_there_is_enough_history(remember, learn):
    remember(29, 1000)
    remember(500, 1000, days_ago=8)
    assert await learn() == Usual()
    remember(1, 1000, days_ago=7)
    usual = await learn()
    assert (usual.typical, usual.baseline) == (about(1000), about(1000))
    assert await learn(agent="other") == await learn(tenant="other") == Usual()


async def test_the_quantile_is_the_policys(remember, learn):
    remember(90, 1000)
    remember(10, 9000)
    assert (await learn()).baseline == about(9000)
    assert (await learn(quantile=0.9)).baseline == about(1000)


async def test_the_same_hour_counts_once_it_has_enough_sessions(remember, learn):
    remember(100, 9000, hour=HOUR - 5)
    remember(29, 1000)
    assert (await learn()).baseline == about(9000)
    remember(1, 1000, days_ago=3)
    assert (await learn()).baseline == about(1000)


async def test_a_bad_day_does_not_raise_its_own_baseline(remember, learn):
    remember(30, 1000)
    remember(500, 9000, days_ago=0)
    assert (await learn()).baseline == about(1000)
