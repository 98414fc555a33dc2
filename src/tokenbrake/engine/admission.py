"""Gets a call's room from the store, or from the outage allowance while the store is away."""

import asyncio
import random
import time

from msgspec import Struct

from tokenbrake.engine import refusals
from tokenbrake.engine.proposal import Proposal
from tokenbrake.engine.services import Services
from tokenbrake.model import Money, Refusal, to_money
from tokenbrake.store.connection import StoreUnavailableError
from tokenbrake.store.messages import Admission, Answer, Verdict
from tokenbrake.store.scripts import ScriptError

_FIRST_PAUSE = 0.05
_MAX_BACKLOG = 50_000


class Admitted(Struct):
    answer: Answer
    refusal: Refusal | None = None
    """Set when the store is away and the call cannot go without it."""
    outage_hold: Money | None = None
    """Set when the store is away."""


async def admit(services: Services, proposal: Proposal) -> Admitted:
    tenant, admission = proposal.caller.tenant, proposal.admission
    deadline, pause = time.monotonic() + proposal.policy.holds.wait, _FIRST_PAUSE
    while True:
        if services.ledger.is_away(tenant):
            return _without_store(services, proposal)
        try:
            answer = await services.ledger.admit(tenant, admission)
        except asyncio.CancelledError:
            # The client has hung up, but the script may have run all the same.
            services.ledger.release(tenant, admission.call)
            raise
        except StoreUnavailableError as error:
            # So may a script whose reply was lost. One that failed by itself could not settle the call either.
            is_damaged = isinstance(error, ScriptError)
            admitted = _refused(admission, refusals.STORE_DAMAGED) if is_damaged else _without_store(services, proposal)
            if admitted.refusal:
                services.ledger.release(tenant, admission.call)
            return admitted
        left = deadline - time.monotonic()
        if answer.verdict.outcome != "busy" or answer.stopped or left <= 0:
            return Admitted(answer)
        await asyncio.sleep(min(left, pause * random.uniform(1, 1.5)))
        pause *= 2


def _without_store(services: Services, proposal: Proposal) -> Admitted:
    tenant, admission, shadow = proposal.caller.tenant, proposal.admission, proposal.arrival.rules.shadow
    refusal = None if shadow else services.outage.refused.get(proposal.outage_key)
    if not refusal and services.ledger.backlog < _MAX_BACKLOG:
        allowance = None if shadow else to_money(proposal.policy.outage.allowance_usd)
        if granted := services.outage.admit(tenant, admission, allowance):
            return Admitted(granted[0], outage_hold=granted[1])
    return _refused(admission, refusal or refusals.STORE_AWAY)


def _refused(admission: Admission, refusal: Refusal) -> Admitted:
    answer = Answer(admission.account.session, admission.call, Verdict("held", 0, admission.offers[0].input, 0))
    return Admitted(answer, refusal, outage_hold=0)
