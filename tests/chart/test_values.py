"""What the values render, and which are refused."""

import json
import re

import pytest
import yaml

from tests.chart.helm import ATTACHMENTS, CHART, GATEWAY_PROBE, CommandError, pod_spec, render, run

pytestmark = pytest.mark.cluster

DOCUMENTED = [
    pytest.param(block, id=f"{page.stem}-{index}")
    for page in sorted([*CHART.parents[1].glob("docs/*.md"), CHART.parents[1] / "README.md"])
    for index, block in enumerate(re.findall(r"```yaml\n(# values\.yaml.*?)```", page.read_text(), re.DOTALL))
]


def test_the_chart_lints():
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "--set", "image.repository=tokenbrake")


@pytest.mark.parametrize("block", DOCUMENTED)
def test_values_in_the_docs_render(block):
    assert render(yaml.safe_load(block)).one("Deployment")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "image.repository is required"),
        ({"replica": 3}, "replica"),
        ({"failOpen": "no"}, "failOpen"),
        ({"redis": {"url": "localhost:6379"}}, "url"),
        ({"istio": {"egress": {"enabled": True, "hosts": ["https://api.openai.com"]}}}, "hosts"),
        ({"istio": {"gateway": {"enabled": True}}} | GATEWAY_PROBE, "virtualHosts is required"),
        (ATTACHMENTS["istio-gateway"] | {"test": {}}, "test.urls is required"),
        ({"envoyGateway": {"enabled": True, "gateway": {"name": "a"}}} | GATEWAY_PROBE, "routes.names is required"),
        ({"envoyGateway": {"enabled": True, "routes": {"names": ["a"]}}} | GATEWAY_PROBE, "gateway.name is required"),
        (ATTACHMENTS["same-pod"] | ATTACHMENTS["istio-egress"], "without the other attachments"),
    ],
)
def test_wrong_values_are_refused_with_the_cause(values, cause):
    with pytest.raises(CommandError, match=cause):
        render(values)


def test_egress_adds_verified_tls_to_each_host_and_blocks_the_direct_way():
    manifest, hosts = render(ATTACHMENTS["istio-egress"]), ["api.openai.com", "api.anthropic.com"]
    for namespace in ("agents", "batch"):

        def specs(kind, namespace=namespace):
            return [each["spec"] for each in manifest.all(kind) if each["metadata"]["namespace"] == namespace]

        entries = {host: spec for spec in specs("ServiceEntry") for host in spec["hosts"]}
        rules = {spec["host"]: spec["trafficPolicy"]["portLevelSettings"] for spec in specs("DestinationRule")}
        blocks = {spec["hosts"][0]: spec["tls"][0] for spec in specs("VirtualService")}
        [doctor] = [pod["containers"][0]["args"] for pod in specs("Pod")]
        for host in hosts:
            assert {"name": "http", "number": 80, "targetPort": 443, "protocol": "HTTP"} in entries[host]["ports"]
            tls = {"mode": "SIMPLE", "sni": host, "subjectAltNames": [host]}
            assert rules[host] == [{"port": {"number": 80}, "tls": tls}]
            assert blocks[host]["match"] == [{"port": 443, "sniHosts": [host], "sourceLabels": {"llm": "true"}}]
            nowhere = entries[blocks[host]["route"][0]["destination"]["host"]]
            assert (nowhere["resolution"], nowhere.get("endpoints")) == ("STATIC", None)
            assert {f"http://{host}", f"--blocked=https://{host}"} <= set(doctor)


@pytest.mark.parametrize(
    ("attachment", "namespaces"),
    [
        ("plain", []),
        ("istio-egress", ["agents", "batch"]),
        ("istio-gateway", ["istio-system"]),
        ("envoy-gateway", ["envoy-gateway-system"]),
    ],
)
def test_only_the_proxies_namespaces_reach_the_grpc_port(attachment, namespaces):
    rules = render(ATTACHMENTS[attachment]).one("NetworkPolicy", "tokenbrake")["spec"]["ingress"]
    [[peer]] = [rule["from"] for rule in rules if {"port": 9002} in rule["ports"]]
    assert peer["namespaceSelector"]["matchExpressions"][0]["values"] == ["brakes", *namespaces]


def test_an_outside_redis_replaces_the_bundled_one_and_its_url_stays_in_the_secret():
    manifest = render({"redis": {"url": "rediss://:hunter2@redis.example.com"}})
    assert not [each for each in manifest if each["metadata"]["name"].endswith("-redis")]
    assert "hunter2" not in json.dumps([each for each in manifest if each["kind"] != "Secret"])


def test_with_existing_secrets_nothing_is_random():
    values = {"admin": {"existingSecret": "tokens"}, "redis": {"existingSecret": "store"}}
    manifest = render(values)
    assert manifest == render(values)
    sources = [
        each["valueFrom"]["secretKeyRef"] for each in pod_spec(manifest.one("Deployment"))["containers"][0]["env"]
    ]
    assert {("tokens", "admin-token"), ("store", "redis-password")} <= {(each["name"], each["key"]) for each in sources}


def test_a_new_policy_restarts_no_pod():
    assert render({"policy": {"preset": "strict"}}).one("Deployment") == render().one("Deployment")


def test_monitoring_carries_the_dashboard_and_an_alert_on_the_memory_of_redis():
    manifest = render({"monitoring": {"dashboard": True, "prometheusRule": True, "serviceMonitor": True}})
    assert json.loads(manifest.one("ConfigMap", "tokenbrake-dashboard")["data"]["tokenbrake.json"])["panels"]
    assert "tokenbrake_store_memory_used_bytes" in json.dumps(manifest.one("PrometheusRule")["spec"]["groups"])
    wanted = manifest.one("ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    scraped = [
        each["metadata"]["name"] for each in manifest.all("Service") if wanted <= each["metadata"]["labels"].items()
    ]
    assert scraped == ["tokenbrake"]
