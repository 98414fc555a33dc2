import time

from msgspec.msgpack import decode, encode

from tests.store.books import LAPSES_AT_ONCE, budget, request
from tokenbrake.store.messages import RateRef
from tokenbrake.store.names import FORMAT_VERSION

UNITS = ("tokens", "requests", "concurrent_calls", "concurrent_sessions")
RATES = [RateRef("user", "u", unit, 3_600_000, 100_000) for unit in UNITS]


def lifetimes(store):
    return {key.decode(): node.client.pttl(key) for node in store.primaries for key in node.client.scan_iter()}


async def test_every_key_has_the_format_version_and_only_budgets_for_life_never_expire(store, books):
    ends, before = int(time.time() * 1000) + 60_000, lifetimes(store)
    budgets = [budget("session", 9000), budget("user", 9000), budget("team", 9000, period="hour", ends=ends)]
    for session, inferred in (("named", False), ("auto", True)):
        fields = {"session": session, "inferred": inferred, "rates": RATES}
        await books.settle(await books.hold(*budgets, **fields), 10, 10)
        await books.settle(await books.hold(*budgets, **fields), 10, 10)
        await books.release(await books.hold(*budgets, **fields))
        await books.hold(*budgets, **fields, lease=LAPSES_AT_ONCE)
        await books.hold(*budgets, **fields)
    await books.admit(request(budget("agent", 1), session="refused"))
    await books.ledger.sweep(books.tenant)
    await books.ledger.register_tenants()

    written = {key: life for key, life in lifetimes(store).items() if key not in before}

    assert len(written) > 20
    assert [key for key in written if not key.startswith(f"{FORMAT_VERSION}:")] == []
    assert [key for key, life in written.items() if life == -1] == [f"{books.prefix}budget:user:user:"]


async def test_fields_that_another_release_wrote_survive(books):
    user, client, theirs = budget("user", 9000), books.ledger.client, {"list": [1, 2], "text": "新"}
    call = await books.hold(user)
    session, bucket, hold = (books.prefix + name for name in ("session:s", "budget:user:user:", f"hold:{call.call}"))
    for key in (session, bucket, hold):
        await client.set(key, encode({**decode(await client.get(key)), "newer": theirs}), keepttl=True)

    await books.ledger.extend(books.tenant, call.call, 10)
    await books.ledger.renew(books.tenant, [(call.call, 60_000, 5)])
    assert decode(await client.get(hold))["newer"] == theirs
    await books.settle(call, 10, 10)
    await books.hold(user)

    assert [decode(await client.get(key))["newer"] for key in (session, bucket)] == [theirs, theirs]
    assert await books.standing(user) == (20, 200)
    assert (await books.reader.session("s")).calls == 1


async def test_money_stays_exact_in_a_budget_of_millions(books):
    team = budget("team", 5_000_000 * 10**9, "cost")
    await books.settle(await books.hold(team), 2 * 10**15, 0)
    await books.settle(await books.hold(team), 1, 0)
    assert await books.standing(team) == (4 * 10**15 + 2, 0)
    assert (await books.day_total()).cost == 4 * 10**15 + 2
