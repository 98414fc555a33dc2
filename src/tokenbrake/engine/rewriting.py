"""Edits a request to match what was decided about it."""

from tokenbrake.engine.commands import UNCHANGED, Proceed
from tokenbrake.engine.offers import Option, estimate_input
from tokenbrake.engine.proposal import Proposal
from tokenbrake.engine.ticket import Ticket
from tokenbrake.formats.openai_chat import reports_usage_unasked
from tokenbrake.model import Action, Decision
from tokenbrake.policy.memo import Memo, Notice
from tokenbrake.policy.trimming import dropped_range, summarise
from tokenbrake.store.messages import Verdict
from tokenbrake.tokens import count_tokens

_DETERMINISTIC = "Calling this tool again with the same arguments returns the same result."


def rewrite(proposal: Proposal, verdict: Verdict, loop: Decision, ticket: Ticket) -> tuple[Proceed, Decision]:
    """The command for the proxy, and what could really be done about the loop. The ticket is updated to match."""
    if not proposal.arrival.editable:
        return UNCHANGED, Decision()
    request, option = proposal.request, proposal.option_at(verdict.step)
    asked_cap, asked_path = request.output_cap, request.path
    if option.target:
        request.switch_model(option.target)
    if verdict.lowered or (option.target and option.offer.cap not in (None, asked_cap)):
        request.set_output_cap(verdict.cap)
    if request.stream and _must_ask_for_usage(proposal, ticket.model):
        request.ask_for_usage()
    if ticket.memo:
        loop = _edit_history(proposal, option, loop, ticket, ticket.memo)

    body = request.encode()
    headers = [] if body is None else [("content-length", str(len(body)))]
    if option.target:
        headers.append(("x-tokenbrake-model", option.target.model))
    if request.path != asked_path:
        headers.append((":path", request.path))
    if not headers:
        return UNCHANGED, loop
    # These describe the bytes that the client sent.
    stale = () if body is None else ("content-encoding", "transfer-encoding", "content-md5", "content-digest")
    return Proceed(tuple(headers), stale, body, reroute=bool(option.target)), loop


def _must_ask_for_usage(proposal: Proposal, model: str) -> bool:
    switch = proposal.upstream.ask_for_usage
    return not reports_usage_unasked(proposal.host, model) if switch is None else switch


def _edit_history(proposal: Proposal, option: Option, loop: Decision, ticket: Ticket, memo: Memo) -> Decision:
    request, history, rules = proposal.request, proposal.history, proposal.policy.loops
    if rules.describe_deterministic:
        request.describe_tools([name for name, tag in rules.tools.items() if tag == "deterministic"], _DETERMINISTIC)

    can_stop_tools = not request.has_tools or request.can_disable_tools()
    if loop.action is Action.WRAP_UP and not can_stop_tools:
        loop = Decision(Action.NUDGE, loop.reason, loop.message)
    tools_off = request.has_tools and ("tools" in option.steps or loop.action is Action.WRAP_UP)
    if tools_off:
        request.disable_tools()
    trimmed = "context" in option.steps and _trim(proposal, option, ticket, memo)

    if trimmed or request.switch_rewrote_history or (tools_off and request.tools_off_rewrites_history):
        ticket.rewritten_entries = len(history)
        request.drop_thinking(len(history))
    else:
        _restore_signed_prefix(proposal, memo)
    if loop.message:
        if request.add_notice(loop.message, len(history)):
            ticket.notice = Notice(len(history), history.hash_of(len(history)), loop.message)
        elif not tools_off:
            return Decision()
    return loop


def _trim(proposal: Proposal, option: Option, ticket: Ticket, memo: Memo) -> bool:
    request, history = proposal.request, proposal.history
    dropped = dropped_range(history, proposal.policy.degrade.keep_turns, memo.trimmed_until)
    if not dropped:
        return False
    start, memo.trimmed_until = dropped
    summary = summarise(history, start, memo.trimmed_until)
    request.trim(start, memo.trimmed_until, summary)
    tokens = history.tokens - sum(history.item_tokens[start : memo.trimmed_until]) + count_tokens(summary)
    estimate = estimate_input(request, option.price, tokens)
    ticket.input, ticket.own_input = ticket.input * estimate // ticket.own_input, estimate
    return True


def _restore_signed_prefix(proposal: Proposal, memo: Memo) -> None:
    """Thinking is signed over the history as the provider saw it, which the client never did."""
    request, history = proposal.request, proposal.history
    if memo.unsigned_before:
        request.drop_thinking(min(memo.unsigned_before, len(history)))
    memo.notices = [
        notice
        for notice in memo.notices
        if notice.after < len(history) and notice.history == history.hash_of(notice.after)
    ]
    for notice in memo.notices:
        request.add_notice(notice.text, notice.after)
