"""Routes of the admin port, and the checks that every request passes."""

from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from msgspec import msgpack

from tokenbrake.admin.tokens import Token, find_token
from tokenbrake.config.policy import Policy
from tokenbrake.model import to_usd
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.names import split_public_id, tenant_prefix
from tokenbrake.store.scripts import command
from tokenbrake.telemetry import metrics


def create_app(
    ledger: Ledger, policy: Callable[[], Policy], tokens: Sequence[Token], is_ready: Callable[[], Awaitable[bool]]
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if await is_ready() else web.Response(status=503, text="not ready\n")

    async def scrape(_: web.Request) -> web.Response:
        return web.Response(body=metrics.render(), headers={"content-type": "text/plain; version=0.0.4"})

    async def session(request: web.Request) -> web.Response:
        if not find_token(tokens, request.headers.get("authorization", "")):
            raise web.HTTPUnauthorized
        tenant, name = split_public_id(request.rel_url.raw_parts[3])
        packed = await command(ledger.client, "GET", f"{tenant_prefix(tenant)}session:{name}")
        if not packed:
            raise web.HTTPNotFound
        record = msgpack.decode(packed)
        usage = {kind: record.get(kind, 0) for kind in ("input", "output", "cache_read", "cache_write")}
        counts = {field: record.get(field, 0) for field in ("calls", "held_tokens")}
        return web.json_response({**counts, "usd": to_usd(record.get("cost", 0)), "usage": usage})

    app = web.Application()
    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", readiness)
    app.router.add_get("/metrics", scrape)
    app.router.add_get("/api/sessions/{id}", session)
    return app
