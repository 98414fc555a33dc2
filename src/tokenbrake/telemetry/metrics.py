"""Prometheus metrics. No label holds a session, a user or unchecked client text."""

import os
import re
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, disable_created_metrics, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from tokenbrake.model import Action, Money, to_usd
from tokenbrake.report import CallReport

MOST_AGENTS = 100
MOST_MODEL_AGENT_PAIRS = 500
_AGENT_NAME = re.compile(r"[\w./-]{1,48}")
# A name with an id in it would use up the labels and tell nothing.
_HAS_AN_ID = re.compile(r"[0-9a-fA-F]{8}|\d{5}")

disable_created_metrics()  # type: ignore[no-untyped-call]
_REGISTRY = CollectorRegistry()


def _counter(name: str, about: str, *labels: str) -> Counter:
    return Counter(f"tokenbrake_{name}", about, labels, registry=_REGISTRY)


def _histogram(name: str, about: str, buckets: tuple[float, ...]) -> Histogram:
    return Histogram(f"tokenbrake_{name}", about, buckets=buckets, registry=_REGISTRY)


def _total(name: str, about: str) -> Gauge:
    return Gauge(f"tokenbrake_{name}", about, multiprocess_mode="livesum", registry=_REGISTRY)


def _worst(name: str, about: str) -> Gauge:
    return Gauge(f"tokenbrake_{name}", about, multiprocess_mode="livemin", registry=_REGISTRY)


def _latest(name: str, about: str) -> Gauge:
    return Gauge(f"tokenbrake_{name}", about, multiprocess_mode="livemostrecent", registry=_REGISTRY)


_TOKENS = _counter("tokens", "Tokens billed. The kinds do not overlap.", "model", "agent", "kind")
_SPEND = _counter("spend_usd", "US dollars billed.", "model", "agent")
_CALLS = _counter("calls", "Calls, by what was done and how they ended.", "action", "reason", "ending")
_SHADOW = _counter("shadow_decisions", "What rules in shadow mode would have done.", "action", "reason")
_UNPRICED = _counter("unpriced_calls", "Calls billed at the fallback price.")
_ESTIMATED = _counter("estimated_calls", "Calls billed by our estimate, because the provider reported no usage.")
_UNMETERED = _counter("unmetered_calls", "Calls to endpoints that cannot be metered.", "endpoint", "action")
_REJECTED = _counter("rejected_calls", "Calls turned away before they had a session.", "reason")
_LAPSED = _counter("lapsed_holds", "Holds of dead sidecars that were charged as estimates.")
_RELOADS = _counter("policy_reloads", "Reloads of the policy file.", "result")
ALERTS = _counter("alerts", "Alerts raised.", "severity", "kind")
ALERT_DELIVERIES = _counter("alert_deliveries", "Tries to send a message to a receiver.", "result")
ALERTS_DROPPED = _counter("alerts_dropped", "Alerts lost because too many were waiting for Redis.")
LOG_LINES_DROPPED = _counter("log_lines_dropped", "Log lines lost because stdout was not read in time.")

_TURNS = _histogram(
    "session_turns", "The turn that each call's session was on.", (1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 120, 200, 500)
)
_REPEATS = _histogram(
    "tool_repeat_ratio", "The share of recent tool calls that repeat one.", (0, 0.1, 0.2, 0.3, 0.5, 0.8, 1)
)
_GROWTH = _histogram(
    "prompt_growth_ratio", "A prompt's size over the one before.", (0.5, 0.9, 1, 1.05, 1.1, 1.25, 1.5, 2, 4)
)
_ESTIMATES = _histogram(
    "input_estimate_ratio", "Our input estimate over the provider's count.", (0.5, 0.8, 0.9, 0.97, 1.03, 1.1, 1.25, 2)
)
_ADDED = _histogram(
    "added_latency_seconds",
    "From a request's last byte to our answer.",
    (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
)

_IN_FLIGHT = _total("calls_in_flight", "Calls that have not ended.")
_BACKLOG = _total("settlement_backlog", "Settlements that Redis has not acknowledged.")
_OUTAGE_SPEND = _total("outage_spend_usd", "US dollars spent during the current outage of Redis.")
_STORE_UP = _worst("store_up", "1 while Redis takes admissions from every worker.")
_VOCABULARY = _worst("vocabulary_loaded", "1 when tokens are counted, 0 when they are estimated from bytes.")
_POLICY_CURRENT = _worst("policy_current", "0 while the policy file is invalid and an older policy applies.")
_MEMORY_USED = _latest("store_memory_used_bytes", "Memory in use on the fullest Redis primary.")
_MEMORY_LIMIT = _latest("store_memory_limit_bytes", "That primary's maxmemory; 0 without one.")

for _result in ("ok", "failed"):
    # increase() cannot see the first rise of a series that did not exist before it.
    _RELOADS.labels(_result)
    ALERT_DELIVERIES.labels(_result)
_POLICY_CURRENT.set(1)

_agents: set[str] = set()
_pairs: set[tuple[str, str]] = set()


def count_call(report: CallReport) -> None:
    record = report.record
    _calls_of(record.action, record.reason, record.ending).inc()
    _ADDED.observe(report.added_seconds)
    if record.shadow_action is not Action.ALLOW:
        _SHADOW.labels(record.shadow_action.value, record.shadow_reason).inc()
    if record.ending == "refused":
        return
    _count_usage(report)
    if record.turn:
        _TURNS.observe(record.turn)
    if report.growth:
        _GROWTH.observe(report.growth)
        _REPEATS.observe(report.repeat_rate)
    if report.unpriced:
        _UNPRICED.inc()
    if record.estimated:
        _ESTIMATED.inc()
    elif record.input and report.input_estimate:
        _ESTIMATES.observe(report.input_estimate / record.input)


def _count_usage(report: CallReport) -> None:
    record = report.record
    pair = (report.model_label, record.agent)
    counters = _usage_of(*pair) if pair in _pairs else _usage_of(*_admitted(*pair))
    uncached = record.input - record.cache_read - record.cache_write
    amounts = (to_usd(record.cost), uncached, record.output, record.cache_read, record.cache_write)
    for counter, amount in zip(counters, amounts, strict=True):
        if amount > 0:
            counter.inc(amount)


def _admitted(model: str, agent: str) -> tuple[str, str]:
    has_room = len(_pairs) < MOST_MODEL_AGENT_PAIRS and (agent in _agents or len(_agents) < MOST_AGENTS)
    if agent and not (has_room and _AGENT_NAME.fullmatch(agent) and not _HAS_AN_ID.search(agent)):
        return model, "other"
    _agents.add(agent)
    _pairs.add((model, agent))
    return model, agent


@cache
def _usage_of(model: str, agent: str) -> tuple[Counter, ...]:
    labels = (model or "unknown", agent or "none")
    kinds = ("input", "output", "cache_read", "cache_write")
    return _SPEND.labels(*labels), *(_TOKENS.labels(*labels, kind) for kind in kinds)


@cache
def _calls_of(action: Action, reason: str, ending: str) -> Counter:
    return _CALLS.labels(action.value, reason or "none", ending)


def count_unmetered(label: str, denied: bool) -> None:
    _UNMETERED.labels(label, "refuse" if denied else "allow").inc()


def count_rejected(reason: str) -> None:
    _REJECTED.labels(reason).inc()


def count_lapsed(n: int) -> None:
    _LAPSED.inc(n)


def count_reload(ok: bool) -> None:
    _RELOADS.labels("ok" if ok else "failed").inc()
    _POLICY_CURRENT.set(ok)


def set_worker_state(in_flight: int, backlog: int, store_up: bool, outage_spend: Money, vocabulary: bool) -> None:
    _IN_FLIGHT.set(in_flight)
    _BACKLOG.set(backlog)
    _STORE_UP.set(store_up)
    _OUTAGE_SPEND.set(to_usd(outage_spend))
    _VOCABULARY.set(vocabulary)


def set_store_memory(used: int, limit: int) -> None:
    _MEMORY_USED.set(used)
    _MEMORY_LIMIT.set(limit)


def render() -> bytes:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return generate_latest(_REGISTRY)
    of_all_workers = CollectorRegistry()
    MultiProcessCollector(of_all_workers)  # type: ignore[no-untyped-call]
    return generate_latest(of_all_workers)
