"""What every handler needs: the books, the policy, its request's arguments, and a way to say no."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from tokenbrake.admin.tokens import Token
from tokenbrake.config.policy import Policy
from tokenbrake.policy.identity import MAX_ID_LENGTH
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.reading import Reader

DAY = 86400
SESSION_LIFE = 8 * DAY
LEDGER_LIFE = 400 * DAY

Name = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Limit = Annotated[int, Meta(ge=1, le=1000)]


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class BadRequestError(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(400, "bad_request", message)


class Arguments(Struct, kw_only=True, forbid_unknown_fields=True):
    """A mistyped filter must not pass for no filter."""


@dataclass(frozen=True)
class Context:
    ledger: Ledger
    policy: Callable[[], Policy]
    tokens: Sequence[Token]

    def now(self) -> float:
        return self.ledger.clock.now()

    def reader(self, tenant: str) -> Reader:
        return Reader(self.ledger.client, tenant)

    async def readers(self, tenant: str | None, active_within: float) -> list[Reader]:
        """For one tenant, or with None for all that had a call within so many seconds."""
        tenants = await self.ledger.tenants(active_within) if tenant is None else [tenant]
        return [self.reader(each) for each in tenants]


CONTEXT = web.AppKey("context", Context)
TOKEN = web.RequestKey("token", Token)
Parsed = TypeVar("Parsed", bound=Arguments)


def query_of(request: web.Request, kind: type[Parsed]) -> Parsed:
    try:
        return msgspec.convert(dict(request.query), kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _unreadable("query", error) from None


async def body_of(request: web.Request, kind: type[Parsed]) -> Parsed:
    try:
        return msgspec.json.decode(await request.read() or b"{}", type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _unreadable("body", error) from None


def reply(content: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), status=status, content_type="application/json")


def _unreadable(part: str, error: Exception) -> BadRequestError:
    return BadRequestError(f"Cannot read the {part}: {str(error).replace('`$.', '`')}.")
