"""How full Redis is."""

import asyncio
from functools import cache

import structlog
from redis.asyncio import RedisCluster
from redis.exceptions import RedisClusterException, RedisError

from tokenbrake.store.connection import Client, StoreUnavailableError
from tokenbrake.store.scripts import TIMEOUT

log = structlog.get_logger()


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
    for node in nodes:
        if node.get("maxmemory") and node.get("maxmemory_policy", "noeviction") != "noeviction":
            _warn_of_eviction(node["maxmemory_policy"])
    # As Redis itself counts against maxmemory: without the buffers of replicas and of the append-only file.
    levels = [
        (node["used_memory"] - node.get("mem_not_counted_for_evict", 0), node.get("maxmemory", 0)) for node in nodes
    ]
    return max(levels, key=lambda level: (level[0] / level[1] if level[1] else 0, level[0]))


@cache
def _warn_of_eviction(policy: str) -> None:
    log.warning("a full Redis would evict budgets; set maxmemory-policy to noeviction", maxmemory_policy=policy)
