"""Routes of the admin port, and the checks that every request passes."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from tokenbrake.admin import actions, budgets, feeds, listing, sessions, spend, tune
from tokenbrake.admin.context import CONTEXT, TOKEN, ApiError, Context, reply
from tokenbrake.admin.tokens import Token, find_token
from tokenbrake.config.policy import Policy
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.ledger import Ledger
from tokenbrake.telemetry import metrics

_CONSOLE = Path(__file__).with_name("console")
_LONGEST_BODY = 16 * 1024
_HEADERS = {
    # With Trusted Types and no policy, the browser itself refuses to turn a string into markup.
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
        "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
}
_API = (
    web.get("/status", feeds.status),
    web.get("/sessions", listing.list_sessions),
    web.get("/sessions/{id:[^/]+}", sessions.show),
    web.get("/sessions/{id:[^/]+}/timeline", sessions.timeline),
    web.post("/sessions/{id:[^/]+}/stop", actions.stop),
    web.post("/sessions/{id:[^/]+}/resume", actions.resume),
    web.post("/sessions/{id:[^/]+}/grant", actions.grant_to_session),
    web.get("/burning", listing.burning),
    web.get("/budgets", budgets.list_budgets),
    web.post("/budgets/grant", actions.grant_to_budget),
    web.get("/spend", spend.by_scope),
    web.get("/spend/series", spend.series),
    web.get("/alerts", feeds.alerts),
    web.get("/audit", feeds.audit),
    web.get("/tune", tune.suggest),
)


def create_app(
    ledger: Ledger, policy: Callable[[], Policy], tokens: Sequence[Token], is_ready: Callable[[], Awaitable[bool]]
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(_: web.Request) -> web.Response:
        return web.Response(text="ready\n") if await is_ready() else web.Response(status=503, text="not ready\n")

    async def scrape(_: web.Request) -> web.Response:
        text = await asyncio.to_thread(metrics.render)
        return web.Response(body=text, headers={"content-type": "text/plain; version=0.0.4"})

    async def console(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_CONSOLE / "index.html")

    api = web.Application(middlewares=[_guard])
    api[CONTEXT] = Context(ledger, policy, tokens)
    api.add_routes(_API)

    app = web.Application(client_max_size=_LONGEST_BODY)
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness), web.get("/metrics", scrape)])
    app.add_routes([web.get("/", console), web.static("/console", _CONSOLE)])
    app.add_subapp("/api", api)
    app.on_response_prepare.append(_add_headers)
    return app


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        request[TOKEN] = _authorize(request)
        return await handler(request)
    except ApiError as error:
        return _failure(error.status, error.code, str(error))
    except StoreUnavailableError as error:
        return _failure(503, "store_unavailable", f"The store is unavailable: {error}")
    except web.HTTPClientError as error:
        return _failure(error.status, error.reason.lower().replace(" ", "_"), f"{error.reason}.")


def _authorize(request: web.Request) -> Token:
    tokens = request.app[CONTEXT].tokens
    if not tokens:
        raise ApiError(403, "api_off", "The admin API is off. Start the sidecar with TOKENBRAKE_ADMIN_TOKEN set.")
    token = find_token(tokens, request.headers.get("authorization", ""))
    if not token:
        raise ApiError(401, "unauthorized", "The admin token is missing or wrong.")
    if request.method not in ("GET", "HEAD") and not token.may_write:
        raise ApiError(403, "read_only", f"The token {token.name} is read-only.")
    return token


def _failure(status: int, code: str, message: str) -> web.Response:
    response = reply({"error": {"code": code, "message": message}}, status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
    response.headers["cache-control"] = "no-store" if request.path.startswith("/api/") else "no-cache"
