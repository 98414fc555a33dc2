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


async def test_sparse_calls_never_wait():
    worker = Worker()
    assert all([(await worker.arrive(0.02, open_calls=500)).done() for _ in range(5)])


async def test_a_lone_client_never_waits_however_fast():
    worker = Worker()
    assert all([(await worker.arrive(0, open_calls=1)).done() for _ in range(5)])


async def test_a_wave_goes_once_every_open_call_is_in_it():
    worker = Worker()
    first, *others, last = [await worker.arrive(0.001, open_calls=3) for _ in range(4)]

    assert first.done()
    assert last.done()
    await asyncio.sleep(0)
    assert all(call.done() for call in others)


async def test_a_wave_outlives_a_call_that_hangs_up_and_calm_returns_after_it():
    worker = Worker()
    _, gone, waiting = [await worker.arrive(0.001, open_calls=500) for _ in range(3)]
    assert not waiting.done()

    gone.cancel()
    await waiting

    assert (await worker.arrive(0.02, open_calls=500)).done()
