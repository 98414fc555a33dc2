"""The phases of a metered call, from its request body to its settlement."""

import time
from collections.abc import Callable

from tokenbrake.engine import refusals
from tokenbrake.engine.admission import Admitted, admit
from tokenbrake.engine.aside import LARGE_BYTES, aside, aside_if_huge
from tokenbrake.engine.closing import Closing
from tokenbrake.engine.commands import UNCHANGED, Cut, Proceed, Respond
from tokenbrake.engine.flight import Flight
from tokenbrake.engine.opening import decision_headers, note_ruling, open_books, standing_headers
from tokenbrake.engine.proposal import Arrival, Proposal, propose
from tokenbrake.engine.rewriting import rewrite
from tokenbrake.engine.ruling import Ruling, decision_of, rule
from tokenbrake.engine.services import Services
from tokenbrake.model import Action, Refusal, RefusedError, harder
from tokenbrake.telemetry import logs

_MAX_OPEN_BYTES = 256 << 20
_ENTRIES_FOLDED_INLINE = 32
_LASTING_REASONS = ("stopped", "budget_spent")


class Call:
    def __init__(self, services: Services, arrival: Arrival, abort: Callable[[Respond], None]) -> None:
        self._services, self._arrival, self._abort = services, arrival, abort
        self._flight: Flight | None = None
        services.open_calls += 1

    async def on_request_body(self, body: bytes) -> Proceed | Respond:
        services = self._services
        services.open_bytes += len(body)
        try:
            if services.open_bytes > _MAX_OPEN_BYTES:
                raise RefusedError(refusals.OVERLOADED)
            return await self._decide(body)
        except RefusedError as error:
            logs.note_rejected(error.refusal.reason)
            shadow = self._arrival.rules.shadow
            return UNCHANGED if shadow else refusals.respond(self._arrival.route.format, error.refusal)
        finally:
            services.open_bytes -= len(body)

    async def on_response_headers(self, headers: dict[str, str], last: bool) -> Proceed:
        return await self._flight.on_headers(headers, last) if self._flight else UNCHANGED

    async def on_response_body(self, chunk: bytes, last: bool) -> Proceed | Cut:
        return await self._flight.on_body(chunk, last) if self._flight else UNCHANGED

    def close(self) -> None:
        self._services.open_calls -= 1
        if self._flight:
            self._flight.close()

    async def _decide(self, body: bytes) -> Proceed | Respond:
        services, started = self._services, time.monotonic()
        await services.waves.join(services.open_calls)
        proposal = await propose(services, self._arrival, body)
        admitted = await admit(services, proposal)
        closing = open_books(services, proposal, admitted)
        try:
            history = proposal.history
            is_short = admitted.answer.memo or len(history) <= _ENTRIES_FOLDED_INLINE
            if is_short and proposal.request.size <= LARGE_BYTES:
                ruling = rule(proposal, admitted)
            else:
                ruling = await aside(history.new_bytes, rule, proposal, admitted)
            note_ruling(closing, ruling)
            command = None if ruling.refusal else await self._forward(proposal, admitted, ruling, closing)
        except BaseException:
            services.ledger.release(proposal.caller.tenant, proposal.admission.call)
            services.outage.release(proposal.admission.call)
            raise
        closing.report.added_seconds = time.monotonic() - started
        self._remember_for_outage(proposal, admitted, ruling.refusal)
        return command or await self._refuse(admitted, ruling, closing)

    async def _forward(self, proposal: Proposal, admitted: Admitted, ruling: Ruling, closing: Closing) -> Proceed:
        verdict, record = admitted.answer.verdict, closing.ticket.record
        size = proposal.request.size
        command, loop = await aside_if_huge(size, rewrite, proposal, verdict, ruling.loop, closing.ticket)
        decision = harder(loop, decision_of(proposal, verdict))
        record.action, record.reason = decision.action, decision.reason
        closing.report.message = decision.message or closing.report.message
        closing.report.input_estimate = closing.ticket.input
        standing = standing_headers(closing, admitted.answer)
        decided = decision_headers(proposal, record)
        self._flight = Flight(closing, self._arrival, proposal.request.meter, standing, decided, self._abort)
        return command

    async def _refuse(self, admitted: Admitted, ruling: Ruling, closing: Closing) -> Respond:
        assert ruling.refusal
        refusal = refusals.with_status(ruling.refusal, closing.report.policy.refusal_status)
        record = closing.ticket.record
        record.ending, record.action, record.reason = "refused", Action.REFUSE, refusal.reason
        record.status, closing.report.message = refusal.status, refusal.message
        if ruling.memo:
            closing.expect_retry(every_link=True)
        closing.announce()
        # While the store is away, the queue is for money, and not for a storm of refusals.
        if not admitted.refusal:
            await closing.catch_up(closing.settle())
        return refusals.respond(self._arrival.route.format, refusal, standing_headers(closing, admitted.answer))

    def _remember_for_outage(self, proposal: Proposal, admitted: Admitted, refusal: Refusal | None) -> None:
        if admitted.outage_hold is not None:
            return
        if refusal and refusal.reason in _LASTING_REASONS:
            self._services.outage.refused[proposal.outage_key] = refusal
        else:
            self._services.outage.refused.pop(proposal.outage_key, None)
