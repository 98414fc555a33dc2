"""Real Helm against a real API server."""

import os
from base64 import b64decode

import pytest
import yaml

from tests.chart.cluster import running_cluster
from tests.chart.helm import ATTACHMENTS, CommandError, pod_spec, render

pytestmark = pytest.mark.cluster

OPTIONS = {
    "autoscaling": {"enabled": True},
    "monitoring": {"dashboard": True, "labels": {"release": "prometheus"}},
    "policy": {"budgets": [{"scope": "user", "usd": 5, "per": "day"}]},
    "extraEnv": [{"name": "SSL_CERT_FILE", "value": "/authority/ca.pem"}],
    "extraVolumes": [{"name": "authority", "configMap": {"name": "authority"}}],
    "extraVolumeMounts": [{"name": "authority", "mountPath": "/authority"}],
}
OWN_KINDS = {
    "plain": set(),
    "same-pod": set(),
    "istio-egress": {"EnvoyFilter", "ServiceEntry", "DestinationRule", "VirtualService"},
    "istio-gateway": {"EnvoyFilter"},
    "envoy-gateway": {"EnvoyExtensionPolicy", "ClientTrafficPolicy", "BackendTrafficPolicy", "ReferenceGrant"},
}
COMMON_KINDS = {"Deployment", "StatefulSet", "Service", "ConfigMap", "Secret", "NetworkPolicy", "Pod"}
COMMON_KINDS |= {"PodDisruptionBudget", "ServiceMonitor", "PrometheusRule"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_namespaces("brakes", "agents", "batch", "gateways", "istio-system")
        yield cluster


def pods(manifest):
    """The test hooks, and the pods that controllers would make."""
    made = []
    for owner in manifest.all("Deployment") + manifest.all("StatefulSet"):
        claims = [claim["metadata"]["name"] for claim in owner["spec"].get("volumeClaimTemplates", [])]
        volumes = [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]
        spec = pod_spec(owner) | {"volumes": pod_spec(owner).get("volumes", []) + volumes}
        metadata = owner["metadata"] | owner["spec"]["template"]["metadata"]
        made.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    return made + manifest.all("Pod")


def secrets(cluster, namespace):
    return {key: b64decode(value) for key, value in cluster.get(namespace, "secret/tokenbrake")["data"].items()}


@pytest.mark.parametrize("name", ATTACHMENTS)
def test_an_attachment_installs_and_upgrades_with_restricted_pods(cluster, name):
    cluster.add_namespaces(name)
    _, installed = cluster.release("install", name, ATTACHMENTS[name])
    assert {each["kind"] for each in installed} == COMMON_KINDS | OWN_KINDS[name]
    assert cluster.get(name, "deployment/tokenbrake")["spec"]["replicas"] == 2
    cluster.create(pods(installed), "--dry-run=server")
    made = secrets(cluster, name)
    assert len(made["admin-token"]) == len(made["redis-password"]) == 40
    assert made["admin-token"] != made["redis-password"]

    _, upgraded = cluster.release("upgrade", name, ATTACHMENTS[name] | OPTIONS)
    cluster.create(pods(upgraded), "--dry-run=server")
    assert secrets(cluster, name) == made
    assert yaml.safe_load(cluster.get(name, "configmap/tokenbrake")["data"]["policy.yaml"]) == OPTIONS["policy"]

    # Helm 3 lets the API server drop unknown fields, so they are checked apart.
    copies = [each | {"metadata": each["metadata"] | {"name": f"copy-{i}"}} for i, each in enumerate(upgraded)]
    cluster.create(copies, "--dry-run=server")


def test_the_api_server_does_refuse_a_pod_that_is_not_restricted(cluster):
    with pytest.raises(CommandError, match='violates PodSecurity "restricted'):
        cluster.create(pods(render({"podSecurityContext": {"seccompProfile": None}})), "--dry-run=server")


@pytest.mark.skipif(not os.environ.get("TOKENBRAKE_CRDS"), reason="needs the real CRDs")
def test_the_api_server_does_refuse_a_field_that_a_crd_lacks(cluster):
    policy = render(ATTACHMENTS["envoy-gateway"]).one("EnvoyExtensionPolicy")
    policy["spec"]["extProc"][0]["failOpened"] = True
    with pytest.raises(CommandError, match="unknown field"):
        cluster.create([policy], "--dry-run=server")


def test_going_from_shadow_to_enforce_and_back_adds_and_removes_the_block(cluster):
    cluster.add_namespaces("trial")
    egress = {"istio": {"egress": {"enabled": True, "hosts": ["api.openai.com"]}}}
    shadow = egress | {"policy": {"mode": "shadow"}}

    notes, _ = cluster.release("install", "trial", shadow)
    assert "http://api.openai.com/v1" in notes
    assert "NOT metered" in notes
    assert not cluster.get("trial", "virtualservices")["items"]

    notes, _ = cluster.release("upgrade", "trial", egress)
    assert "connections to these hosts are reset" in notes
    assert [each["spec"]["hosts"] for each in cluster.get("trial", "virtualservices")["items"]] == [["api.openai.com"]]

    cluster.release("upgrade", "trial", shadow)
    assert not cluster.get("trial", "virtualservices")["items"]


def test_a_bare_install_says_that_it_meters_nothing_yet(cluster):
    cluster.add_namespaces("bare")
    notes, _ = cluster.release("install", "bare", {})
    assert "NO CALL IS METERED YET" in notes
    assert "envoy-config --sidecar tokenbrake-headless.bare.svc.cluster.local:9002" in notes
