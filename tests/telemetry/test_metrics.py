import pytest

from tests.support.telemetry import report_of, samples_in, total_of
from tokenbrake.model import Action, to_money
from tokenbrake.telemetry import metrics


@pytest.fixture(autouse=True)
def no_labels_yet(monkeypatch):
    monkeypatch.setattr(metrics, "_agents", set())
    monkeypatch.setattr(metrics, "_pairs", set())


def rise_from(*reports):
    before = metrics.render().decode()
    for report in reports:
        metrics.count_call(report)
    after = metrics.render().decode()
    return lambda name, **labels: total_of(after, name, **labels) - total_of(before, name, **labels)


def test_the_kinds_of_tokens_add_up_to_the_bill():
    usage = {"input": 1000, "cache_read": 600, "cache_write": 100, "output": 50, "cost": to_money(0.25)}
    rise = rise_from(report_of(agent="coder", model_label="gpt-4o", **usage))
    kinds = {"input": 300, "cache_read": 600, "cache_write": 100, "output": 50}
    assert {kind: rise("tokens_total", model="gpt-4o", agent="coder", kind=kind) for kind in kinds} == kinds
    assert rise("spend_usd_total", model="gpt-4o", agent="coder") == pytest.approx(0.25)


def test_decisions_are_counted_apart_from_those_in_shadow():
    refused = report_of(ending="refused", action=Action.REFUSE, reason="budget_spent", turn=3)
    rise = rise_from(refused, report_of(shadow_action=Action.REFUSE, shadow_reason="max_turns", turn=21))
    assert rise("calls_total", action="refuse") == rise("calls_total", reason="budget_spent", ending="refused") == 1
    assert rise("shadow_decisions_total") == rise("shadow_decisions_total", action="refuse", reason="max_turns") == 1
    assert rise("session_turns_sum") == 21


def test_an_estimate_is_compared_only_with_a_reported_count():
    rise = rise_from(report_of(input=100, input_estimate=110), report_of(input=100, input_estimate=100, estimated=True))
    assert rise("input_estimate_ratio_sum") == pytest.approx(1.1)
    assert rise("estimated_calls_total") == 1


@pytest.mark.parametrize("agent", ['a"} 1\n', "@here", "x" * 49, "worker-7f3a9c21", "job-1700000000"])
def test_an_odd_agent_name_is_no_label(agent):
    assert rise_from(report_of(agent=agent, output=7))("tokens_total", agent="other") == 7


def test_a_flood_of_names_makes_bounded_series_and_loses_no_tokens():
    flood = [report_of(agent=f"flood-{n % 301}", model_label=f"m{n % 20}", output=1) for n in range(6000)]
    assert rise_from(*flood)("tokens_total") == 6000
    spend = [each.labels for each in samples_in(metrics.render().decode()) if each.name.endswith("spend_usd_total")]
    agents = [labels["agent"] for labels in spend if labels["agent"].startswith("flood")]
    assert (len(set(agents)), len(agents)) == (metrics.MOST_AGENTS, metrics.MOST_MODEL_AGENT_PAIRS)
