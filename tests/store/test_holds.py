import asyncio
import time

import pytest

from tests.store.books import LAPSES_AT_ONCE, Books, budget, cost_of, request
from tokenbrake.store.messages import RateRef

SESSION, USER, TEAM = budget("session", 1000), budget("user", 1000), budget("team", 100_000, "cost")


async def test_a_call_is_held_in_every_scope_and_refunded_what_it_did_not_use(books):
    call = await books.hold(SESSION, USER, TEAM, tokens=100, cap=500)
    assert [await books.standing(each) for each in (SESSION, USER, TEAM)] == [(0, 600), (0, 600), (0, 5200)]

    receipt = await books.settle(call, 90, 30)

    assert [await books.standing(each) for each in (SESSION, USER, TEAM)] == [(120, 0), (120, 0), (480, 0)]
    assert (receipt.calls, receipt.cost) == (1, 480)
    assert [level[:2] for level in receipt.levels] == [(1000, 120), (1000, 120), (100_000, 480)]


async def test_a_call_that_one_budget_refuses_is_held_in_none(books):
    one_call = RateRef("user", "u", "concurrent_calls", 60_000, 1)

    verdict = await books.admit(request(SESSION, budget("user", 50), TEAM, rates=[one_call]))

    assert (verdict.outcome, verdict.budget, verdict.left, verdict.need) == ("spent", 2, 50, 116)
    assert [await books.standing(each) for each in (SESSION, USER, TEAM)] == [(0, 0)] * 3
    await books.hold(SESSION, rates=[one_call])


async def test_two_budgets_of_one_scope_count_a_call_once(books):
    in_money = budget("user", 100_000, "cost")
    await books.settle(await books.hold(USER, in_money), 10, 10)
    assert (await books.standing(USER), await books.standing(in_money)) == ((20, 0), (120, 0))


@pytest.mark.parametrize(("ref", "cap"), [(SESSION, 300), (budget("user", 5000, "cost"), 120)])
async def test_the_cap_is_lowered_to_what_settled_spend_leaves(books, ref, cap):
    await books.settle(await books.hold(ref), 300, 300)

    verdict = await books.admit(request(ref, tokens=100, cap=900))

    assert (verdict.outcome, verdict.cap, verdict.lowered) == ("held", cap, True)
    assert sum(await books.standing(ref)) == ref.limit


@pytest.mark.parametrize(("limit", "cap"), [(50_000, 8_000), (100_000, 10_000), (150_000, 12_000)])
async def test_a_model_that_thinks_gets_as_high_a_cap_as_is_easily_afforded(books, limit, cap):
    admission = request(budget("user", limit), cap=None)
    admission.offers[0].ample_cap = 12_000
    assert (await books.admit(admission)).cap == cap


@pytest.mark.parametrize(("scope", "lowered"), [("session", False), ("user", True)])
async def test_one_call_may_hold_more_of_its_own_sessions_money_than_of_a_shared_budget(books, scope, lowered):
    verdict = await books.admit(request(budget(scope, 6 * cost_of(0, 16_000), "cost"), cap=None))
    assert verdict.lowered == lowered


async def test_a_cap_that_cannot_be_edited_must_fit_whole(books):
    assert (await books.admit(request(SESSION, cap=901, editable=False))).outcome == "spent"
    await books.hold(SESSION, cap=900, editable=False)


async def test_room_that_other_calls_hold_is_busy_and_room_that_was_charged_is_spent(books):
    first = await books.hold(USER, cap=800)
    waiting = request(USER, cap=500, session="other")
    assert (await books.admit(waiting)).outcome == "busy"

    await books.settle(first, 100, 10)
    verdict = await books.admit(waiting)
    assert (verdict.outcome, verdict.cap) == ("held", 500)

    await books.settle(waiting, 390, 500)
    assert (await books.admit(request(USER))).outcome == "spent"


async def test_workers_that_race_for_one_budget_never_overfill_it(books, store, open_ledger):
    workers = [Books(open_ledger(store.url), books.tenant) for _ in range(4)]

    verdicts = await asyncio.gather(*(each.admit(request(USER)) for each in workers for _ in range(100)))

    assert [each.outcome for each in verdicts].count("held") == 5
    assert await books.standing(USER) == (0, 1000)


async def test_a_changed_limit_keeps_what_was_spent(books):
    await books.settle(await books.hold(USER), 500, 500)
    assert (await books.admit(request(budget("user", 1150)))).cap == 50


async def test_a_call_is_charged_to_the_period_that_admitted_it(books):
    now = int(time.time() * 1000)
    yesterday = budget("user", 1000, period="monday", ends=now - 1000)
    today = budget("user", 1000, period="tuesday", ends=now + 3_600_000)

    await books.settle(await books.hold(yesterday, cap=900), 100, 900)

    assert (await books.standing(yesterday), await books.standing(today)) == ((1000, 0), (0, 0))
    await books.hold(today, cap=900, editable=False)


async def test_a_released_call_leaves_no_charge_and_gives_its_rate_back(books):
    hourly = RateRef("user", "u", "requests", 3_600_000, 1)
    call = await books.hold(USER, rates=[hourly])
    assert (await books.admit(request(USER, rates=[hourly]))).outcome == "rate"

    await books.release(call)

    assert await books.standing(USER) == (0, 0)
    await books.hold(USER, rates=[hourly])


async def test_a_lapsed_hold_is_charged_what_its_last_renewal_saw(books):
    dead, alive = await books.hold(USER, TEAM, cap=300), await books.hold(USER, TEAM, lease=LAPSES_AT_ONCE)
    await books.ledger.renew(books.tenant, [(dead.call, LAPSES_AT_ONCE, 40), (alive.call, 60_000, 0)])

    assert [await books.ledger.sweep(books.tenant) for _ in range(2)] == [1, 0]

    assert await books.standing(USER) == (140, 200)
    assert await books.standing(TEAM) == (cost_of(100, 40), cost_of(100, 100))
    session = await books.reader.session("s")
    assert (session.calls, session.estimated, session.open) == (1, 1, 1)


async def test_a_late_settlement_replaces_the_estimate(books):
    call = await books.hold(USER, lease=LAPSES_AT_ONCE)
    await books.ledger.sweep(books.tenant)

    await books.settle(call, 80, 7)

    assert await books.standing(USER) == (87, 0)
    session, day = await books.reader.session("s"), await books.day_total()
    assert (session.calls, session.estimated, session.input, session.output) == (1, 0, 80, 7)
    assert (day.calls, day.input, day.output, day.cost) == (1, 80, 7, cost_of(80, 7))


async def test_one_sweep_charges_any_number_of_lapsed_holds(books):
    await asyncio.gather(*(books.hold(lease=LAPSES_AT_ONCE, session=f"s{index}") for index in range(450)))
    assert await books.ledger.sweep(books.tenant) == 450
    assert (await books.day_total()).input == 45_000


async def test_a_hold_grows_as_far_as_its_budgets_allow(books):
    call, other = await books.hold(TEAM, USER), await books.hold(USER, session="other")

    async def extend(tokens):
        return await books.ledger.extend(books.tenant, call.call, tokens)

    assert await extend(500) == (500, 0, False)
    assert await extend(500) == (100, 2, True)
    await books.release(other)
    assert await extend(500) == (200, 2, True)
    assert await extend(500) == (0, 2, False)
    assert (await books.standing(USER), await books.standing(TEAM)) == ((0, 1000), (0, cost_of(100, 900)))

    await books.settle(call, 100, 850)
    assert (await books.standing(USER), await books.standing(TEAM)) == ((950, 0), (cost_of(100, 850), 0))


async def test_tenants_share_nothing_whatever_their_names(books):
    names = [books.tenant + ending for ending in ("", "}", ":", "}:session:s", "%7D", "{a}", "租户")]
    tenants = [Books(books.ledger, name) for name in names]

    for each in tenants:
        await each.settle(await each.hold(USER, cap=900, editable=False), 100, 900)
    await books.ledger.register_tenants()

    assert [await each.standing(USER) for each in tenants] == [(1000, 0)] * len(names)
    assert set(names) < set(await books.ledger.tenants())


async def test_hundreds_of_tenants_are_served_at_once(books):
    tenants = [Books(books.ledger) for _ in range(400)]
    calls = await asyncio.gather(*(each.hold(USER) for each in tenants))
    await asyncio.gather(*(each.settle(call, 1, 1) for each, call in zip(tenants, calls, strict=True)))
    assert not books.ledger.fault
