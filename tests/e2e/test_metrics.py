"""Metrics, call records and the dashboard, from two workers that carry the demo's looping and healthy agents."""

import json
import re
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
from redis import Redis

from tests.support.gateway import new_id, question, running_gateway
from tests.support.stack import eventually
from tests.support.telemetry import needs, samples_in, total_of
from tests.support.upstream import call
from tokenbrake.local.demo.agent import run_agent
from tokenbrake.local.demo.scenes import SCENES, play_model
from tokenbrake.local.processes import LOOPBACK, Process, claim_port, listens
from tokenbrake.local.provider import Bill, ToolUse
from tokenbrake.telemetry import metrics

FILES = Path(__file__).parents[2] / "helm/tokenbrake/files"
POLICY = {"budgets": [{"scope": "api_key", "usd": 50}, {"scope": "session", "tokens": 20_000, "mode": "shadow"}]}
TOOLS = [{"type": "function", "function": {"name": "search", "parameters": {"type": "object"}}}]


@pytest.fixture(scope="module")
def gateway():
    with running_gateway(POLICY, workers=2) as gateway:
        yield gateway


def rise_since(gateway):
    before = gateway.metrics()
    return lambda name, **labels: total_of(gateway.metrics(), name, **labels) - total_of(before, name, **labels)


def call_lines(gateway, session, count):
    def lines():
        found = [line for line in gateway.stack.log() if line["event"] == "call" and line["session"] == session]
        return len(found) >= count and found

    return eventually(lines)


def test_two_workers_add_up_to_the_providers_bill(gateway):
    rise, session, gateway.provider.bill = rise_since(gateway), new_id(), Bill()
    gateway.answer_with(input_tokens=2000, cache_read=1024, tokens=30)
    for turn in range(40):
        gateway.post(question(stream=turn % 3 == 0), session, headers={"x-agent-id": "adder"})
    usd = gateway.ledger(session, 40)["usd"]
    assert rise("tokens_total", agent="adder", model="gpt-4o") == gateway.provider.bill.total
    assert rise("tokens_total", kind="cache_read") == 40 * 1024
    assert rise("spend_usd_total") == pytest.approx(usd)
    assert rise("calls_total") == rise("added_latency_seconds_count") == len(call_lines(gateway, session, 40)) == 40
    counts = gateway.stack.folder.glob("tokenbrake-metrics-*/counter_*")
    assert [b"adder" in each.read_bytes() for each in counts] == [True, True]
    eventually(lambda: total_of(gateway.metrics(), "store_up") == 1)


def test_no_label_holds_an_id_or_unchecked_text(gateway):
    rise, mark = rise_since(gateway), new_id()
    gateway.answer_with(tokens=5)
    for n in range(10):
        names = {f"x-{scope}-id": f"{mark} {n}" for scope in ("session", "user", "team", "agent")}
        assert gateway.post(question(model=f"{mark}-{n}"), headers=names).status == 200
        gateway.post({}, path=f"/v1/{mark}/{n}")
    assert mark not in gateway.metrics()
    assert rise("unpriced_calls_total") == rise("unmetered_calls_total", endpoint="other") == 10
    assert rise("tokens_total", model="unpriced", agent="other", kind="output") == 50


def test_a_call_has_one_record_in_the_log_and_in_its_timeline(gateway):
    session, trace = new_id(), "4bf92f3577b34da6a3ce929d0e0e4736"
    gateway.answer_with(input_tokens=1000, tool_calls=[ToolUse("search")], model="gpt-4o-2024-08-06", latency=0.02)
    names = {"x-user-id": "ann", "x-agent-id": "coder", "x-agent-version": "1.4", "x-parent-agent-id": "planner"}
    first = question(tools=TOOLS)
    for body in (first, first, question(tools=TOOLS)):
        gateway.post(body, session, headers={**names, "traceparent": f"00-{trace}-00f067aa0ba902b7-01"})
    usd = gateway.ledger(session, 3)["usd"]
    lines = sorted(call_lines(gateway, session, 3), key=lambda line: line["time"])
    timeline = call(f"{gateway.stack.admin_url}/api/sessions/{session}/timeline", None, gateway.stack.admin_headers)
    expected = {"user": "ann", "agent": "coder", "agent_version": "1.4", "parent": "planner", "trace_id": trace}
    expected |= {"model_asked": "gpt-4o", "model_served": "gpt-4o-2024-08-06", "tools": ["search"], "action": "allow"}
    for records in (lines, json.loads(timeline.body)["calls"]):
        assert [{name: each[name] for name in expected} for each in records] == [expected] * 3
        assert sum(each["usd"] for each in records) == pytest.approx(usd)
        assert records[0]["history_hash"] == records[1]["history_hash"] != records[2]["history_hash"]
        assert records[0]["duration_ms"] >= records[0]["first_byte_ms"] >= 19


def test_a_call_that_never_gets_a_session_is_logged_and_counted(gateway):
    rise = rise_since(gateway)
    assert gateway.post(b"{not json").status == 400
    assert rise("rejected_calls_total", reason="malformed_request") == 1
    eventually(lambda: [line for line in gateway.stack.log() if line["event"] == "call rejected"])


def test_half_a_character_in_a_name_loses_no_record(gateway):
    session = new_id()
    gateway.answer_with(tokens=5, model="gpt-4o\ud83d", tool_calls=[ToolUse("search\ud83d")])
    assert gateway.post(question(model="gpt-4o\ud83d", tools=TOOLS), session).status == 200
    assert call_lines(gateway, session, 1)[0]["output"] == gateway.ledger(session)["usage"]["output"] > 0


def test_no_prompt_argument_result_or_key_is_kept(gateway):
    session, user = new_id(), new_id()
    secrets = {
        name: f"{name}{new_id()}" for name in ("system", "prompt", "reply", "argument", "result", "key", "query")
    }
    gateway.answer_with(text=secrets["reply"], tool_calls=[ToolUse("search", {"for": secrets["argument"]})])
    messages = [{"role": "system", "content": secrets["system"]}, {"role": "user", "content": secrets["prompt"]}]
    body = {"model": "gpt-4o", "messages": messages, "tools": TOOLS}
    headers = {"authorization": f"Bearer {secrets['key']}", "x-user-id": user}
    path = f"/v1/chat/completions?key={secrets['query']}"
    gateway.post(json.dumps(body).encode()[:-1], session, path, headers)
    gateway.post(body, None, path, headers)
    while (reply := gateway.post(body, session, path, headers)).headers["x-tokenbrake-action"] in ("allow", "nudge"):
        message = json.loads(reply.body)["choices"][0]["message"]
        messages += [
            message,
            {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": secrets["result"]},
        ]
    eventually(
        lambda: [line for line in gateway.stack.log() if line.get("severity") == "p2" and line["session"] == session]
    )

    with Redis.from_url(gateway.stack.redis_url) as redis:
        redis.config_set("rdbcompression", "no")
        redis.save()
        assert 0 < redis.ttl(*redis.keys(f"*timeline:{session}")) <= 8 * 86400
    # The append-only file also holds whatever was written and has gone since.
    stored = b"".join(each.read_bytes() for each in gateway.stack.redis.folder.rglob("*") if each.is_file())
    kept = {"Redis": stored.decode("latin-1"), "the log": gateway.stack.sidecar.output()}
    assert all(user in text for text in kept.values())
    kept["the metrics"] = gateway.metrics()
    assert not [(name, place) for name, secret in secrets.items() for place, text in kept.items() if secret in text]


def test_the_docs_list_every_metric():
    documented = set(re.findall(r"^\| `(tokenbrake_\w+)`", (FILES.parents[2] / "docs/metrics.md").read_text(), re.M))
    assert set(re.findall(r"^# TYPE (\w+)", metrics.render().decode(), re.M)) == documented


@pytest.fixture
def prometheus(gateway, tmp_path):
    target = {"targets": [gateway.stack.admin_url.removeprefix("http://")], "labels": {"namespace": "ai"}}
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "500ms"},
        "rule_files": [str(FILES / "rules.yaml")],
        "scrape_configs": [{"job_name": "tokenbrake", "static_configs": [target]}],
    }
    (tmp_path / "prometheus.yaml").write_text(json.dumps(config))
    port = claim_port()
    options = [f"--config.file={tmp_path}/prometheus.yaml", f"--storage.tsdb.path={tmp_path}/data"]
    process = Process(
        "Prometheus", ["prometheus", *options, f"--web.listen-address={LOOPBACK}:{port}"], tmp_path / "log"
    )

    def get(path, **query):
        reply = call(f"http://{LOOPBACK}:{port}/api/v1/{path}?{urlencode(query)}", None)
        assert reply.status == 200, (query, reply.body)
        return json.loads(reply.body)["data"]

    process.start()
    try:
        process.wait_until(lambda: listens((LOOPBACK, port)))
        process.wait_until(lambda: call(f"http://{LOOPBACK}:{port}/-/ready", None).status == 200)
        yield get
    finally:
        process.kill()


@needs("prometheus")
def test_every_query_of_the_dashboard_and_the_rules_finds_data(gateway, prometheus):
    def values(query):
        for name, value in {"$namespace": "ai", "$agent": ".*", "$__rate_interval": "5m", "$__range": "6h"}.items():
            query = query.replace(name, value)
        # Today's data is what a comparison with the past will find in so many days.
        days = re.search(r"offset (\d)d", query)
        found = prometheus("query", query=query, time=time.time() + (86400 * int(days[1]) if days else 0))["result"]
        return [float(series["value"][1]) for series in found if series["value"][1] != "NaN"]

    with Redis.from_url(gateway.stack.redis_url) as redis:
        redis.config_set("maxmemory", "1gb")
    eventually(lambda: values("tokenbrake_store_up"))
    gateway.provider.script = play_model
    for scene in SCENES:
        if scene.team != "research":
            list(run_agent(scene, gateway.url))
    gateway.post({}, path="/v1/images/generations")

    dashboard = json.loads((FILES / "dashboard.json").read_text())
    panels = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    queries = {panel["title"]: [each["expr"] for each in panel["targets"]] for panel in panels}
    spent = total_of(gateway.metrics(), "spend_usd_total")
    eventually(
        lambda: values(queries["Spend"][0]) == [pytest.approx(spent)] and values("tokenbrake_unmetered_calls_total")
    )
    eventually(lambda: values("tokenbrake_store_memory_limit_bytes > 0"))
    assert not [query for panel in queries.values() for query in panel if not values(query)]
    assert values(queries["Refused"][0]) == [total_of(gateway.metrics(), "calls_total", action="refuse")]
    for variable in dashboard["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        assert prometheus(f"label/{label}/values", **{"match[]": metric})

    rules = [rule for group in prometheus("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    read = {name for rule in rules for name in re.findall(r"(?<!:)\btokenbrake_\w+", rule["query"])}
    assert read <= {sample.name for sample in samples_in(gateway.metrics())}
