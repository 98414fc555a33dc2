"""Turns an admitted or refused request into the record, the ticket and the headers that follow the call."""

from urllib.parse import unquote

from tokenbrake.engine.admission import Admitted
from tokenbrake.engine.closing import Closing
from tokenbrake.engine.commands import Headers
from tokenbrake.engine.proposal import Proposal
from tokenbrake.engine.ruling import Ruling
from tokenbrake.engine.services import Services
from tokenbrake.engine.ticket import Ticket
from tokenbrake.model import Action, to_usd
from tokenbrake.policy import loops
from tokenbrake.report import CallRecord, CallReport
from tokenbrake.store.messages import Answer
from tokenbrake.store.names import public_id

_LONGEST_MODEL_NAME = 128


def open_books(services: Services, proposal: Proposal, admitted: Admitted) -> Closing:
    answer, caller, account = admitted.answer, proposal.caller, proposal.admission.account
    account.session, account.opens = answer.session, answer.opens
    if admitted.outage_hold is None:
        account.parent_session = None
    option = proposal.option_at(answer.verdict.step)
    record = CallRecord(
        at=proposal.now,
        step=answer.verdict.step,
        thread=answer.thread,
        user=caller.user,
        team=caller.team,
        agent=caller.agent,
        agent_version=caller.agent_version,
        node=caller.node,
        parent=caller.parent,
        model_asked=proposal.request.model[:_LONGEST_MODEL_NAME],
        trace_id=caller.trace_id,
        history_hash=proposal.position.history.hex(),
    )
    ticket = Ticket(
        call=proposal.admission.call,
        tenant=caller.tenant,
        host=proposal.host,
        provider=proposal.upstream.provider,
        account=account,
        position=proposal.position,
        thread=answer.thread,
        record=record,
        model=option.target.model if option.target else proposal.request.model,
        input=answer.verdict.input,
        own_input=option.offer.input,
        held_output=answer.verdict.cap * option.offer.choices,
        hidden_output=option.offer.hidden_output,
        has_server_tools=bool(proposal.request.server_tools),
        outage_hold=admitted.outage_hold,
    )
    session = public_id(caller.tenant, answer.session)
    report = CallReport(session, caller.tenant, proposal.arrival.route.format.name, record, proposal.policy)
    report.model_label = option.price.label
    return Closing(services, ticket, report, proposal.budgets)


def note_ruling(closing: Closing, ruling: Ruling) -> None:
    ticket, report, record = closing.ticket, closing.report, closing.ticket.record
    ticket.memo, ticket.objected = ruling.memo, ruling.loop.action is not Action.ALLOW
    record.shadow_action, record.shadow_reason = ruling.shadow.action, ruling.shadow.reason
    report.message = ruling.shadow.message
    if ruling.spent_budget:
        note_spent_budget(closing, ruling.spent_budget)
    if ruling.memo:
        signals = loops.signals(ruling.memo.trail)
        record.turn, record.looping_for = signals.turns + 1, signals.looping_for
        report.repeat_rate = signals.repeat_rate
        if signals.ratios:
            report.growth, report.growth_streak = signals.growth, signals.growth_streak(1.5)


def note_spent_budget(closing: Closing, position: int) -> None:
    report, ref = closing.report, closing.ticket.account.budgets[position - 1]
    report.limit = closing.budgets[position - 1]
    report.limit_owner = report.session if report.limit.scope == "session" else unquote(ref.id)


def standing_headers(closing: Closing, answer: Answer) -> Headers:
    """On every metered reply, refusals too."""
    session = ("x-tokenbrake-session", closing.report.session)
    if not answer.tightest:
        return (session,)
    ref = closing.ticket.account.budgets[answer.tightest - 1]
    left = f"tokens={answer.left}" if ref.unit == "tokens" else f"usd={to_usd(answer.left):.6f}"
    return session, ("x-tokenbrake-remaining", f"{left}; scope={ref.scope}")


def decision_headers(proposal: Proposal, record: CallRecord) -> Headers:
    headers = [("x-tokenbrake-action", record.action.value)]
    if record.reason:
        headers.append(("x-tokenbrake-reason", record.reason))
    if record.shadow_action is not Action.ALLOW:
        headers.append(("x-tokenbrake-shadow", f"{record.shadow_action}; reason={record.shadow_reason}"))
    if record.step:
        option = proposal.option_at(record.step)
        headers.append(("x-tokenbrake-degrade", ", ".join(option.steps)))
        if option.target:
            headers.append(("x-tokenbrake-model", option.target.model))
    return tuple(headers)
