"""Drives one tenant's books through `Ledger`. A token costs 2 in and 10 out."""

import asyncio
import time

from msgspec.msgpack import encode

from tests.support.gateway import new_id
from tokenbrake.report import CallRecord
from tokenbrake.store.messages import Account, Admission, BudgetRef, Charge, Offer, Settlement, ThreadUpdate
from tokenbrake.store.names import tenant_prefix
from tokenbrake.store.reading import Reader, Tally

PER_INPUT, PER_OUTPUT = 2, 10
DAY = "2030-01-01"
LAPSES_AT_ONCE = 0


def cost_of(tokens_in, tokens_out):
    return tokens_in * PER_INPUT + tokens_out * PER_OUTPUT


def budget(scope, limit, unit="tokens", owner=None, period="", ends=None):
    return BudgetRef(scope, "" if scope == "session" else owner or scope, period, unit, limit, ends)


def request(*budgets, tokens=100, cap=100, session="s", lease=60_000, editable=True, rates=(), inferred=False):
    account = Account(session, "u", "t", "a", "u t a k", DAY, list(budgets), list(rates), 60_000, 0.5, inferred)
    tiers = ((0, PER_INPUT, PER_OUTPUT),)
    offer = Offer(0, "m", tokens, 0, 0, tiers, 1, 16_000, 8_000, 0, cap, 16 if editable else None)
    return Admission(new_id(), account, [offer], [new_id()], new_id(), lease, 0)


async def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.01)


class Books:
    def __init__(self, ledger, tenant=None):
        self.ledger, self.tenant = ledger, new_id() if tenant is None else tenant
        self.prefix = tenant_prefix(self.tenant)
        self.reader = Reader(ledger.client, self.tenant)

    async def admit(self, admission):
        return (await self.ledger.admit(self.tenant, admission)).verdict

    async def hold(self, *budgets, **fields):
        admission = request(*budgets, **fields)
        assert (await self.admit(admission)).outcome == "held"
        return admission

    def settle(self, admission, tokens_in, tokens_out):
        usage = Charge("m", tokens_in, tokens_out, cost_of(tokens_in, tokens_out))
        thread = ThreadUpdate(admission.call, [new_id()], answered=True)
        settlement = Settlement(admission.call, admission.account, "allow", "", 1, usage, thread, admission.request)
        return self.ledger.settle(self.tenant, settlement, b"memo", encode(CallRecord(at=time.time())))

    async def release(self, admission):
        self.ledger.release(self.tenant, admission.call)
        await until(lambda: not self.ledger.backlog)

    async def standing(self, ref, session="s"):
        """Spent and held, in the budget's unit."""
        bucket = await self.reader.bucket(ref.scope, ref.id or session, ref.period)
        return getattr(bucket, ref.unit), getattr(bucket, f"held_{ref.unit}")

    async def day_total(self):
        total = Tally()
        async for batch in self.reader.spend(DAY):
            for _, tally in batch:
                total.add(tally)
        return total
