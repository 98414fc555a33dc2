import asyncio

from tokenbrake.engine.waves import Waves


class Worker:
    def __init__(self):
        self.now = 0
        self.waves = Waves(lambda: self.now)

    async def arrive(self, after, open_calls):
        self.now += after
        call = asyncio.create_task(self.waves.join(open_calls))
        await asyncio.sleep(0)
        return call

    async def get_busy(self):
        assert all([(await self.arrive(0.001, open_calls=1)).done() for _ in range(200)])


async def test_calls_at_a_moderate_rate_never_wait_even_in_small_bursts():
    worker = Worker()
    assert all([(await worker.arrive(gap, open_calls=500)).done() for gap in (0.03, 0, 0, 0) * 100])


async def test_a_wave_goes_once_every_open_call_is_in_it():
    worker = Worker()
    await worker.get_busy()

    early = [await worker.arrive(0.001, open_calls=3) for _ in range(2)]
    assert not any(call.done() for call in early)
    last = await worker.arrive(0.001, open_calls=3)
    await asyncio.sleep(0)

    assert all(call.done() for call in (*early, last))


async def test_a_wave_outlives_a_call_that_hangs_up_and_none_forms_after_a_lull():
    worker = Worker()
    await worker.get_busy()
    gone, waiting = [await worker.arrive(0.001, open_calls=500) for _ in range(2)]
    assert not waiting.done()

    gone.cancel()
    await waiting

    assert (await worker.arrive(1, open_calls=500)).done()
