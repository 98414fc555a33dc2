import asyncio
from contextlib import ExitStack, contextmanager

import pytest

from tests.store.books import LAPSES_AT_ONCE, Books, budget, request, until
from tests.support.redis import Cluster, Relay, Standalone
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import RateRef
from tokenbrake.store.scripts import ScriptError

USER = budget("user", 100_000)


@contextmanager
def hung(nodes):
    with ExitStack() as stack:
        for node in nodes:
            node.pause()
            stack.callback(node.resume)
        yield


async def test_flushed_scripts_are_sent_again(store, books):
    call = await books.hold(USER)
    for node in store.primaries:
        node.run("SCRIPT", "FLUSH")

    await books.settle(call, 10, 10)
    await books.hold(USER)

    assert await books.standing(USER) == (20, 200)


async def test_an_admission_that_is_sent_twice_holds_once(books):
    narrow = budget("user", 250)
    call = await books.hold(narrow, rates=[RateRef("user", "u", "concurrent_calls", 1000, 1)])
    assert (await books.admit(call)).outcome == "held"
    assert await books.standing(narrow) == (0, 200)


async def test_a_batch_settles_before_it_admits(books):
    narrow = budget("user", 250)
    first = await books.hold(narrow)

    second = books.ledger.admit(books.tenant, request(narrow))
    books.settle(first, 10, 10)

    assert (await second).verdict.outcome == "held"


@pytest.mark.parametrize("is_sent", [False, True], ids=["while queued", "once sent"])
async def test_an_admission_that_is_given_up_holds_nothing_after_its_release(books, is_sent):
    await books.hold(USER)
    call = request(USER)
    answer = books.ledger.admit(books.tenant, call)
    if is_sent:
        await asyncio.sleep(0)

    assert answer.cancel()
    await books.release(call)

    assert await books.standing(USER) == (0, 200)


async def test_what_a_hung_store_runs_late_charges_once_and_holds_nothing(store, books):
    await books.settle(await books.hold(USER), 1, 1)
    call = await books.hold(USER)

    with hung(store.primaries):
        receipt = books.settle(call, 10, 10)
        with pytest.raises(StoreUnavailableError):
            await books.admit(request(USER))
        assert books.ledger.is_away(books.tenant)
        await asyncio.sleep(0.1)

    assert await receipt is None
    await until(lambda: not books.ledger.fault)
    assert await books.standing(USER) == (22, 0)


async def test_a_full_store_takes_settlements_and_no_admissions(store, books):
    call = await books.hold(USER)
    with ExitStack() as stack:
        for node in store.primaries:
            node.run("CONFIG", "SET", "maxmemory", 1)
            stack.callback(node.run, "CONFIG", "SET", "maxmemory", 0)

        with pytest.raises(StoreUnavailableError, match="out of memory"):
            await books.admit(request(USER))
        await books.settle(call, 10, 10)
        assert await books.standing(USER) == (20, 0)

    await until(lambda: not books.ledger.fault)
    await books.hold(USER)


async def test_a_damaged_record_fails_only_its_own_calls(books):
    doomed, sound = await books.hold(USER, session="damaged"), await books.hold(USER)
    await books.ledger.client.set(f"{books.prefix}session:damaged", b"\xc1", ex=60)

    admissions = (books.admit(request(USER, session=name)) for name in ("s", "damaged", "s"))
    first, failure, last = await asyncio.gather(*admissions, return_exceptions=True)
    receipts = await asyncio.gather(books.settle(doomed, 1, 1), books.settle(sound, 10, 10))

    assert isinstance(failure, ScriptError)
    assert (first.outcome, last.outcome) == ("held", "held")
    assert (receipts[0], receipts[1].calls) == (None, 1)
    assert not books.ledger.fault


async def test_a_steady_flow_of_settlements_does_not_starve_the_batch_of_a_damaged_call(books):
    flow = [await books.hold(USER) for _ in range(20)]
    await books.ledger.client.set(f"{books.prefix}session:damaged", b"\xc1", ex=60)

    def settle_next(_=None):
        if flow:
            books.settle(flow.pop(), 1, 1).add_done_callback(settle_next)

    settle_next()
    settle_next()
    admissions = (books.admit(request(USER, session=name)) for name in ("damaged", "s"))
    failure, verdict = await asyncio.gather(*admissions, return_exceptions=True)

    assert isinstance(failure, ScriptError)
    assert verdict.outcome == "held"
    assert flow
    await until(lambda: not (flow or books.ledger.backlog))


async def test_an_admission_waits_for_all_the_settlements_that_the_store_lost(books):
    limited = budget("user", 20_000)
    calls = await asyncio.gather(*(books.hold(limited, tokens=1, cap=1) for _ in range(200)))
    await asyncio.gather(*(books.settle(call, 99, 0) for call in calls))
    async for name in books.ledger.client.scan_iter(f"{books.prefix}*", count=1000):
        await books.ledger.client.delete(name)

    assert (await books.admit(request(limited, tokens=5000))).outcome == "spent"


async def test_a_lapsed_hold_on_a_damaged_record_keeps_no_other_from_being_charged(books):
    for session in ("s", "damaged", "s", "damaged", "s"):
        await books.hold(USER, session=session, lease=LAPSES_AT_ONCE)
    await books.ledger.client.set(f"{books.prefix}session:damaged", b"\xc1", ex=60)

    assert await books.ledger.sweep(books.tenant) == 3
    assert await books.standing(USER) == (300, 400)

    await books.ledger.client.delete(f"{books.prefix}session:damaged")
    assert await books.ledger.sweep(books.tenant) == 2
    assert await books.standing(USER) == (500, 0)


@pytest.mark.parametrize("goes_on", [True, False], ids=["under load", "while idle"])
async def test_settlements_that_a_promoted_replica_never_got_are_sent_again(tmp_path, open_ledger, goes_on):
    with Standalone(tmp_path) as store, Relay(primary := store.nodes[0]) as endpoint:
        replica, books = store.start_node(), Books(open_ledger(endpoint.url))
        replica.follow(primary)
        await books.settle(await books.hold(USER), 1, 0)
        straddling = await books.hold(USER)
        await until(lambda: replica.client.exists(f"{books.prefix}hold:{straddling.call}"))
        replica.run("REPLICAOF", "NO", "ONE")
        await books.settle(straddling, 10, 0)
        await books.settle(await books.hold(USER), 100, 0)
        last = await books.hold(USER) if goes_on else None

        # The old primary keeps its connections, and answers them READONLY.
        endpoint.node = replica
        primary.follow(replica)
        if goes_on:
            await asyncio.wait_for(books.settle(last, 1000, 0), 10)
        else:
            books.ledger.confirm_settlements()
            await asyncio.sleep(0.1)
        await until(lambda: not (books.ledger.backlog or books.ledger.fault))

        assert await books.standing(USER) == (1111 if goes_on else 111, 0)


@pytest.mark.full
async def test_a_cluster_node_that_falls_silent_is_left_for_its_replica(tmp_path, open_ledger):
    with Cluster(tmp_path) as cluster:
        books = Books(open_ledger(cluster.url))
        call = await books.hold(USER)
        _, primary = cluster.owner_of(books.prefix)
        cluster.add_replica(primary)

        with hung([primary]):
            await asyncio.wait_for(books.settle(call, 10, 10), 40)
            await until(lambda: not books.ledger.fault)
            assert await books.standing(USER) == (20, 0)
