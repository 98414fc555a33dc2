"""How full Redis is."""

import asyncio

from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from tokenbrake.store.connection import Client, StoreUnavailableError
from tokenbrake.store.scripts import TIMEOUT


async def read_memory(client: Client) -> tuple[int, int]:
    """Bytes used and maxmemory (0 without one) on the fullest primary."""
    try:
        async with asyncio.timeout(TIMEOUT):
            if isinstance(client, RedisCluster):
                await client.initialize()
                nodes = [await client.info("memory", target_nodes=node) for node in client.get_primaries()]
            else:
                nodes = [await client.info("memory")]
    except (RedisError, RedisClusterException, OSError) as error:
        raise StoreUnavailableError(f"cannot read Redis's memory: {error}") from error
    # As Redis itself counts against maxmemory: without the buffers of replicas and of the append-only file.
    levels = [
        (node["used_memory"] - node.get("mem_not_counted_for_evict", 0), node.get("maxmemory", 0)) for node in nodes
    ]
    return max(levels, key=lambda level: (level[0] / level[1] if level[1] else 0, level[0]))
