"""The wording of every refusal that the engine makes: what was hit, and the way out."""

from datetime import UTC, datetime
from math import ceil

from msgspec.structs import replace

from tokenbrake.config.limits import Budget, Rate
from tokenbrake.engine.commands import Headers, Respond
from tokenbrake.formats.base import Format
from tokenbrake.model import Refusal
from tokenbrake.store.messages import BudgetRef, Verdict
from tokenbrake.wire.limits import MAX_BODY_BYTES

MAX_RETRY_AFTER = 60
"""Some clients give up on a longer hint, and some sleep through any."""

NO_UPGRADE = Refusal("upgrade_declined", "tokenbrake: this endpoint is metered over HTTP only, not WebSocket.", 426)
UNMETERED = Refusal("unmetered_denied", "tokenbrake: this endpoint cannot be metered, and the policy denies it.", 403)
NO_BODY = Refusal("malformed_request", "tokenbrake: the request has no body; a JSON object is expected.", 400)
TOO_LARGE = Refusal("body_too_large", f"tokenbrake: a request may be {MAX_BODY_BYTES >> 20} MB at most.", 413)
WRONG_MODES = Refusal(
    "misconfigured",
    "tokenbrake: Envoy's ext_proc filter must buffer requests and stream responses; run `tokenbrake doctor`.",
    500,
)
OVERLOADED = Refusal("overloaded", "tokenbrake: too many calls are in flight; retry shortly.", 503, retry_after=1)
STORE_AWAY = Refusal(
    "store_unavailable",
    "tokenbrake: the budget store is unavailable and the outage allowance is used up; retry shortly.",
    503,
    retry_after=5,
)
STORE_DAMAGED = Refusal(
    "store_damaged",
    "tokenbrake: a record that this call needs is unreadable; see tokenbrake's log.",
    503,
    retry_after=30,
)
STOPPED = Refusal("stopped", "tokenbrake: an operator stopped this session. An operator can resume it.")
REPETITION = Refusal(
    "stream_repetition", "tokenbrake: the reply was cut because it kept repeating itself. Change the prompt to go on."
)


def call_timeout(seconds: float) -> Refusal:
    message = f"tokenbrake: the call ran past its limit of {seconds:g} s. Ask for less, or raise loops.call_timeout."
    return Refusal("call_timeout", message)


def over_budget(verdict: Verdict, budget: Budget, ref: BudgetRef) -> Refusal:
    name = _budget_name(budget, ref)
    if verdict.outcome == "busy":
        message = f"tokenbrake: calls in flight hold the rest of {name}; retry when they have ended."
        return Refusal("budget_busy", message, retry_after=1)
    if verdict.outcome == "unearned":
        message = f"tokenbrake: this session is spending too fast to earn more of {name}; slow down and retry."
        return Refusal("budget_unearned", message, retry_after=_seconds(verdict.wait))
    shortfall = f"{budget.spell(verdict.left)} left, and this call needs {budget.spell(verdict.need)}"
    return Refusal("budget_spent", f"tokenbrake: {name} is spent ({shortfall}). {_way_out(ref)}")


def outrun(budget: Budget, ref: BudgetRef, busy: bool) -> Refusal:
    name = _budget_name(budget, ref)
    if busy:
        message = f"tokenbrake: the reply ran past its output cap, and calls in flight hold the rest of {name}."
        return Refusal("budget_busy", message, retry_after=1)
    return Refusal("budget_spent", f"tokenbrake: the reply was cut because {name} is spent. {_way_out(ref)}")


def over_rate(verdict: Verdict, rate: Rate) -> Refusal:
    wait = _seconds(verdict.wait)
    message = f"tokenbrake: the {rate.scope} limit of {rate.spell()} is reached; retry in {wait} s."
    return Refusal("rate_limited", message, retry_after=wait)


def with_status(refusal: Refusal, final_status: int) -> Refusal:
    return replace(refusal, status=final_status) if refusal.retry_after is None else refusal


def respond(wire_format: Format, refusal: Refusal, headers: Headers = ()) -> Respond:
    own, body = wire_format.refuse(refusal)
    retry = ("x-should-retry", "false") if refusal.retry_after is None else ("retry-after", str(refusal.retry_after))
    decision = (("x-tokenbrake-action", "refuse"), ("x-tokenbrake-reason", refusal.reason))
    return Respond(refusal.status, (*own.items(), retry, *decision, *headers), body)


def _budget_name(budget: Budget, ref: BudgetRef) -> str:
    amount = budget.spell(budget.limit)
    if ref.scope == "opening":
        return f"the session budget of {amount} a day that identical opening requests share"
    return f"the {budget.scope} budget of {amount}" + (f" per {budget.per}" if budget.per else "")


def _way_out(ref: BudgetRef) -> str:
    ways = {
        "session": "Start a new session, or ask an operator for more budget.",
        "opening": "Send a different request, or name a session in x-session-id.",
    }
    ask = ways.get(ref.scope, "Ask an operator for more budget.")
    return f"It resets at {datetime.fromtimestamp(ref.ends / 1000, UTC):%Y-%m-%d %H:%M} UTC. {ask}" if ref.ends else ask


def _seconds(milliseconds: int) -> int:
    return min(MAX_RETRY_AFTER, max(1, ceil(milliseconds / 1000)))
