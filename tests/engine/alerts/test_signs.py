import pytest

from tests.support.telemetry import DEFAULT_POLICY, policy_of, report_of
from tokenbrake.engine.alerts.baselines import Usual
from tokenbrake.engine.alerts.signs import Signs, of_store_memory
from tokenbrake.model import Action
from tokenbrake.policy.loops import notices
from tokenbrake.report import Level, Standing

STRICT = policy_of(preset="strict")
BUDGETED = policy_of(budgets=[{"scope": "team", "tokens": 1000, "per": "day"}])
TEAM_BUDGET = BUDGETED.budgets[0]
UNKNOWN = Usual()


def notices_of(report, *levels, usual=UNKNOWN, cost=0, agent="coder"):
    return Signs(report, Standing(5, cost, 0, agent, levels), now=0).notices(usual)


def said(*args, **keys):
    return [f"{each.alert.severity} {each.alert.kind}" for each in notices_of(*args, **keys)]


def level(spent, added, recent=0):
    return Level(TEAM_BUDGET, "blue", "2027-01-15", 1000, spent, added, recent)


def refusal(reason, policy=DEFAULT_POLICY, **fields):
    return report_of(policy, ending="refused", action=Action.REFUSE, reason=reason, **fields)


def test_each_tenth_has_one_heartbeat_and_the_warning_comes_once():
    found = [each for spent in range(25, 1200, 25) for each in notices_of(report_of(BUDGETED), level(spent, 25))]
    titles = {
        kind: [each.alert.title for each in found if each.alert.kind == kind]
        for kind in ("heartbeat", "budget_warning")
    }
    assert titles["heartbeat"] == [f"The daily budget of team blue is {share}% spent" for share in range(10, 101, 10)]
    assert titles["budget_warning"] == ["The daily budget of team blue is 80% spent"]
    assert len({(each.subject, each.alert.kind) for each in found}) == len(found) == 11


def test_the_warning_share_is_the_policys():
    report = report_of(policy_of(alerts={"warn_at": "55%"}))
    assert said(report, level(549, 10)) == said(report, level(560, 10)) == []
    assert said(report, level(550, 10)) == ["p2 budget_warning"]


def test_a_fast_burn_is_half_a_budget_within_the_window():
    assert said(report_of(), level(690, 10, recent=499)) == []
    assert said(report_of(), level(690, 10, recent=500)) == ["p2 fast_burn"]
    assert said(report_of(policy_of(mode="shadow")), level(690, 10, recent=500)) == ["p3 fast_burn"]


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (report_of(), []),
        (report_of(action=Action.CLAMP, reason="output_cap"), []),
        (refusal("stopped"), []),
        (refusal("budget_busy"), []),
        (refusal("rate_limited"), ["p3 slowed"]),
        (report_of(action=Action.DEGRADE, reason="rate", step=1), ["p3 degraded"]),
        (report_of(action=Action.NUDGE, reason="loop_repeat"), ["p3 loop"]),
        (report_of(shadow_action=Action.REFUSE, shadow_reason="budget_spent", limit=TEAM_BUDGET), ["p3 shadow"]),
        (report_of(action=Action.WRAP_UP, reason="loop_repeat"), ["p2 loop"]),
        (refusal("agent_cycle"), ["p2 cycle"]),
        (refusal("budget_spent", limit=DEFAULT_POLICY.budgets[0]), ["p2 budget_spent"]),
        (refusal("budget_spent", limit=TEAM_BUDGET), ["p1 budget_spent"]),
        (refusal("max_turns", STRICT), ["p1 limit"]),
    ],
)
def test_the_severity_of_each_decision(report, expected):
    assert said(report) == expected


def test_a_shared_budget_is_one_subject_for_all_its_sessions():
    def subject(session, team):
        return notices_of(refusal("budget_spent", session=session, limit=TEAM_BUDGET, limit_owner=team))[0].subject

    assert subject("a", "blue") == subject("b", "blue") != subject("b", "red")


@pytest.mark.parametrize("intervene", [notices.nudge, notices.wrap_up, notices.refuse])
def test_the_cause_is_told_without_the_advice_to_the_model(intervene):
    decision = intervene("loop_repeat", "the tool 'a.b' keeps failing")
    [notice] = notices_of(report_of(action=decision.action, reason=decision.reason, message=decision.message))
    assert notice.alert.detail == "Cause: the tool 'a.b' keeps failing."


@pytest.mark.parametrize(
    ("cost", "expected"), [(199, []), (200, ["p3 baseline"]), (300, ["p2 baseline"]), (500, ["p1 baseline"])]
)
def test_the_tiers_above_a_baseline(cost, expected):
    assert said(report_of(cost=1), usual=Usual(baseline=100), cost=cost) == expected


def test_sessions_that_name_no_agent_never_page():
    assert said(report_of(cost=1), usual=Usual(baseline=100), cost=900, agent="") == ["p2 baseline"]


def test_an_outlier_costs_ten_times_the_typical_session():
    assert said(report_of(cost=1), usual=Usual(typical=100), cost=999) == []
    assert said(report_of(cost=1), usual=Usual(typical=100), cost=1000) == ["p3 outlier"]


@pytest.mark.parametrize(
    ("kind", "within", "over"),
    [
        ("turns", {"turn": 15}, {"turn": 16}),
        ("growth", {"growth_streak": 2}, {"growth_streak": 3}),
        ("repeats", {"turn": 9, "repeat_rate": 0.3}, {"turn": 9, "repeat_rate": 0.31}),
        ("repeats", {"turn": 9, "repeat_rate": 1 - 7 / 10}, {"turn": 9, "repeat_rate": 1 - 6 / 10}),
    ],
)
def test_only_strict_reports_the_early_signs(kind, within, over):
    assert said(report_of(STRICT, **over)) == [f"p2 {kind}"]
    assert said(report_of(STRICT, **within)) == said(report_of(**over)) == []


@pytest.mark.parametrize(
    ("used", "limit", "severity"), [(79, 100, None), (80, 100, "p2"), (95, 100, "p1"), (9, 0, None)]
)
def test_redis_filling_up(used, limit, severity):
    notice = of_store_memory(used, limit, now=0, quiet=60)
    assert (notice and notice.alert.severity) == severity
