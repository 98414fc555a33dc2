"""The chart, the values of each attachment, and Helm."""

import json
import subprocess
from pathlib import Path

import yaml

CHART = Path(__file__).parents[2] / "helm" / "tokenbrake"
IMAGE = {"image": {"repository": "registry.example.com/tokenbrake"}}
GATEWAY_PROBE = {"test": {"urls": ["http://gateway.example.com/v1"], "headers": ["host: llm.example.com"]}}
ATTACHMENTS = {
    "plain": {},
    "same-pod": {"samePod": {"enabled": True}},
    "istio-egress": {
        "istio": {"egress": {"enabled": True, "namespaces": ["agents", "batch"], "workloadLabels": {"llm": "true"}}}
    },
    "istio-gateway": {"istio": {"gateway": {"enabled": True, "virtualHosts": ["llm.example.com:443"]}}} | GATEWAY_PROBE,
    "envoy-gateway": {
        "envoyGateway": {
            "enabled": True,
            "gateway": {"name": "edge", "namespace": "gateways"},
            "routes": {"names": ["openai", "anthropic"], "namespace": "agents"},
        }
    }
    | GATEWAY_PROBE,
}


class CommandError(Exception):
    pass


def run(*command, given=None):
    """Runs a command with `given` as JSON on its input, and returns its output."""
    done = subprocess.run(command, input=json.dumps(given), capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise CommandError(done.stderr)
    return done.stdout


class Manifest(list):
    def __init__(self, text):
        super().__init__(filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    def all(self, kind):
        return [each for each in self if each["kind"] == kind]

    def one(self, kind, name=None):
        [found] = [each for each in self.all(kind) if name in (None, each["metadata"]["name"])]
        return found


def render(values=None):
    """As the release `tokenbrake` in the namespace `brakes`, test hooks included."""
    options = ["--namespace", "brakes", "--values", "-"]
    return Manifest(run("helm", "template", "tokenbrake", CHART, *options, given=IMAGE | (values or {})))


def pod_spec(resource):
    return resource["spec"] if resource["kind"] == "Pod" else resource["spec"]["template"]["spec"]
