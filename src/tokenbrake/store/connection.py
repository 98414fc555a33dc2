"""Connects to Redis or Valkey: standalone, behind Sentinel, or a Cluster."""

from typing import Any, TypeAlias
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

Client: TypeAlias = Redis | RedisCluster

_DEFAULT_PORTS = {"": 6379, "cluster": 6379, "sentinel": 26379}
_SCHEMES = "redis://, rediss://, unix://, redis+sentinel:// or redis+cluster://"


class StoreUnavailableError(Exception):
    """Redis did not answer, or cannot take writes. The message names the cause."""


def connect(url: str, password: str | None = None) -> Client:
    """Nothing is dialled until the first command. Raises ValueError for a URL that cannot be read."""
    parts = urlsplit(url)
    scheme, _, topology = parts.scheme.partition("+")
    if scheme not in ("redis", "rediss", "unix") or topology not in _DEFAULT_PORTS:
        raise ValueError(f"a Redis URL starts with {_SCHEMES}")
    # Callers set deadlines, and only they know whether a command is safe to send twice.
    options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "socket_timeout": None, "protocol": 2}
    options |= {"password": password} if password else {}
    if not topology:
        return Redis.from_url(url, **options)

    credentials, at, hosts = parts.netloc.rpartition("@")
    nodes = [_address(host, _DEFAULT_PORTS[topology]) for host in hosts.split(",")]
    options |= parse_url(f"{scheme}://{credentials}{at}host?{parts.query}")
    del options["host"]
    options["ssl"] = options.pop("connection_class", None) is not None
    if topology == "cluster":
        return RedisCluster(
            startup_nodes=[ClusterNode(*node) for node in nodes], require_full_coverage=False, **options
        )
    return _behind_sentinel(nodes, unquote(parts.path).strip("/"), options)


def _address(host: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{host}")
    if not parts.hostname:
        raise ValueError("the Redis URL names no host")
    return parts.hostname, parts.port or default_port


def _behind_sentinel(nodes: list[tuple[str, int]], master: str, options: dict[str, Any]) -> Redis:
    if not master:
        raise ValueError("a Sentinel URL ends with the master's name, as in redis+sentinel://host:26379/mymaster")
    of_sentinels = {name: value for name, value in options.items() if name.startswith("ssl")}
    # Short, so that a dead sentinel leaves time to ask the next.
    of_sentinels |= {"password": options.pop("sentinel_password", None), "socket_timeout": 0.5, "protocol": 2}
    of_sentinels["socket_connect_timeout"] = 0.5
    if not options["ssl"]:
        del options["ssl"]
    master_client: Redis = Sentinel(nodes, sentinel_kwargs=of_sentinels).master_for(master, **options)
    return master_client
