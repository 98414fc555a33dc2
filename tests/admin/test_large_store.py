"""What only happens once there is much in the store: a search that runs out of time, and a trimmed timeline."""

import asyncio

import pytest
from aiohttp.test_utils import TestClient, TestServer

from tests.store.books import Books, request
from tests.support.telemetry import DEFAULT_POLICY
from tokenbrake.admin import create_app, listing
from tokenbrake.admin.tokens import Token
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger


@pytest.fixture
async def books(gateway):
    ledger = Ledger(connect(gateway.stack.redis_url))
    yield Books(ledger)
    await ledger.close()


@pytest.fixture
async def get(books):
    app = create_app(books.ledger, lambda: DEFAULT_POLICY, [Token("a", "b")], None)
    async with TestClient(TestServer(app), headers={"authorization": "Bearer b"}) as client:

        async def get(path, **query):
            return await (await client.get(f"/api{path}", params=query)).json()

        yield get


async def test_a_search_that_runs_out_of_time_goes_on_from_its_cursor(books, get, monkeypatch):
    monkeypatch.setattr(listing, "_SEARCH_SECONDS", 0)
    # Settled in batches, so that many share a millisecond.
    names = [f"{'hay' if number % 40 else 'needle'}-{number}" for number in range(600)]
    await asyncio.gather(*(books.settle(request(session=name), 1, 1) for name in names))
    pages = [await get("/sessions", tenant=books.tenant, search="needle")]
    while cursor := pages[-1]["next"]:
        pages.append(await get("/sessions", tenant=books.tenant, search="needle", cursor=cursor))
    assert sorted(each["name"] for page in pages for each in page["sessions"]) == sorted(names[::40])
    assert any(page["next"] and not page["sessions"] for page in pages)


async def test_steps_keep_their_numbers_when_the_first_leave_the_timeline(books, get):
    await asyncio.gather(*(books.settle(request(), 1, 1) for _ in range(2005)))
    timeline = await get(f"/sessions/{books.tenant}:s/timeline")
    assert [call["step"] for call in timeline["calls"]] == list(range(6, 2006))
