"""Who is asking, recent alerts, and the audit log."""

import heapq
from typing import Annotated, Any

from aiohttp import web
from msgspec import Meta, msgpack
from msgspec.structs import asdict

from tokenbrake.admin.context import CONTEXT, LEDGER_LIFE, SESSION_LIFE, TOKEN, Arguments, Limit, Name, query_of, reply
from tokenbrake.config.alerts import SEVERITIES, Severity
from tokenbrake.model import to_usd
from tokenbrake.store.operating import read_audit
from tokenbrake.store.outbox import Outbox
from tokenbrake.telemetry.alerts import Alert

_ALERTS_KEPT = 500
_alert = msgpack.Decoder(Alert).decode


class AlertFilter(Arguments):
    tenant: Name | None = None
    session: str | None = None
    severity: Severity = "info"
    """And anything graver."""
    limit: Annotated[int, Meta(ge=1, le=_ALERTS_KEPT)] = 50


class AuditFilter(Arguments):
    tenant: Name | None = None
    limit: Limit = 50


async def status(request: web.Request) -> web.Response:
    context, token = request.app[CONTEXT], request[TOKEN]
    policy, tenants = context.policy(), await context.ledger.tenants(SESSION_LIFE)
    return reply(
        {
            "token": {"name": token.name, "may_write": token.may_write},
            "mode": policy.mode,
            "preset": policy.preset,
            "timezone": policy.timezone,
            "tenants": sorted(filter(None, tenants)),
            "now": context.now(),
        }
    )


async def alerts(request: web.Request) -> web.Response:
    query, outbox = query_of(request, AlertFilter), Outbox(request.app[CONTEXT].ledger.client)
    severities = SEVERITIES[SEVERITIES.index(query.severity) :]
    if query.session is None:
        count = query.limit if query.tenant is None else _ALERTS_KEPT
        packed = [each for severity in severities for each in await outbox.recent(severity, count)]
    else:
        packed = await outbox.history(query.session)
    found = (each for each in map(_alert, packed) if each.severity in severities)
    found = (each for each in found if query.tenant in (None, each.tenant))
    return reply({"alerts": [_describe(each) for each in heapq.nlargest(query.limit, found, key=lambda each: each.at)]})


async def audit(request: web.Request) -> web.Response:
    context, query = request.app[CONTEXT], query_of(request, AuditFilter)
    readers = await context.readers(query.tenant, LEDGER_LIFE)
    found = [each for reader in readers for each in await read_audit(context.ledger.client, reader.tenant, query.limit)]
    return reply({"entries": heapq.nlargest(query.limit, found, key=lambda each: each.at)})


def _describe(alert: Alert) -> dict[str, Any]:
    fields = asdict(alert)
    fields["usd"] = to_usd(fields.pop("cost"))
    return fields
