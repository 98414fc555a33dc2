from structlog.testing import capture_logs

from tests.support.redis import Standalone
from tokenbrake.store.memory import read_memory


async def test_a_redis_that_would_evict_is_named_once(tmp_path, open_ledger):
    with Standalone(tmp_path) as store, capture_logs() as lines:
        client = open_ledger(store.url).client
        await client.config_set("maxmemory", 1 << 30)
        used, limit = await read_memory(client)
        assert 0 < used < limit == 1 << 30
        assert lines == []

        await client.config_set("maxmemory-policy", "volatile-lru")
        await read_memory(client)
        await read_memory(client)

    assert [line["maxmemory_policy"] for line in lines] == ["volatile-lru"]
