from itertools import count
from types import SimpleNamespace

from tokenbrake.engine import aside


async def test_a_thread_rests_as_long_as_it_worked_and_the_event_loop_never_does(monkeypatch):
    rests, readings = [], count(step=1 / 128)
    monkeypatch.setattr(aside, "time", SimpleNamespace(thread_time=readings.__next__, sleep=rests.append))
    await aside.aside(0, aside.give_way)
    aside.give_way()
    assert rests == [1 / 128]
