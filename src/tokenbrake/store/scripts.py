"""Assembles the Lua scripts and runs them."""

import asyncio
import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError, OutOfMemoryError, RedisClusterException, RedisError, ResponseError

from tokenbrake.store.connection import Client, StoreUnavailableError
from tokenbrake.store.names import tenant_prefix

TIMEOUT = 2.0
# The library names a sentinel by all of its settings.
_CLIENT_REPR = re.compile(r"<redis\..*?host=([^,]+),port=(\d+).*?\)>\)>\)>")
_LUA = files(__package__) / "lua"


class ScriptError(StoreUnavailableError):
    """The script itself failed, so sending it again would fail again."""


class Script:
    def __init__(self, name: str, uses: Sequence[str] = (), flags: str = "") -> None:
        """With no flags, Redis refuses the script as a whole when it is out of memory or read-only."""
        parts = [f"lib/{library}" for library in ("keys", "records", *uses)] + [name]
        shebang = f"#!lua flags={flags}" if flags else "#!lua"
        self.source = "\n".join([shebang, *((_LUA / f"{part}.lua").read_text() for part in parts)])
        self.sha = hashlib.sha1(self.source.encode(), usedforsecurity=False).hexdigest()

    async def run(self, client: Client, tenant: str, *args: bytes | str | int) -> Any:
        try:
            return await command(client, "EVALSHA", self.sha, 2, *_fence(tenant), *args)
        except NoScriptError:
            return await command(client, "EVAL", self.source, 2, *_fence(tenant), *args)


@lru_cache(maxsize=1024)
def _fence(tenant: str) -> tuple[str, str]:
    """Two keys that never exist. They route a script, and a Cluster will not run it while their slot is migrating."""
    prefix = tenant_prefix(tenant)
    return f"{prefix}fence-a", f"{prefix}fence-b"


async def command(client: Client, *args: bytes | str | float) -> Any:
    try:
        async with asyncio.timeout(TIMEOUT):
            return await client.execute_command(*args)
    except NoScriptError:
        raise
    except TimeoutError:
        raise StoreUnavailableError(f"Redis did not answer within {TIMEOUT:g} s") from None
    except OutOfMemoryError as error:
        raise StoreUnavailableError("Redis is out of memory (maxmemory)") from error
    except (RedisError, RedisClusterException, OSError) as error:
        broken = isinstance(error, ResponseError) and ("user_script:" in str(error) or "WRONGTYPE" in str(error))
        cause = _CLIENT_REPR.sub(r"\1:\2", str(error))
        raise (ScriptError if broken else StoreUnavailableError)(f"{type(error).__name__}: {cause}") from error
