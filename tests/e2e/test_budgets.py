import json
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.support.gateway import new_id, question, total
from tests.support.stack import eventually


def budgets(*entries, **keys):
    return {"budgets": list(entries), **keys}


def is_final(reply):
    return (reply.status, reply.headers.get("x-should-retry"), reply.headers.get("retry-after")) == (429, "false", None)


def message(reply):
    return json.loads(reply.body)["error"]["message"]


def test_a_call_that_needs_no_change_passes_byte_for_byte(gateway):
    body = b'{ "model":"gpt-4o",\n "max_tokens":20, "messages":[{"role":"user","content":"caf\\u00e9"}], "x":1.50 }'
    reply = gateway.post(body, new_id(), headers={"x-other": "kept"})
    assert (reply.status, reply.headers["x-tokenbrake-action"]) == (200, "allow")
    assert (gateway.provider.calls[0].raw, gateway.provider.calls[0].headers["x-other"]) == (body, "kept")
    assert reply.headers["x-tokenbrake-remaining"] == "usd=50.000000; scope=session"


def test_a_burst_cannot_spend_past_the_cap(gateway):
    gateway.use_policy(budgets({"scope": "user", "tokens": 4000}, holds={"wait": "200ms"}))
    gateway.answer_with(tokens=300, latency=0.3)
    user = {"x-user-id": new_id()}
    with ThreadPoolExecutor(40) as pool:
        replies = list(pool.map(lambda _: gateway.post(question(100, max_tokens=300), headers=user), range(40)))
    assert {reply.status for reply in replies} == {200, 429}
    assert 3200 <= gateway.provider.bill.total <= 4000


def test_the_last_of_a_budget_is_usable_and_then_the_refusal_is_final(gateway):
    gateway.use_policy(budgets({"scope": "session", "tokens": 1000}))
    gateway.answer_with(tokens=600)
    session = new_id()
    replies = [gateway.post(question(max_tokens=800), session) for _ in range(3)]
    assert [reply.headers["x-tokenbrake-action"] for reply in replies] == ["allow", "clamp", "refuse"]
    assert is_final(replies[2])
    assert replies[2].headers["x-tokenbrake-session"] == session
    assert "session budget of 1,000 tokens" in message(replies[2])
    assert total(gateway.ledger(session, 2)) == gateway.provider.bill.total == 1000


def test_room_that_other_calls_hold_gives_a_passing_refusal(gateway):
    gateway.use_policy(budgets({"scope": "session", "tokens": 1000}, holds={"wait": 0}))
    gateway.answer_with(latency=1)
    session = new_id()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.post, question(max_tokens=900), session)
        eventually(lambda: gateway.provider.calls)
        second = gateway.post(question(max_tokens=900), session)
    assert (first.result().status, second.status) == (200, 429)
    assert (second.headers["x-tokenbrake-reason"], second.headers["retry-after"]) == ("budget_busy", "1")


@pytest.mark.parametrize(("tokens", "cap"), [(10**7, None), (50_000, 8192)])
def test_a_call_with_no_cap_gets_one_only_when_the_budget_is_tight(gateway, tokens, cap):
    gateway.use_policy(budgets({"scope": "session", "tokens": tokens}))
    gateway.post(question(), new_id())
    assert gateway.provider.calls[0].output_cap == cap


def test_every_choice_is_held(gateway):
    gateway.use_policy(budgets({"scope": "session", "tokens": 1000}))
    gateway.answer_with(tokens=500)
    gateway.post(question(max_tokens=500, n=4), new_id())
    assert 990 <= gateway.provider.bill.total <= 1000


@pytest.mark.parametrize("scope", ["user", "team", "agent", "api_key"])
def test_each_id_has_its_own_budget_across_sessions(gateway, scope):
    gateway.use_policy(budgets({"scope": scope, "tokens": 100, "per": "month"}))
    gateway.answer_with(tokens=100)
    header = "authorization" if scope == "api_key" else f"x-{scope}-id"
    first, other = {header: new_id()}, {header: new_id()}
    replies = [gateway.post(question(), new_id(), headers=headers) for headers in (first, first, other)]
    assert [reply.status for reply in replies] == [200, 429, 200]
    assert "resets at" in message(replies[1])


def test_callers_with_no_id_share_a_bucket(gateway):
    gateway.use_policy(budgets({"scope": "team", "tokens": 100}, identity={"tenant": {"header": "x-tenant"}}))
    gateway.answer_with(tokens=100)
    tenant = {"x-tenant": new_id()}
    assert [gateway.post(question(), new_id(), headers=tenant).status for _ in range(2)] == [200, 429]


def test_a_free_model_stays_usable_when_the_money_is_spent(gateway):
    gateway.use_policy(budgets({"scope": "session", "usd": 0.001}, prices={"local": {"input": 0, "output": 0}}))
    gateway.answer_with(tokens=500)
    session = new_id()
    statuses = [gateway.post(question(model=model), session).status for model in ("gpt-4o", "gpt-4o", "local")]
    assert statuses == [200, 429, 200]


@pytest.mark.parametrize(
    ("asked", "answer", "usd"),
    [
        ("gpt-4o", {"cache_read": 60_000}, 0.04 * 2.5 + 0.06 * 1.25),
        ("gpt-4o", {"model": "gpt-4o-mini-2024-07-18"}, 0.1 * 0.15),
        ("a-model-that-nobody-prices", {}, 0.1 * 15),
    ],
)
def test_the_bill_follows_the_reply(gateway, asked, answer, usd):
    gateway.answer_with(input_tokens=100_000, tokens=1, **answer)
    session = new_id()
    gateway.post(question(model=asked, max_tokens=5), session)
    assert gateway.ledger(session)["usd"] == pytest.approx(usd, abs=1e-4)


def test_a_provider_error_costs_nothing(gateway):
    gateway.answer_with(status=500)
    session = new_id()
    assert gateway.post(question(), session).status == 500
    assert total(gateway.ledger(session)) == gateway.ledger(session)["usd"] == 0


def test_the_status_of_final_refusals_is_configurable(gateway):
    gateway.use_policy(budgets({"scope": "session", "tokens": 1}, refusal_status=400))
    client = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="key")
    with client, pytest.raises(openai.BadRequestError, match="session budget"):
        client.chat.completions.create(**question())


def test_a_session_earns_its_budget_while_steady_and_never_passes_the_ceiling(gateway):
    adaptive = {"scope": "session", "tokens": 3000, "start": 500}
    gateway.use_policy(budgets(adaptive, burn={"within": "1ms"}))
    gateway.answer_with(tokens=100)
    session = new_id()
    replies = [gateway.post(question(100, max_tokens=100), session) for _ in range(20)]
    assert 2800 <= gateway.provider.bill.total <= 3000
    assert is_final(replies[-1])


def test_a_session_that_burns_fast_earns_no_more(gateway):
    gateway.use_policy(budgets({"scope": "session", "tokens": 3000, "start": 500}))
    gateway.answer_with(tokens=100)
    session = new_id()
    replies = [gateway.post(question(100, max_tokens=100), session) for _ in range(5)]
    assert gateway.provider.bill.total <= 500
    assert replies[-1].headers["x-tokenbrake-reason"] == "budget_unearned"
    assert int(replies[-1].headers["retry-after"]) <= 60


def test_an_override_applies_only_to_the_calls_that_it_selects(gateway):
    gateway.use_policy({"overrides": [{"when": {"agent": "faq-*"}, "budgets": [{"scope": "session", "tokens": 5}]}]})
    statuses = [gateway.post(question(), new_id(), headers={"x-agent-id": name}).status for name in ("faq-1", "coder")]
    assert statuses == [429, 200]
