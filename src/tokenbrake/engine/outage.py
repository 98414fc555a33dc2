"""Stands in for the store while Redis is away: one allowance for the worker, and a short memory of conversations."""

from math import ceil

from cachetools import LRUCache, TTLCache
from msgspec import Struct

from tokenbrake.model import Money, Refusal
from tokenbrake.store.messages import Admission, Answer, Settlement, Verdict

_REMEMBERED = 10_000


class _Thread(Struct):
    session: str
    id: str
    memo: bytes
    context: int


class Outage:
    def __init__(self) -> None:
        self.spent: Money = 0
        """Charged since Redis was last there, or held by calls that were admitted without it."""
        self._holds: dict[str, Money] = {}
        self.is_on = False
        self._threads: LRUCache[tuple[str, str], _Thread] = LRUCache(_REMEMBERED)
        self._resends: LRUCache[tuple[str, str], tuple[str, int]] = LRUCache(_REMEMBERED)
        self.refused: TTLCache[tuple[str, str], Refusal] = TTLCache(_REMEMBERED, ttl=3600)
        """By tenant and session: those that were stopped or out of budget, which an outage must not set free."""

    def admit(self, tenant: str, admission: Admission, allowance: Money | None) -> tuple[Answer, Money] | None:
        """An answer and what it holds, or None when the allowance has no room."""
        self.is_on = True
        offer, account = admission.offers[0], admission.account
        thread = next(filter(None, (self._threads.get((tenant, link)) for link in admission.links)), None)
        tokens = offer.input + (thread.context if thread and admission.chained else admission.unseen_input)
        cap = offer.worst_cap if offer.cap is None else offer.cap
        _, per_input, per_output = offer.tiers[-1]
        held = ceil((tokens + offer.allowance) * per_input + cap * offer.choices * per_output) + offer.fees
        if allowance is not None and (not allowance or self.spent + held > allowance):
            return None
        self.spent += held
        self._holds[admission.call] = held
        session = thread.session if thread and account.inferred else account.session
        request, resends = self._resends.get((tenant, session), ("", 0))
        answer = Answer(session, thread.id if thread else admission.call, Verdict("held", 0, tokens, cap))
        answer.resends = resends if request == admission.request else 0
        answer.memo = thread.memo if thread else b""
        return answer, held

    def has_admitted(self, call: str) -> bool:
        return call in self._holds

    def release(self, call: str) -> Money:
        held = self._holds.pop(call, 0)
        self.spent -= held
        return held

    def settle(self, tenant: str, settlement: Settlement, memo: bytes) -> None:
        held = self.release(settlement.call)
        if not self.is_on:
            return
        # A background job goes on spending after its call has ended.
        self.spent += held if settlement.job else settlement.usage.cost if settlement.usage else 0
        session, update = settlement.account.session, settlement.thread
        if update and memo:
            thread = _Thread(session, update.id, memo, update.context or 0)
            self._threads.update(((tenant, link), thread) for link in update.links)
        if settlement.request:
            request, resends = self._resends.get((tenant, session), ("", 0))
            self._resends[tenant, session] = settlement.request, resends + 1 if request == settlement.request else 1

    def end(self) -> None:
        self.spent, self.is_on = sum(self._holds.values()), False
        self._threads.clear()
        self._resends.clear()
