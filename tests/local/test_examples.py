"""The files in envoy/, and what `tokenbrake envoy-config` prints, on real Envoy."""

import json
import subprocess
from pathlib import Path

import pytest
import trustme
import yaml
from click.testing import CliRunner

from tests.support.stack import envoy_binary, http_manager, running_stack
from tests.support.upstream import CHAT, call, recording_upstream
from tokenbrake.cli import main
from tokenbrake.local import ext_proc
from tokenbrake.local.processes import LOOPBACK

FOLDER = Path(__file__).parents[2] / "envoy"
DEGRADING = {
    "degrade": {"models": {"gpt-4o": "my-small-model"}, "at_budget_share": 0.01},
    "budgets": [{"scope": "session", "tokens": 1000}],
    "prices": {"my-small-model": {"input": 0.05, "output": 0.1}},
}


def example(name):
    return yaml.safe_load((FOLDER / name).read_text())


def envoy_config(*options):
    result = CliRunner().invoke(main, ["envoy-config", *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def from_example(config, addresses, authority):
    """Replaces a stack's Envoy config by envoy.yaml with degrade-routing.yaml, and changes only where things are."""
    own, plain, routing = config["static_resources"], example("envoy.yaml"), example("degrade-routing.yaml")
    http_manager(plain)["route_config"] = routing["route_config"]
    resources = plain["static_resources"]
    resources["listeners"][0]["address"] = own["listeners"][0]["address"]
    resources["clusters"] += routing["clusters"]
    sidecar, *providers = resources["clusters"]
    sidecar |= {key: own["clusters"][0][key] for key in ("type", "load_assignment")}
    for cluster in providers:
        cluster["load_assignment"] = ext_proc.load_assignment(cluster["name"], [addresses[cluster["name"]]])
    context = providers[0]["transport_socket"]["typed_config"]["common_tls_context"]
    context["validation_context"]["trusted_ca"] = {"inline_string": authority.cert_pem.bytes().decode()}
    config.clear()
    config.update(plain)


@pytest.mark.parametrize(
    "options", [None, ["--gateway=127.0.0.1:8080"], ["--gateway=127.0.0.1:8080", "--upstream=https://localhost/v1"]]
)
def test_a_whole_config_is_valid(tmp_path, options):
    file = tmp_path / "envoy.yaml"
    file.write_text(envoy_config(*options) if options else (FOLDER / "envoy.yaml").read_text())
    done = subprocess.run([envoy_binary(), "--mode", "validate", "-c", file], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "deprecated" not in done.stderr.lower()


def test_the_example_holds_what_the_command_prints():
    printed, plain = yaml.safe_load(envoy_config()), example("envoy.yaml")
    assert http_manager(plain)["http_filters"][:-1] == printed["http_filters"]
    assert plain["static_resources"]["clusters"][:1] == printed["clusters"]
    assert plain["static_resources"]["listeners"][0]["per_connection_buffer_limit_bytes"] == ext_proc.BUFFER_BYTES
    assert http_manager(plain)["http2_protocol_options"]["initial_stream_window_size"] == ext_proc.BUFFER_BYTES


def test_the_command_lists_each_worker_and_fails_open_on_request():
    printed = yaml.safe_load(envoy_config("--sidecar=brakes:7000", "--workers=2", "--fail-open"))
    expected = ext_proc.load_assignment("tokenbrake", [("brakes", 7000), ("brakes", 7001)])
    assert printed["clusters"][0]["load_assignment"] == expected
    assert printed["http_filters"][0]["typed_config"]["failure_mode_allow"] is True


def test_only_a_degraded_call_goes_to_the_second_provider_and_without_the_callers_key():
    authority = trustme.CA()
    with recording_upstream(authority.issue_cert("api.openai.com")) as large, recording_upstream() as small:
        addresses = {"openai": (LOOPBACK, large.server_port), "small-model": (LOOPBACK, small.server_port)}
        with running_stack(small.url, DEGRADING, edit_envoy=lambda c: from_example(c, addresses, authority)) as stack:
            url, headers = f"{stack.url}/v1/chat/completions", {"authorization": "Bearer key", "x-session-id": "one"}
            first = call(url, headers=headers | {"x-tokenbrake-model": "my-small-model"})
            second = call(url, headers=headers)

    assert [(each.status, each.headers["x-tokenbrake-action"]) for each in (first, second)] == [
        (200, "allow"),
        (200, "degrade"),
    ]
    [whole], [degraded] = large.calls, small.calls
    assert (whole.body, whole.headers["authorization"], whole.headers["host"]) == (CHAT, "Bearer key", "api.openai.com")
    assert json.loads(degraded.body)["model"] == "my-small-model"
    assert "authorization" not in degraded.headers
