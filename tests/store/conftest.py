from contextlib import AsyncExitStack

import pytest

from tests.store.books import Books
from tests.support.redis import Cluster, Sentinel, Standalone, Valkey
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger

TOPOLOGIES = [Standalone, *(pytest.param(each, marks=pytest.mark.full) for each in (Cluster, Sentinel, Valkey))]


@pytest.fixture(scope="session", params=TOPOLOGIES, ids=lambda kind: kind.__name__)
def store(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("store")) as topology:
        yield topology


@pytest.fixture
async def open_ledger():
    """Each ledger is a worker of its own."""
    async with AsyncExitStack() as stack:

        def opened(url, password=None):
            ledger = Ledger(connect(url, password))
            stack.push_async_callback(ledger.close)
            return ledger

        yield opened


@pytest.fixture
async def books(store, open_ledger):
    """A fresh tenant on a shared store."""
    return Books(open_ledger(store.url))
