"""A real Kubernetes API server on loopback. It has no nodes and no controllers, so no pod starts."""

import json
import os
import secrets
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import trustme

from tests.chart.helm import CHART, IMAGE, CommandError, Manifest, run
from tokenbrake.local.processes import LOOPBACK, Process, claim_port, listens

CUSTOM_KINDS = {
    ("networking.istio.io", "v1alpha3"): ["EnvoyFilter"],
    ("networking.istio.io", "v1"): ["ServiceEntry", "DestinationRule", "VirtualService"],
    ("gateway.envoyproxy.io", "v1alpha1"): ["EnvoyExtensionPolicy", "ClientTrafficPolicy", "BackendTrafficPolicy"],
    ("gateway.networking.k8s.io", "v1beta1"): ["ReferenceGrant"],
    ("monitoring.coreos.com", "v1"): ["ServiceMonitor", "PrometheusRule"],
}


class Cluster:
    def __init__(self, config):
        self._config = config

    def kubectl(self, *arguments, given=None):
        cache = self._config.with_name("cache")
        return run("kubectl", "--kubeconfig", self._config, "--cache-dir", cache, *arguments, given=given)

    def helm(self, *arguments, given=None):
        return run("helm", "--kubeconfig", self._config, *arguments, given=given)

    def create(self, resources, *options):
        given = {"apiVersion": "v1", "kind": "List", "items": resources}
        return self.kubectl("create", "--validate=strict", *options, "--filename", "-", given=given)

    def get(self, namespace, name):
        return json.loads(self.kubectl("get", name, "--namespace", namespace, "--output", "json"))

    def add_namespaces(self, *names):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create(
            [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": n, "labels": labels}} for n in names]
        )

    def release(self, verb, namespace, values):
        """Installs or upgrades, and returns the notes and what the release holds, its test hooks included."""
        arguments = [verb, "tokenbrake", CHART, "--namespace", namespace, "--values", "-", "--output", "json"]
        release = json.loads(self.helm(*arguments, given=IMAGE | values))
        documents = [release["manifest"], *(hook["manifest"] for hook in release["hooks"])]
        return release["info"]["notes"], Manifest("\n---\n".join(documents))

    def is_ready(self):
        with suppress(CommandError):
            return self.kubectl("get", "--raw", "/readyz") == "ok"
        return False


@contextmanager
def running_cluster(folder):
    authority, token = trustme.CA(), secrets.token_hex(16)
    certificate, pem = authority.issue_cert(LOOPBACK), folder / "server.pem"
    certificate.private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    store, peers = (f"http://{LOOPBACK}:{claim_port()}" for _ in range(2))
    port = claim_port()
    etcd = {
        "data-dir": folder / "etcd",
        "listen-client-urls": store,
        "advertise-client-urls": store,
        "listen-peer-urls": peers,
    }
    server = {
        "etcd-servers": store,
        "bind-address": LOOPBACK,
        "advertise-address": LOOPBACK,
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": pem,
        "tls-private-key-file": pem,
        "token-auth-file": folder / "tokens.csv",
        "authorization-mode": "RBAC",
        "service-account-issuer": "test",
        "service-account-key-file": pem,
        "service-account-signing-key-file": pem,
        "service-cluster-ip-range": "10.0.0.0/24",
        # No controller is there to make the default service accounts.
        "disable-admission-plugins": "ServiceAccount",
    }
    cluster = Cluster(_write_config(folder, port, token))
    with ExitStack() as cleanup:
        for name, flags in (("etcd", etcd), ("kube-apiserver", server)):
            process = Process(name, [name, *(f"--{k}={v}" for k, v in flags.items())], folder / f"{name}.log")
            cleanup.callback(process.kill)
            process.start()
        process.wait_until(lambda: listens((LOOPBACK, port)) and cluster.is_ready())
        cluster.create(_definitions())
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster


def _write_config(folder, port, token):
    server = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": str(folder / "ca.pem")}
    config = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    file = folder / "kubeconfig"
    file.touch(mode=0o600)
    file.write_text(json.dumps(config))
    return file


def real_definitions():
    """By kind, from the folder that TOKENBRAKE_CRDS names."""
    folder = os.environ.get("TOKENBRAKE_CRDS")
    manifests = [Manifest(file.read_text()) for file in Path(folder).glob("*.yaml")] if folder else []
    return {crd["spec"]["names"]["kind"]: crd for each in manifests for crd in each.all("CustomResourceDefinition")}


def _definitions():
    real = real_definitions()
    return [real.get(kind) or _unchecked(*api, kind) for api, kinds in CUSTOM_KINDS.items() for kind in kinds]


def _unchecked(group, version, kind):
    """A definition that takes any fields."""
    plural = kind.lower().removesuffix("y") + ("ies" if kind.endswith("y") else "s")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }
