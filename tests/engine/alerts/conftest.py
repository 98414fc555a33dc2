import pytest
from redis import Redis

from tests.support.stack import RedisServer
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger


@pytest.fixture(scope="module")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis(redis_server):
    with Redis.from_url(redis_server.url) as client:
        client.flushall()
        yield client


@pytest.fixture
async def ledger(redis, redis_server):
    ledger = Ledger(connect(redis_server.url, None))
    yield ledger
    await ledger.close()
