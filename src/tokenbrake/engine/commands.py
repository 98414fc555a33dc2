"""What the engine tells the proxy to do."""

from typing import Protocol, TypeAlias

from msgspec import Struct

Headers: TypeAlias = tuple[tuple[str, str], ...]


class Proceed(Struct, frozen=True):
    """Let this part of the exchange go on, with these changes."""

    set_headers: Headers = ()
    remove_headers: tuple[str, ...] = ()
    body: bytes | None = None
    reroute: bool = False
    unwatched: bool = False
    """The rest of the exchange is to bypass us."""


class Respond(Struct, frozen=True):
    """Answer in the provider's place. Once a reply has begun, this drops both connections instead."""

    status: int
    headers: Headers
    body: bytes


class Cut(Struct, frozen=True):
    """Send these bytes in place of the chunk, then drop both connections."""

    body: bytes


UNCHANGED = Proceed()


class Exchange(Protocol):
    """The rest of an HTTP exchange, after its request headers."""

    async def on_request_body(self, body: bytes) -> Proceed | Respond: ...

    async def on_response_headers(self, headers: dict[str, str], last: bool) -> Proceed: ...

    async def on_response_body(self, chunk: bytes, last: bool) -> Proceed | Cut: ...

    def close(self) -> None:
        """Called once, however the exchange ends."""
