"""Input and usage that stay with the provider: background jobs, chained responses and conversations."""

import openai
import pytest

from tests.support.gateway import new_id, total
from tests.support.stack import eventually
from tokenbrake.local.provider import prose


@pytest.fixture
def client(gateway):
    with openai.OpenAI(base_url=f"{gateway.url}/v1", api_key=new_id()) as client:
        yield client


def create(client, **fields):
    """The response, and the session that it was charged to."""
    raw = client.responses.with_raw_response.create(**{"model": "gpt-4o", "input": prose(20), **fields})
    return raw.parse(), raw.headers["x-tokenbrake-session"]


def test_a_job_is_held_while_it_runs_and_charged_once_however_often_it_is_fetched(gateway, client):
    gateway.answer_with(tokens=70, latency=0.5)
    job, session = create(client, background=True, max_output_tokens=500)
    assert client.responses.retrieve(job.id).status == "in_progress"
    assert gateway.record(session)["held_tokens"] > 500
    assert total(gateway.record(session)) == 0

    eventually(lambda: client.responses.retrieve(job.id).status == "completed")
    for _ in range(3):
        assert client.responses.retrieve(job.id).usage.output_tokens == 70
    record = gateway.ledger(session)
    assert (record["calls"], total(record)) == (1, gateway.provider.bill.total)


def test_fetching_an_ordinary_response_costs_nothing(gateway, client):
    response, session = create(client)
    assert client.responses.retrieve(response.id).usage == response.usage
    record = gateway.ledger(session)
    assert (record["calls"], total(record)) == (1, gateway.provider.bill.total)


def test_a_jobs_hold_keeps_its_room_from_other_calls(gateway, client):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 1000}], "holds": {"wait": 0}})
    gateway.answer_with(latency=60)
    named = {"x-session-id": new_id()}
    create(client, background=True, max_output_tokens=900, extra_headers=named)
    with pytest.raises(openai.RateLimitError, match="calls in flight"):
        create(client.with_options(max_retries=0), background=True, max_output_tokens=900, extra_headers=named)


def test_a_job_whose_stream_is_dropped_is_charged_by_the_fetch(gateway, client):
    gateway.answer_with(tokens=400, gap=0.01)
    session = new_id()
    call = {"model": "gpt-4o", "input": prose(20), "extra_headers": {"x-session-id": session}}
    with client.responses.create(**call, background=True, stream=True) as events:
        job = next(events).response
    eventually(lambda: not gateway.provider.in_flight)
    usage = client.responses.retrieve(job.id).usage
    eventually(lambda: client.responses.retrieve(job.id) and not gateway.record(session)["held_tokens"])
    assert total(gateway.record(session)) == usage.total_tokens


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_the_history_that_the_provider_keeps_counts_against_the_cap(gateway, client, link):
    gateway.use_policy({"budgets": [{"scope": "session", "tokens": 5000}], "holds": {"unseen_input_tokens": 100}})
    gateway.answer_with(tokens=600)
    chain = {link: client.conversations.create().id} if link == "conversation" else {}
    sessions = []

    def talk():
        for _ in range(10):
            response, session = create(client, **chain)
            sessions.append(session)
            if link == "previous_response_id":
                chain[link] = response.id

    with pytest.raises(openai.RateLimitError, match="session budget"):
        talk()
    assert len(sessions) == 3
    assert len(set(sessions)) == 1
    assert total(gateway.ledger(sessions[0], 3)) == gateway.provider.bill.total <= 5000
