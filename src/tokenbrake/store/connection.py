"""Connects to Redis or Valkey: standalone, behind Sentinel, or a Cluster."""

import asyncio
import time
from functools import cached_property
from typing import Any, TypeAlias
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

Client: TypeAlias = Redis | RedisCluster

_DEFAULT_PORTS = {"": 6379, "cluster": 6379, "sentinel": 26379}
_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster")
_OPTIONS = {"": ["db"], "cluster": [], "sentinel": ["db", "sentinel_username", "sentinel_password"]}
_TLS_OPTIONS = ["ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_check_hostname", "ssl_cert_reqs"]
_MAX_CONNECTIONS = 32
_WARM_SECONDS = 0.5
_CLUSTER_OPTIONS: dict[str, Any] = {
    # The library looks for a silent node's successor only after a timeout of its own, so these precede the caller's.
    "socket_timeout": 1.9,
    "socket_connect_timeout": 1,
    # With a queue for connections, the tenants of a silent node would hold up all the others.
    "max_connections": 100_000,
    "require_full_coverage": False,
}
# Short, so that a dead sentinel leaves time to ask the next.
_SENTINEL_TIMEOUTS = {"socket_timeout": 0.5, "socket_connect_timeout": 0.5}


class StoreUnavailableError(Exception):
    """Redis did not answer, or cannot take writes. The message names the cause."""


class _QueuingRedis(Redis):
    """A burst across tenants waits for connections. The library would open one for each, and fail from the 101st."""

    @cached_property
    def _turns(self) -> asyncio.Semaphore:
        return asyncio.Semaphore(_MAX_CONNECTIONS)

    @cached_property
    def _warm(self) -> list[tuple[AbstractConnection, float]]:
        """Connections that a script has just used, and when each is due back in the pool."""
        return []

    async def execute_command(self, *args: Any, **options: Any) -> Any:
        async with self._turns:
            if args[0] == "EVALSHA":
                return await self._run_script(args)
            return await super().execute_command(*args, **options)  # type: ignore[no-untyped-call]

    async def _run_script(self, args: tuple[Any, ...]) -> Any:
        """The pool's checks and bookkeeping cost more than the command itself, so they are done twice a second."""
        pool, warm, now = self.connection_pool, self._warm, time.monotonic()
        while warm and warm[-1][1] < now:
            await pool.release(warm.pop()[0])
        if warm:
            connection, due = warm.pop()
        else:
            connection, due = await pool.get_connection(), now + _WARM_SECONDS  # type: ignore[no-untyped-call]
        try:
            await connection.send_command(*args)
            reply = await connection.read_response()
        except BaseException:
            # The connection has closed itself if a reply may still be on its way.
            await pool.release(connection)
            raise
        warm.append((connection, due))
        return reply


def connect(url: str, password: str | None = None) -> Client:
    """Nothing is dialled until the first command. Raises ValueError for a URL that cannot be read."""
    parts = urlsplit(url.strip())
    scheme, _, topology = parts.scheme.partition("+")
    _check(parts, scheme, topology)
    # Callers set deadlines, and only they know whether a command is safe to send twice.
    options: dict[str, Any] = {"retry": Retry(NoBackoff(), 0), "socket_timeout": None, "protocol": 2}
    # A secret that was saved from a file ends with a line break.
    options["password"] = (password or "").rstrip("\r\n") or None
    if not topology:
        return _QueuingRedis.from_url(url.strip(), **options)

    credentials, at, hosts = parts.netloc.rpartition("@")
    nodes = [_address(host, _DEFAULT_PORTS[topology]) for host in hosts.split(",")]
    options |= parse_url(f"{scheme}://{credentials}{at}host?{parts.query}")
    del options["host"]
    options["ssl"] = options.pop("connection_class", None) is not None
    if topology == "cluster":
        return RedisCluster(startup_nodes=[ClusterNode(*node) for node in nodes], **options | _CLUSTER_OPTIONS)
    return _behind_sentinel(nodes, unquote(parts.path).strip("/"), options)


def _check(parts: SplitResult, scheme: str, topology: str) -> None:
    """No message quotes the URL, which may hold a password."""
    if parts.scheme not in _SCHEMES:
        raise ValueError(f"a Redis URL starts with {', '.join(f'{each}://' for each in _SCHEMES)}")
    if parts.netloc and "@" in parts.path + parts.query + parts.fragment:
        raise ValueError("percent-encode each /, ?, # and @ in a Redis password, or set TOKENBRAKE_REDIS_PASSWORD")
    if not topology and "," in parts.netloc.rpartition("@")[2]:
        raise ValueError("a Redis URL with several hosts starts with redis+sentinel:// or redis+cluster://")
    known = _OPTIONS[topology] + (_TLS_OPTIONS if scheme == "rediss" else [])
    for name in parse_qs(parts.query):
        if name not in known:
            hint = "TLS needs rediss://" if name in _TLS_OPTIONS else f"it takes {', '.join(known) or 'none'}"
            raise ValueError(f"a {parts.scheme}:// URL has no option {name}; {hint}")


def _address(host: str, default_port: int) -> tuple[str, int]:
    parts = urlsplit(f"//{host.strip()}")
    if not parts.hostname:
        raise ValueError("the Redis URL names no host")
    return parts.hostname, parts.port or default_port


def _behind_sentinel(nodes: list[tuple[str, int]], master: str, options: dict[str, Any]) -> Redis:
    if not master:
        raise ValueError("a Sentinel URL ends with the master's name, as in redis+sentinel://host:26379/mymaster")
    of_sentinels = {name: value for name, value in options.items() if name.startswith("ssl")}
    of_sentinels |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    of_sentinels |= {**_SENTINEL_TIMEOUTS, "protocol": 2}
    master_client: Redis = Sentinel(nodes, sentinel_kwargs=of_sentinels).master_for(master, _QueuingRedis, **options)
    return master_client
