"""Background jobs: the call that starts one is parked with its hold, until a fetch shows its usage."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from tokenbrake.config.limits import Budget
from tokenbrake.engine.closing import Closing
from tokenbrake.engine.commands import UNCHANGED, Proceed
from tokenbrake.engine.proposal import Arrival
from tokenbrake.engine.services import Services
from tokenbrake.engine.ticket import Ticket
from tokenbrake.formats.base import Meter
from tokenbrake.formats.openai_responses import ResponsesMeter
from tokenbrake.model import Usage
from tokenbrake.policy.identity import tenant_of
from tokenbrake.policy.links import job_name
from tokenbrake.report import CallReport
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import Receipt

_RETRY_SECONDS = 1
_RETRIES = 3600
_claims: set[asyncio.Task[None]] = set()


class _Job(Struct):
    ticket: Ticket
    session: str
    format: str
    budgets: list[dict[str, Any]]


def park(closing: Closing, meter: Meter) -> asyncio.Future[Receipt | None]:
    ticket, report = closing.ticket, closing.report
    ticket.record.ending = "background"
    parked = msgspec.structs.replace(ticket, outage_hold=None)
    budgets = [budget.model_dump() for budget in closing.budgets]
    job = msgspec.msgpack.encode(_Job(parked, report.session, report.format, budgets))
    # The next turn may be chained to this one before anybody has fetched it.
    closing.remember_reply(meter)
    return closing.settle(job_name(meter.response_id), job)


class Fetch:
    """A read or a cancel of a stored response. It passes untouched."""

    def __init__(self, services: Services, arrival: Arrival) -> None:
        self._services, self._arrival = services, arrival
        self._meter: Meter | None = None

    async def on_request_body(self, body: bytes) -> Proceed:
        return UNCHANGED

    async def on_response_headers(self, headers: dict[str, str], last: bool) -> Proceed:
        if headers[":status"] == "200":
            self._meter = ResponsesMeter(headers)
        return UNCHANGED

    async def on_response_body(self, chunk: bytes, last: bool) -> Proceed:
        if meter := self._meter:
            meter.feed(chunk, last)
            meter.take_output()
            if (last or meter.finished) and not meter.pending:
                self._meter = None
                claim = asyncio.create_task(self._claim(meter))
                _claims.add(claim)
                claim.add_done_callback(_claims.discard)
                await asyncio.wait((claim,), timeout=_RETRY_SECONDS)
        return UNCHANGED

    def close(self) -> None:
        pass

    async def _claim(self, meter: Meter) -> None:
        """Outlives the fetch while Redis is away, since the client may never ask again."""
        arrival, name = self._arrival, job_name(meter.response_id or self._arrival.route.response_id)
        tenant = tenant_of(arrival.rules.policy.identity, arrival.headers, arrival.peer)
        for _ in range(_RETRIES):
            with suppress(StoreUnavailableError):
                if packed := await self._services.ledger.find_job(tenant, name):
                    await self._settle(msgspec.msgpack.decode(packed, type=_Job), name, meter)
                return
            await asyncio.sleep(_RETRY_SECONDS)

    async def _settle(self, job: _Job, name: str, meter: Meter) -> None:
        ticket, rules = job.ticket, self._arrival.rules
        report = CallReport(job.session, ticket.tenant, job.format, ticket.record, rules.policy)
        closing = Closing(self._services, ticket, report, tuple(Budget(**each) for each in job.budgets))
        # A job that was cancelled reports nothing, though the provider has read its input.
        unreported = Usage() if meter.failed else Usage(ticket.input, min(ticket.hidden_output, ticket.held_output))
        closing.bill(rules.prices, meter.usage or unreported, not (meter.usage or meter.failed), meter.model)
        closing.remember_reply(meter)
        await closing.settle(name)
