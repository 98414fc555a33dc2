"""Weighs the store's answer and the loop detectors into one decision, and one that shadow rules would have made."""

from msgspec import Struct

from tokenbrake.engine import refusals
from tokenbrake.engine.admission import Admitted
from tokenbrake.engine.proposal import Proposal
from tokenbrake.model import ALLOW, Action, Decision, Refusal, harder
from tokenbrake.policy import loops
from tokenbrake.policy.graph import judge_cycle
from tokenbrake.policy.memo import Memo, catch_up
from tokenbrake.store.messages import Answer, Verdict


class Ruling(Struct):
    refusal: Refusal | None = None
    loop: Decision = ALLOW
    """A nudge or a wrap-up that is still to be written into the request, or the detector's refusal."""
    shadow: Decision = ALLOW
    memo: Memo | None = None
    spent_budget: int = 0
    """The position, from 1, of the budget that refused the call or would have."""


def rule(proposal: Proposal, admitted: Admitted) -> Ruling:
    answer, in_shadow = admitted.answer, proposal.arrival.rules.shadow
    ruling = Ruling()
    spent = (each.budget for each in (answer.verdict, answer.shadow) if each and each.outcome == "spent")
    ruling.spent_budget = next(spent, 0)
    if answer.shadow and answer.shadow != answer.verdict:
        ruling.shadow = decision_of(proposal, answer.shadow)
    if answer.stopped and in_shadow:
        ruling.shadow = refused(refusals.STOPPED)

    if not in_shadow:
        stop = refusals.STOPPED if answer.stopped else None
        ruling.refusal = admitted.refusal or stop or _refusal_of(proposal, answer.verdict)
    # A call that generates nothing, such as an embedding, is no turn of a conversation.
    if not ruling.refusal and proposal.request.output_cap != 0:
        _judge_loops(proposal, answer, ruling, in_shadow)
    return ruling


def decision_of(proposal: Proposal, verdict: Verdict) -> Decision:
    if refusal := _refusal_of(proposal, verdict):
        return refused(refusal)
    if verdict.step:
        return Decision(Action.DEGRADE, verdict.cause)
    return Decision(Action.CLAMP, "output_cap") if verdict.lowered else ALLOW


def refused(refusal: Refusal) -> Decision:
    return Decision(Action.REFUSE, refusal.reason, refusal.message)


def _refusal_of(proposal: Proposal, verdict: Verdict) -> Refusal | None:
    if verdict.outcome == "held":
        return None
    if verdict.outcome == "rate":
        return refusals.over_rate(verdict, proposal.policy.rates[verdict.rate - 1])
    at = verdict.budget - 1
    return refusals.over_budget(verdict, proposal.budgets[at], proposal.admission.account.budgets[at])


def _judge_loops(proposal: Proposal, answer: Answer, ruling: Ruling, in_shadow: bool) -> None:
    rules, caller, now = proposal.policy.loops, proposal.caller, proposal.now
    ruling.memo = catch_up(answer.memo, proposal.history, proposal.position, answer.resumed, rules, now)
    # The same words sent into a provider's conversation are a new turn, not a resend.
    resends = 0 if proposal.request.conversation_id else answer.resends
    enforced = loops.judge(ruling.memo.trail, rules, now, resends)
    shadowed = loops.judge_shadow(ruling.memo.trail, rules, now, resends)
    if answer.edges:
        edges = {(parent, agent): times for parent, agent, times, *_ in answer.edges}
        cycle = judge_cycle(edges, caller.parent, caller.node, rules)
        if rules.in_shadow("cycle"):
            shadowed = harder(cycle, shadowed)
        else:
            enforced = harder(cycle, enforced)
    if in_shadow:
        enforced, shadowed = ALLOW, harder(enforced, shadowed)
    ruling.loop, ruling.shadow = enforced, harder(ruling.shadow, shadowed)
    if enforced.action is Action.REFUSE:
        ruling.refusal = Refusal(enforced.reason, enforced.message)
    elif ruling.memo.timed_out and rules.call_timeout and not in_shadow:
        ruling.refusal = refusals.call_timeout(rules.call_timeout)
    ruling.memo.timed_out = False
