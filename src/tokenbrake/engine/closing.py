"""Settles a call: charges it, remembers its conversation, and tells those who watch."""

import asyncio
from functools import partial
from urllib.parse import unquote

from msgspec import Struct
from msgspec.msgpack import encode

from tokenbrake.config.limits import Budget
from tokenbrake.engine.services import Services
from tokenbrake.engine.ticket import Ticket
from tokenbrake.formats.base import Meter
from tokenbrake.model import Action, Usage
from tokenbrake.policy import loops
from tokenbrake.policy.links import signature
from tokenbrake.policy.memo import Memo
from tokenbrake.pricing import PriceBook
from tokenbrake.report import CallReport, Level, Standing
from tokenbrake.store.messages import Charge, Receipt, Settlement, ThreadUpdate
from tokenbrake.store.names import escape
from tokenbrake.telemetry import logs, metrics

_MOST_NOTICES = 16
_MOST_TOOL_NAMES = 16
_LONGEST_NAME = 128
_LONGEST_WAIT = 0.25
_UNFLAGGED = (Action.ALLOW, Action.CLAMP)


class Closing(Struct):
    """A settlement in the making."""

    services: Services
    ticket: Ticket
    report: CallReport
    budgets: tuple[Budget, ...]
    charge: Charge | None = None
    thread: ThreadUpdate | None = None

    def bill(self, prices: PriceBook, usage: Usage, estimated: bool, served: str) -> None:
        ticket, record = self.ticket, self.ticket.record
        cost, price = prices.bill(usage, ticket.model, served, ticket.host, record.at, ticket.provider)
        # Nothing is billed for a provider's error, not even a fee per request.
        record.cost = cost if usage.total or usage.tool_uses or usage.reported_cost else 0
        record.input, record.output, record.estimated = usage.input, usage.output, estimated
        record.cache_read, record.cache_write = usage.cache_read, usage.cache_write
        record.model_served = (served or ticket.model)[:_LONGEST_NAME]
        self.report.model_label, self.report.unpriced = price.label, price.is_fallback
        self.charge = Charge(
            escape(price.label), usage.input, usage.output, record.cost, usage.cache_read, usage.cache_write, +estimated
        )

    def remember_reply(self, meter: Meter) -> None:
        """Files the thread under what the next turn will show."""
        ticket, record, reply = self.ticket, self.ticket.record, meter.turn()
        record.tools = tuple(call.name[:_LONGEST_NAME] for call in reply.calls[:_MOST_TOOL_NAMES])
        if not ticket.memo:
            return
        loops.note_reply(ticket.memo.trail, reply, record.input, chained=bool(meter.response_id))
        ticket.memo.reply = signature([reply])
        if meter.signed:
            _note_signed_prefix(ticket, ticket.memo)
        links = ticket.position.links_after(reply, ticket.memo.reply, meter.response_id)
        self.thread = ThreadUpdate(ticket.thread, links, answered=True)
        # What a provider-side tool read for this call is not in the next request.
        swollen = ticket.has_server_tools and record.input > 1.3 * ticket.input
        # An estimate far too high is a guess at some media, and says nothing about text that may replace it.
        if 2 * record.input > ticket.own_input and not (record.estimated or swollen):
            self.thread.anchor = ticket.own_input, record.input
        self.thread.context = (record.input or ticket.input) + record.output

    def expect_retry(self, every_link: bool) -> None:
        links = self.ticket.position.lookup
        self.thread = self.thread or ThreadUpdate(self.ticket.thread, [])
        self.thread.links += links if every_link else links[:1]

    def settle(self, job: str | None = None, parked: bytes = b"") -> asyncio.Future[Receipt | None]:
        ticket, record, thread = self.ticket, self.ticket.record, self.thread
        is_answered = bool(thread and thread.answered)
        # After an error the stored trail stays as it was, which is why an SDK's retry is no loop.
        has_news = is_answered or record.ending == "refused" or (ticket.memo and ticket.memo.timed_out)
        memo = ticket.memo.pack() if ticket.memo and thread and has_news else b""
        in_shadow = record.shadow_action is not Action.ALLOW
        settlement = Settlement(
            ticket.call,
            ticket.account,
            record.action,
            record.reason,
            record.turn,
            usage=self.charge,
            thread=thread,
            request=ticket.position.request if is_answered else None,
            lookup=None if ticket.outage_hold is None else ticket.position.lookup,
            job=job,
            objected=ticket.objected,
            flagged=record.action not in _UNFLAGGED or record.shadow_action not in _UNFLAGGED,
            shadow_action=record.shadow_action if in_shadow else None,
            shadow_reason=record.shadow_reason if in_shadow else None,
        )
        if ticket.outage_hold is not None:
            # Shadow mode lets calls go when the queue is full, and then only their log lines record them.
            if not self.services.outage.has_admitted(ticket.call):
                return _no_receipt()
            self.services.outage.settle(ticket.tenant, settlement, memo)
        receipt = self.services.ledger.settle(ticket.tenant, settlement, memo, encode(record), parked)
        receipt.add_done_callback(partial(self._on_receipt, is_claim=bool(job and not parked)))
        return receipt

    def announce(self) -> None:
        metrics.count_call(self.report)
        logs.log_call(self.report)

    async def catch_up(self, receipt: asyncio.Future[Receipt | None]) -> None:
        """Lets the settlement land before the client can send its next turn, perhaps to another replica."""
        if not self.services.ledger.is_away(self.ticket.tenant):
            await asyncio.wait((receipt,), timeout=_LONGEST_WAIT)

    def _on_receipt(self, settled: asyncio.Future[Receipt | None], is_claim: bool) -> None:
        receipt, record = settled.result(), self.ticket.record
        if receipt is None:
            return
        # Any number of fetches may bring a job's usage; only the one that was charged counts.
        if is_claim:
            self.announce()
        added = {"tokens": record.input + record.output, "cost": record.cost}
        levels = []
        for budget, ref, figures in zip(self.budgets, self.ticket.account.budgets, receipt.levels, strict=True):
            limit, spent, recent = figures
            if ref.scope != "opening":
                owner = self.report.session if ref.scope == "session" else unquote(ref.id)
                levels.append(Level(budget, owner, ref.period, limit, spent, added[ref.unit], recent))
        standing = Standing(receipt.calls, receipt.cost, receipt.started / 1000, unquote(receipt.agent), tuple(levels))
        self.services.watch.call_settled(self.report, standing)


def _no_receipt() -> asyncio.Future[Receipt | None]:
    receipt: asyncio.Future[Receipt | None] = asyncio.Future()
    receipt.set_result(None)
    return receipt


def _note_signed_prefix(ticket: Ticket, memo: Memo) -> None:
    """Later turns must show the provider the prefix that this reply was signed over, or none of its thinking."""
    if ticket.notice:
        memo.notices.append(ticket.notice)
    if ticket.rewritten_entries or len(memo.notices) > _MOST_NOTICES:
        memo.unsigned_before = (ticket.rewritten_entries or memo.notices[-1].after) + 1
        memo.notices = []
