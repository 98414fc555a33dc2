import time

import pytest
from click.testing import CliRunner

from tokenbrake.cli import main
from tokenbrake.config.load import PolicyError, parse_policy
from tokenbrake.pricing import PriceBook

CLEAN = "preset: strict\nbudgets:\n  - {scope: user, usd: 50, per: day}\n  - {scope: session, tokens: 150000}\n"


def parse(text):
    return parse_policy(text.encode())


def test_the_default_preset_caps_a_session_and_nothing_else():
    policy = parse("")
    assert [(budget.scope, budget.usd, budget.per) for budget in policy.budgets] == [("session", 50, None)]
    assert not any([policy.rates, policy.degrade.models, policy.loops.max_turns, policy.loops.call_timeout])


def test_the_strict_preset():
    policy = parse("preset: strict")
    loops = policy.loops
    assert (loops.max_turns, loops.call_timeout, loops.task_timeout) == (20, 45, 480)
    assert (loops.same_call.times, loops.same_call.window, loops.any_two, loops.cycle_rounds) == (3, 5, True, 1)
    assert [(budget.scope, budget.tokens) for budget in policy.budgets] == [("session", 150_000)]
    assert [f"{rate.scope}: {rate.spell()}" for rate in policy.rates] == [
        "session: 8,000 tokens per minute",
        "user: 8 concurrent sessions",
    ]
    assert policy.degrade.recover_after == 300


def test_every_target_of_the_strict_preset_has_a_price():
    policy = parse("preset: strict")
    prices = PriceBook({}, policy.fallback_price)
    targets = {target.model for target in policy.degrade.models.values()}
    assert [model for model in targets if prices.find(model, "", time.time()).is_fallback] == []


def test_a_list_replaces_the_presets_and_a_section_merges_with_it():
    policy = parse("preset: strict\nrates: []\nloops: {max_turns: 5}")
    assert (policy.rates, policy.loops.max_turns, policy.loops.cycle_rounds) == ((), 5, 1)


@pytest.mark.parametrize(
    "source",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n").encode(),
        CLEAN.replace("strict", "Strict").replace("user", "USER").replace("day", "Day").encode(),
        CLEAN.replace("150000", "150k").replace("usd: 50", "usd: $50").encode(),
        CLEAN.replace("150000", "'150,000'").encode(),
        (CLEAN + "prices:\n#  none yet\n").encode(),
    ],
)
def test_a_file_as_people_write_it_reads_like_a_clean_one(source):
    assert parse_policy(source) == parse(CLEAN)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("budget: []", "budget: unknown key; did you mean `budgets`?"),
        ("budgets: [{scope: user, usd: 5, pre: day}]", "budgets[0].pre: unknown key; did you mean `per`?"),
        ("budgets: [{scope: users, usd: 5}]", "budgets[0].scope: "),
        ("budgets: [{scope: user}]", "budgets[0]: give exactly one of `tokens` and `usd`"),
        ("budgets: [{scope: user, tokens: lots}]", "budgets[0].tokens: cannot read 'lots'"),
        ("budgets: [{scope: user, usd: -1}]", "budgets[0].usd: "),
        ("budgets: [{scope: user, usd: .nan}]", "budgets[0].usd: "),
        ("budgets: [{scope: user, tokens: 150,000}]", "quotes"),
        ("budgets: {scope: user, usd: 5}", "budgets: expected a list"),
        ("rates: [{scope: user, tokens: 5}]", "rates[0]: a rate of tokens needs `per`"),
        ("mode: shadow\nmode: enforce", "line 2, column 1: `mode` is given twice"),
        ("timezone: Mars/Olympus", "timezone: unknown time zone"),
        ("upstreams: {llm.example: {provider: opnai}}", "upstreams.llm.example.provider: "),
        ("budgets:\n\t- {scope: user, usd: 5}", "line 2, column 1"),
        ("preset:\xa0strict\nmode: shadow", "no-break spaces"),
        ("- a list", "expected keys"),
        ("[" * 5000, "unreadable YAML"),
        ("#" * 2**21, "1 MB at most"),
        ("overrides: [{when: {agent: a}, budgets: [{scope: session, usd: 99}]}]", "overrides[0] loosens budgets"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named_with_its_key(text, complaint):
    with pytest.raises(PolicyError) as caught:
        parse(text)
    assert complaint in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "overrides: [{when: {agent: a}, trusted: true, budgets: [{scope: session, usd: 99}]}]",
        "identity: {agent: {jwt_claim: sub}}\noverrides: [{when: {agent: a}, budgets: [{scope: session, usd: 99}]}]",
    ],
)
def test_a_trusted_override_may_loosen(text):
    policy = parse(text)
    assert [budget.usd for budget in policy.overridden(policy.overrides).budgets] == [99]


def test_an_override_that_a_client_selects_cannot_undo_a_trusted_one():
    trusted = "{when: {team: t}, trusted: true, loops: {max_turns: 5}}"
    policy = parse(f"preset: strict\noverrides: [{trusted}, {{when: {{agent: a}}, loops: {{max_turns: 10}}}}]")
    assert policy.overridden(policy.overrides).loops.max_turns == 5


@pytest.mark.parametrize(("text", "status", "said"), [(CLEAN, 0, "50.00 USD per day"), ("mod: shadow", 1, "`mode`")])
def test_check(tmp_path, text, status, said):
    (tmp_path / "policy.yaml").write_text(text)
    result = CliRunner().invoke(main, ["check", str(tmp_path / "policy.yaml")])
    assert result.exit_code == status
    assert said in result.output
