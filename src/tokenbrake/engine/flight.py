"""A call that has gone to the provider: watches its reply, and settles it once on every exit."""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from tokenbrake.engine import refusals
from tokenbrake.engine.billing import usage_of
from tokenbrake.engine.closing import Closing
from tokenbrake.engine.commands import UNCHANGED, Cut, Headers, Proceed, Respond
from tokenbrake.engine.jobs import park
from tokenbrake.engine.opening import note_spent_budget
from tokenbrake.engine.output import OutputCount
from tokenbrake.engine.proposal import Arrival
from tokenbrake.formats.meter import Meter, MeterFactory
from tokenbrake.model import Action, Refusal, Usage
from tokenbrake.report import Ending
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import Receipt

# Envoy 1.36 ends the RPC bare both when the provider refuses the connection and when the client gives up.
# Only the first happens this fast.
_REFUSED_CONNECTION_SECONDS = 0.1
_WAIT_FOR_A_CHUNK_TO_CUT = 1.0
_LEAST_EXTENSION = 1024
_NOTHING = Usage()


class Flight:
    def __init__(
        self,
        closing: Closing,
        arrival: Arrival,
        make_meter: MeterFactory,
        standing: Headers,
        decided: Headers,
        abort: Callable[[Respond], None],
    ) -> None:
        self._closing, self._ticket, self._record = closing, closing.ticket, closing.ticket.record
        self._rules, self._format, self._abort = arrival.rules, arrival.route.format, abort
        self._make_meter, self._standing, self._decided = make_meter, standing, decided
        self._loop_rules = closing.report.policy.loops
        self._meter: Meter | None = None
        self._output: OutputCount | None = None
        self._interruption: Refusal | None = None
        self._is_settled = False
        self._timer: asyncio.TimerHandle | None = None
        self.tenant, self.session = self._ticket.tenant, self._ticket.account.session
        self.started = self._renewed = time.monotonic()
        closing.services.live.add(self)
        if seconds := self._loop_rules.call_timeout:
            self._timer = asyncio.get_running_loop().call_later(seconds, self._time_out, seconds)

    async def on_headers(self, headers: dict[str, str], last: bool) -> Proceed:
        self._record.status = int(headers[":status"])
        self._record.first_byte_ms = self._elapsed_ms()
        proceed = Proceed(self._standing + self._decided)
        if self._is_settled:
            return proceed
        if self._record.status >= 300:
            await self._closing.catch_up(self._settle("provider_error"))
            return proceed
        self._meter = meter = self._make_meter(headers)
        del self._make_meter
        self._output = OutputCount(self._ticket.held_output, meter.is_stream and self._loop_rules.stream_repetition)
        if last:
            await self.on_body(b"", last)
        decodes = meter.decodes and not self._rules.shadow
        return replace(proceed, remove_headers=("content-encoding",)) if decodes else proceed

    async def on_body(self, chunk: bytes, last: bool) -> Proceed | Cut:
        meter, output = self._meter, self._output
        if meter is None or output is None:
            return UNCHANGED
        forward = meter.feed(chunk, last)
        text = meter.take_output()
        if not self._is_settled:
            if last or meter.finished:
                output.add_last(text)
                await self._complete()
            elif ((text and output.add(text)) or self._interruption) and meter.is_stream:
                refusal = self._interruption or await self._reason_to_cut(output)
                if refusal:
                    body = (chunk if forward is None else forward) + meter.cut(self._final(refusal))
                    await self._closing.catch_up(self._settle_as_cut(refusal))
                    return Cut(body)
        return UNCHANGED if forward is None or self._rules.shadow else Proceed(body=forward)

    def close(self) -> None:
        if self._is_settled:
            return
        if not self._record.status and time.monotonic() - self.started < _REFUSED_CONNECTION_SECONDS:
            self._settle("provider_error")
        else:
            if self._meter and self._output:
                self._output.add_last(self._meter.take_output())
            self._settle("abandoned")

    def renewal(self, now: float) -> tuple[str, int, int] | None:
        lease = self._closing.report.policy.holds.lease
        if now - self._renewed < lease / 6:
            return None
        self._renewed = now
        if self._meter:
            self._meter.draft.compact()
        return self._ticket.call, round(lease * 1000), self._output.so_far() if self._output else 0

    def interrupt(self, refusal: Refusal, in_shadow: bool = False) -> None:
        """Ends the call from outside. A JSON reply that has begun is paid for already, and is left to finish."""
        if in_shadow or self._rules.shadow:
            self._note_shadow(refusal)
        elif not (self._is_settled or self._interruption):
            self._interruption = refusal
            # An error event can only go in place of a chunk, so a stream gets a moment to bring one.
            delay = _WAIT_FOR_A_CHUNK_TO_CUT if self._meter else 0
            if self._timer:
                self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(delay, self._abort_now, refusal)

    def _abort_now(self, refusal: Refusal) -> None:
        if not self._meter or self._meter.is_stream:
            if self._meter and self._ticket.memo:
                self._ticket.memo.timed_out = refusal.reason == "call_timeout"
            self._settle_as_cut(refusal)
            self._abort(refusals.respond(self._format, self._final(refusal), self._standing))

    def _time_out(self, seconds: float) -> None:
        self.interrupt(refusals.call_timeout(seconds), self._loop_rules.mode == "shadow")

    async def _reason_to_cut(self, output: OutputCount) -> Refusal | None:
        if output.is_repeating:
            output.is_repeating = False
            if not (self._rules.shadow or self._loop_rules.mode == "shadow"):
                return refusals.REPETITION
            self._note_shadow(refusals.REPETITION)
        return await self._extend_hold(output) if output.excess > 0 else None

    async def _extend_hold(self, output: OutputCount) -> Refusal | None:
        wanted, ledger = output.excess + max(_LEAST_EXTENSION, output.held // 2), self._closing.services.ledger
        added, budget, busy = wanted, 0, False
        if not ledger.is_away(self.tenant):
            try:
                added, budget, busy = await ledger.extend(self.tenant, self._ticket.call, wanted)
            except StoreUnavailableError:
                added = wanted
        output.held += added
        # Other calls' holds are no reason to cut a reply that may only be counted differently by its provider.
        if busy and output.excess > 0 and output.held < (tolerated := self._ticket.held_output * 5 // 4):
            output.held = tolerated
        if output.excess <= 0 or self._is_settled:
            return None
        if not busy:
            note_spent_budget(self._closing, budget)
        return refusals.outrun(self._closing.budgets[budget - 1], self._ticket.account.budgets[budget - 1], busy)

    def _note_shadow(self, refusal: Refusal) -> None:
        self._record.shadow_action, self._record.shadow_reason = Action.REFUSE, refusal.reason
        self._closing.report.message = refusal.message

    def _final(self, refusal: Refusal) -> Refusal:
        return refusals.with_status(refusal, self._closing.report.policy.refusal_status)

    def _settle_as_cut(self, refusal: Refusal) -> asyncio.Future[Receipt | None]:
        self._record.action, self._record.reason = Action.REFUSE, refusal.reason
        self._record.status = self._record.status or self._final(refusal).status
        self._closing.report.message = refusal.message
        return self._settle("cut")

    async def _complete(self) -> None:
        services = self._closing.services
        self._land()
        try:
            await services.waves.join(services.open_calls)
        finally:
            receipt = self._charge("complete")
        await self._closing.catch_up(receipt)

    def _settle(self, ending: Ending) -> asyncio.Future[Receipt | None]:
        self._land()
        return self._charge(ending)

    def _land(self) -> None:
        """From here on, nothing else can end the call."""
        self._is_settled = True
        self._closing.services.live.discard(self)
        if self._timer:
            self._timer.cancel()
        self._record.duration_ms = self._elapsed_ms()

    def _charge(self, ending: Ending) -> asyncio.Future[Receipt | None]:
        closing, ticket, meter = self._closing, self._ticket, self._meter
        if meter and meter.pending and meter.response_id and not meter.usage_is_final:
            return park(closing, meter)

        if meter and meter.failed:
            ending = "provider_error"
        self._record.ending = ending
        generated = bool(meter and (meter.usage or (self._output and self._output.so_far())))
        is_free = ending == "provider_error" and not generated
        usage, estimated = (_NOTHING, False) if is_free else usage_of(ticket, meter, self._output)
        closing.bill(self._rules.prices, usage, estimated, meter.model if meter else "")
        # A client may go on from the part of a reply that it got.
        if meter and (ending == "complete" or (generated and ending != "provider_error")):
            closing.remember_reply(meter)
        if ticket.memo and ending != "complete" and (ticket.memo.timed_out or not ticket.account.opens):
            closing.expect_retry(every_link=False)
        closing.announce()
        return closing.settle()

    def _elapsed_ms(self) -> int:
        return round((time.monotonic() - self.started) * 1000)
