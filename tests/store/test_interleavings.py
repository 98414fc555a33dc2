"""Three workers admit, extend, settle, release and abandon calls in a random order, against shared budgets."""

import asyncio
import random
from collections import Counter

import pytest

from tests.store.books import LAPSES_AT_ONCE, Books, budget, cost_of, request

TEAM = budget("team", 60_000)
USERS = [budget("user", 130_000, "cost", owner=name) for name in ("ann", "bo", "cy")]
SESSION = budget("session", 9_000)


class Run:
    def __init__(self, seed, workers):
        self.random, self.workers = random.Random(seed), workers
        self.charges, self.outcomes = {}, Counter()

    async def call(self):
        pick, worker = self.random, self.random.choice(self.workers)
        user, tokens, number = pick.choice(USERS), pick.randint(1, 400), pick.randrange(3)
        fields = {"tokens": tokens, "cap": pick.randint(16, 2500), "editable": pick.random() < 0.8}
        admission = request(SESSION, user, TEAM, session=f"{user.id}{number}", **fields)
        verdict = await worker.admit(admission)
        self.outcomes[verdict.outcome] += 1
        if verdict.outcome == "held":
            await self._finish(worker, admission, tokens, verdict.cap)

    async def _finish(self, worker, admission, tokens, cap):
        pick, ledger = self.random, worker.ledger
        if pick.random() < 0.2:
            await worker.admit(admission)
        if pick.random() < 0.3:
            cap += (await ledger.extend(worker.tenant, admission.call, pick.randint(1, 2000)))[0]
        output = pick.choice((cap, pick.randint(0, cap), pick.randint(0, cap) // 20))
        ending = pick.choice(("settle", "settle", "release", "lapse", "lapse and settle"))
        self.outcomes[ending] += 1
        if "lapse" in ending:
            await ledger.renew(worker.tenant, [(admission.call, LAPSES_AT_ONCE, output)])
            await pick.choice(self.workers).ledger.sweep(worker.tenant)
        if "settle" in ending:
            # A lapsed hold has given its room away, so only a settlement within the estimate is bound by the cap.
            output = pick.randint(0, output) if "lapse" in ending else output
            await worker.settle(admission, tokens, output)
        if ending == "release":
            await worker.release(admission)
        else:
            self.charges[admission.call] = admission.account, tokens, output

    async def agent(self):
        for _ in range(25):
            await self.call()

    def expected(self, ref, session=None):
        amount = cost_of if ref.unit == "cost" else lambda *tokens: sum(tokens)
        return sum(
            amount(*used)
            for account, *used in self.charges.values()
            if ref in account.budgets and session in (None, account.session)
        )


@pytest.mark.parametrize("seed", range(6))
async def test_the_books_equal_the_charges_and_no_cap_is_passed(books, store, open_ledger, seed):
    run = Run(seed, [Books(open_ledger(store.url), books.tenant) for _ in range(3)])

    await asyncio.gather(*(run.agent() for _ in range(12)))

    assert all(run.outcomes[each] for each in ("busy", "spent", "settle", "release", "lapse", "lapse and settle"))
    sessions = [(SESSION, f"{user.id}{number}") for user in USERS for number in range(3)]
    for ref, session in [(TEAM, None), *((user, None) for user in USERS), *sessions]:
        assert await books.standing(ref, session) == (run.expected(ref, session), 0)
        assert run.expected(ref, session) <= ref.limit
    day = await books.day_total()
    assert (day.calls, day.cost) == (len(run.charges), sum(map(run.expected, USERS)))
    assert not await books.ledger.client.exists(f"{books.prefix}leases")
