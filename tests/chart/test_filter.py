"""The filter as each attachment renders it."""

import pytest

from tests.chart.helm import ATTACHMENTS, render
from tests.support.stack import http_manager, running_stack
from tests.support.upstream import call, recording_upstream
from tokenbrake.local import doctor, ext_proc
from tokenbrake.local.upstreams import Upstream

pytestmark = pytest.mark.cluster

SERVICE = "tokenbrake.brakes.svc.cluster.local"
ISTIO_CLUSTER = f"outbound|9002||{SERVICE}"
LLM_HOSTS = {"istio-egress": "api.openai.com:80", "istio-gateway": "llm.example.com:443"}
FAILURE_MODES = [({}, False), ({"failOpen": True}, True), ({"policy": {"mode": "Shadow"}}, True)]


def patches(values):
    return render(values).all("EnvoyFilter")[0]["spec"]["configPatches"]


def merge(target, patch):
    for key, value in patch.items():
        if isinstance(value, dict):
            merge(target.setdefault(key, {}), value)
        else:
            target[key] = value


def as_istio_would(attachment):
    """Turns a stack's Envoy into a proxy with Envoy's own limits and two hosts, and applies the EnvoyFilter to it."""

    def edit(config):
        [listener], (sidecar, upstream) = (
            config["static_resources"]["listeners"],
            config["static_resources"]["clusters"],
        )
        manager = http_manager(config)
        sidecar["name"] = ISTIO_CLUSTER
        sidecar["health_checks"][0]["grpc_health_check"]["authority"] = SERVICE
        del listener["per_connection_buffer_limit_bytes"], manager["http2_protocol_options"]
        manager["http_filters"] = manager["http_filters"][-1:]
        hosts = {
            name: {
                "name": name,
                "domains": [domain],
                "routes": [{"match": {"prefix": "/"}, "route": {"cluster": upstream["name"]}}],
            }
            for name, domain in {LLM_HOSTS[attachment]: "*", "shop.example.com:80": "shop.example.com"}.items()
        }
        manager["route_config"] = {"virtual_hosts": list(hosts.values())}
        for each in patches(ATTACHMENTS[attachment]):
            value = each["patch"]["value"]
            host = hosts.get(each["match"].get("routeConfiguration", {}).get("vhost", {}).get("name"))
            match each["applyTo"], each["patch"]["operation"]:
                case "HTTP_FILTER", "INSERT_BEFORE":
                    manager["http_filters"].insert(-1, value)
                case "LISTENER", "MERGE":
                    merge(listener, value)
                case "NETWORK_FILTER", "MERGE":
                    merge(manager, value["typed_config"])
                case "VIRTUAL_HOST", "MERGE":
                    merge(host or {}, value)
                case "HTTP_ROUTE", "MERGE":
                    merge(host["routes"][0] if host else {}, value)
                case unknown:
                    raise AssertionError(unknown)

    return edit


@pytest.mark.parametrize("attachment", LLM_HOSTS)
def test_the_envoyfilter_refuses_on_real_envoy_and_leaves_other_hosts_alone(attachment):
    policy = {"budgets": [{"scope": "session", "tokens": 1}]}
    with (
        recording_upstream() as upstream,
        running_stack(upstream.url, policy, edit_envoy=as_istio_would(attachment)) as stack,
    ):
        url = f"{stack.url}/v1/chat/completions"
        refusal = call(url)
        assert (refusal.status, refusal.headers["x-should-retry"]) == (429, "false")
        assert not [each for each in doctor.examine(Upstream.parse(stack.url), 8, {}) if each.fatal and not each.ok]

        stack.sidecar.kill()
        assert call(url).status == 500
        assert not upstream.calls
        assert call(url, headers={"host": "shop.example.com"}).status == 200


@pytest.mark.parametrize(("values", "fail_open"), FAILURE_MODES)
@pytest.mark.parametrize("attachment", LLM_HOSTS)
def test_the_envoyfilter_has_the_settings_of_plain_envoy(attachment, values, fail_open):
    by_target = {each["applyTo"]: each["patch"]["value"] for each in patches(ATTACHMENTS[attachment] | values)}
    expected = ext_proc.http_filter(fail_open=fail_open)["typed_config"]
    expected["grpc_service"] = {"envoy_grpc": {"cluster_name": ISTIO_CLUSTER, "authority": SERVICE}}
    assert by_target["HTTP_FILTER"]["typed_config"] == expected
    assert by_target["LISTENER"]["per_connection_buffer_limit_bytes"] == ext_proc.BUFFER_BYTES
    window = by_target["NETWORK_FILTER"]["typed_config"]["http2_protocol_options"]["initial_stream_window_size"]
    assert window == ext_proc.BUFFER_BYTES


@pytest.mark.parametrize(("values", "fail_open"), FAILURE_MODES)
def test_the_envoy_gateway_policies_have_the_settings_of_plain_envoy(values, fail_open):
    manifest = render(ATTACHMENTS["envoy-gateway"] | values)
    [given] = manifest.one("EnvoyExtensionPolicy")["spec"]["extProc"]
    modes = given["processingMode"]
    translated = {
        "failure_mode_allow": given["failOpen"],
        "message_timeout": given["messageTimeout"],
        "allow_mode_override": modes["allowModeOverride"],
        "processing_mode": {
            f"{side}_{part}_mode": mode
            for side in ("request", "response")
            for part, mode in (("header", "SEND"), ("body", modes[side]["body"].upper()), ("trailer", "SKIP"))
        },
        "request_attributes": modes["request"]["attributes"],
        "metadata_options": {"forwarding_namespaces": {"untyped": given["metadata"]["accessibleNamespaces"]}},
    }
    expected = ext_proc.http_filter(fail_open=fail_open)["typed_config"]
    del expected["@type"], expected["grpc_service"]
    assert translated == expected

    client, size = manifest.one("ClientTrafficPolicy")["spec"], f"{ext_proc.BUFFER_BYTES >> 20}Mi"
    assert (client["connection"]["bufferLimit"], client["http2"]["initialStreamWindowSize"]) == (size, size)
    limits = set(ext_proc.CIRCUIT_BREAKERS["thresholds"][0].values())
    for settings in (given["backendSettings"], manifest.one("BackendTrafficPolicy")["spec"]):
        assert set(settings["circuitBreaker"].values()) == limits
