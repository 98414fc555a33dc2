"""A request, read and priced: everything that is known about a call before the store has spoken."""

import os

from msgspec import Struct

from tokenbrake.engine import offers
from tokenbrake.engine.accounts import open_account
from tokenbrake.engine.aside import LARGE_BYTES, aside, give_way
from tokenbrake.engine.offers import Option
from tokenbrake.engine.rules import Rules
from tokenbrake.engine.services import Services
from tokenbrake.formats.base import Request
from tokenbrake.formats.routes import Route
from tokenbrake.policy.history import DigestCache, History
from tokenbrake.policy.identity import Peer, identify
from tokenbrake.policy.links import locate
from tokenbrake.policy.selection import look_up
from tokenbrake.policy.trimming import fewest_tokens_dropped
from tokenbrake.pricing import ModelPrice
from tokenbrake.store.messages import Admission, Ladder

# Tokenising more than this takes milliseconds.
_INLINE_NEW_BYTES = 48 << 10


class Arrival(Struct):
    """A request as its headers show it. It keeps the rules that were in force then."""

    rules: Rules
    headers: dict[str, str]
    peer: Peer
    route: Route
    editable: bool

    @property
    def host(self) -> str:
        authority = self.headers.get(":authority", "").lower()
        host, _, port = authority.rpartition(":")
        return (host if port.isdecimal() else authority).rstrip(".")


class Proposal:
    def __init__(self, services: Services, arrival: Arrival, request: Request, history: History) -> None:
        rules = arrival.rules
        self.arrival, self.request, self.history = arrival, request, history
        self.now = services.ledger.clock.now()
        self.host = arrival.host
        self.upstream = rules.upstream(self.host)
        self.caller = identify(rules.policy.identity, arrival.headers, arrival.peer, request, arrival.route.format.name)
        self.policy = rules.policy_for(self.caller, request.model, arrival.headers)
        self.position = locate(request, history, self.caller.session, self.caller.api_key, self.caller.user)

        call = os.urandom(8).hex()
        account, self.budgets = open_account(self.policy, self.caller, call, self.position.request, self.now)
        ladder = self._ladder(services)
        self.options = self._options(bool(ladder))
        rules_in_shadow = [ref.shadow for ref in account.budgets] + [ref.shadow for ref in account.rates]
        self.admission = Admission(
            call=call,
            account=account,
            offers=[option.offer for option in self.options],
            links=self.position.lookup,
            request=self.position.request,
            lease=round(self.policy.holds.lease * 1000),
            unseen_input=self.policy.holds.unseen_input_tokens if request.hides_input else 0,
            chained=bool(request.previous_response_id or request.conversation_id),
            ladder=ladder,
            has_shadow=any(rules_in_shadow) or bool(ladder and ladder.shadow),
            obeys_stop=not rules.shadow,
        )
        if self.caller.parent and self.caller.parent != self.caller.node:
            self.admission.parent, self.admission.node = self.caller.parent, self.caller.node

    @property
    def outage_key(self) -> tuple[str, str]:
        """Only the store knows an inferred session, so its refused request stands for it."""
        return self.caller.tenant, self.caller.session or self.position.request

    def option_at(self, step: int) -> Option:
        return next(option for option in self.options if option.offer.step == step)

    def _price(self, model: str) -> ModelPrice:
        return self.arrival.rules.prices.find(model, self.host, self.now, self.upstream.provider)

    def _ladder(self, services: Services) -> Ladder | None:
        """None unless something in the policy can start it."""
        degrade = self.policy.degrade
        by_budget = degrade.at_budget_share or degrade.on_fast_burn or degrade.on_outlier
        if not (by_budget or any(rate.degrades for rate in self.policy.rates)):
            return None
        caller = self.caller
        return Ladder(
            recover_after=max(1, round(degrade.recover_after * 1000)),
            step_every=round(degrade.step_every * 1000),
            budget_share=degrade.at_budget_share,
            on_fast_burn=degrade.on_fast_burn,
            outlier_cost=services.watch.outlier_cost(caller.tenant, caller.agent) if degrade.on_outlier else None,
            shadow="shadow" in (self.policy.mode, degrade.mode),
        )

    def _options(self, has_ladder: bool) -> list[Option]:
        request, tokens, holds, degrade = self.request, self.history.tokens, self.policy.holds, self.policy.degrade
        # Shadow mode edits nothing, but records what enforcing would have done.
        editable = self.arrival.editable or self.arrival.rules.shadow
        price = self._price(request.model)
        options = [Option(offers.make_offer(request, price, tokens, holds, editable), price)]
        steps = degrade.steps if has_ladder and editable else ()
        target = look_up(degrade.models, request.model) if "model" in steps and request.can_switch_model() else None
        cheaper = target and offers.with_cheaper_model(
            request, options[0], target, self._price(target.model), tokens, holds
        )
        if cheaper:
            options.append(cheaper)
        if "context" in steps and request.can_trim():
            saved = fewest_tokens_dropped(self.history, degrade.keep_turns)
            if saved is not None:
                options.append(offers.with_step(options[-1], "context", saved))
        if "tools" in steps and request.has_tools and request.can_disable_tools():
            options.append(offers.with_step(options[-1], "tools"))
        return options


async def propose(services: Services, arrival: Arrival, body: bytes) -> Proposal:
    """Raises RefusedError for a request that is malformed or past a limit."""
    if len(body) > LARGE_BYTES or "content-encoding" in arrival.headers:
        request, history = await aside(len(body), _read, arrival, body, services.digests)
    else:
        request, history = _read(arrival, body, services.digests)
    if history.new_bytes > _INLINE_NEW_BYTES or len(body) > LARGE_BYTES:
        await aside(history.new_bytes, history.digest)
    else:
        history.digest()
    return Proposal(services, arrival, request, history)


def _read(arrival: Arrival, body: bytes, digests: DigestCache) -> tuple[Request, History]:
    wire_format, headers = arrival.route.format, arrival.headers
    request = wire_format.parse(headers[":path"], body, headers.get("content-encoding", ""))
    return request, History(request, wire_format.name, digests, give_way)
