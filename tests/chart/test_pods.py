"""The chart's containers, run with their rendered arguments, environment, volumes and probes."""

import json
import signal

import pytest
import redis
import trustme

from tests.chart.helm import render
from tests.chart.pods import LocalPods
from tests.support.stack import RedisServer, eventually
from tests.support.upstream import call, recording_upstream

pytestmark = pytest.mark.cluster

# The recording upstream bills 11 tokens a call.
POLICY = {"budgets": [{"scope": "session", "tokens": 40}, {"scope": "team", "tokens": 25_000_000_000}]}
SESSION = {"x-session-id": "one"}


def outcome(process):
    return process.wait(30), process.output()


def test_the_default_install_passes_its_helm_tests_only_while_redis_is_there():
    with LocalPods(render({"policy": POLICY})) as pods:
        store = pods.start("StatefulSet", "tokenbrake-redis")
        pods.start("Deployment", "tokenbrake")

        status, output = outcome(pods.start("Pod", "tokenbrake-check"))
        assert (status, "25,000,000,000 tokens" in output) == (0, True), output
        status, output = outcome(pods.start("Pod", "tokenbrake-doctor"))
        assert (status, "the sidecar reaches Redis" in output) == (0, True), output

        store.kill()
        status, output = outcome(pods.start("Pod", "tokenbrake-doctor"))
        assert (status, "cannot reach Redis" in output) == (1, True), output


def test_a_bad_policy_fails_its_helm_test():
    with LocalPods(render({"policy": {"budget": []}})) as pods:
        status, output = outcome(pods.start("Pod", "tokenbrake-check"))
    assert status == 1
    assert "budget: unknown key" in output


def test_the_bundled_redis_wants_its_password_never_evicts_and_keeps_its_data():
    with LocalPods(render()) as pods:
        server, url = pods.start("StatefulSet", "tokenbrake-redis"), pods.url(6379).replace("http", "redis")
        with redis.from_url(url) as stranger, pytest.raises(redis.AuthenticationError):
            stranger.ping()
        with redis.from_url(url, password=pods.secret("redis-password"), decode_responses=True) as client:
            assert client.info("memory")["maxmemory_policy"] == "noeviction"
            client.set("spent", "12")
            server.kill()
            pods.start("StatefulSet", "tokenbrake-redis")
            assert client.get("spent") == "12"


def test_the_same_pod_gateway_caps_a_session_over_its_socket_and_fails_closed(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with recording_upstream(authority.issue_cert("localhost")) as upstream, RedisServer(tmp_path / "redis") as store:
        values = {
            "policy": POLICY,
            "samePod": {"enabled": True, "upstream": f"{upstream.url}/v1"},
            "redis": {"url": store.url},
            "extraEnv": [{"name": "SSL_CERT_FILE", "value": str(tmp_path / "ca.pem")}],
        }
        with LocalPods(render(values)) as pods:
            sidecar, url = pods.start("Deployment", "tokenbrake"), f"{pods.url(8080)}/v1/chat/completions"
            assert "--listen=unix:" in " ".join(map(str, sidecar.command))
            assert outcome(pods.start("Pod", "tokenbrake-doctor"))[0] == 0

            replies = [call(url, headers=SESSION) for _ in range(6)]
            assert (replies[0].status, replies[-1].status) == (200, 429)
            assert replies[-1].headers["x-tokenbrake-reason"] == "budget_spent"

            record = f"{pods.url(9090)}/api/sessions/{replies[0].headers['x-tokenbrake-session']}"
            token = {"authorization": f"Bearer {pods.secret('admin-token')}"}
            eventually(lambda: json.loads(call(record, None, token).body)["calls"] == len(upstream.calls))
            assert call(record, None).status == 401

            served = len(upstream.calls)
            sidecar.signal(signal.SIGTERM)
            assert sidecar.wait(30) == 0
            assert call(url).status == 500
            assert len(upstream.calls) == served


@pytest.mark.parametrize("values", [{"failOpen": True}, {"policy": {"mode": "shadow"}}], ids=["failOpen", "shadow"])
def test_calls_pass_without_a_sidecar_when_asked(values):
    with (
        recording_upstream() as upstream,
        LocalPods(render({"samePod": {"enabled": True, "upstream": upstream.url}} | values)) as pods,
    ):
        pods.start("Deployment", "tokenbrake").kill()
        assert call(f"{pods.url(8080)}/v1/chat/completions").status == 200
