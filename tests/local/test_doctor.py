"""`tokenbrake doctor`, against a real Envoy with one listener for each way of attaching the filter wrongly."""

from copy import deepcopy

import pytest
import trustme
from click.testing import CliRunner

from tests.support.stack import eventually, running_stack
from tests.support.upstream import recording_upstream
from tokenbrake.cli import main
from tokenbrake.local import ext_proc
from tokenbrake.local.processes import LOOPBACK, claim_port

NOWHERE = {"envoy_grpc": {"cluster_name": "absent"}}
ASK_FOR_KEY = """
function envoy_on_request(call)
  if call:headers():get("x-key") ~= "open sesame" then call:respond({[":status"] = "401"}, "") end
end
"""
GUARD = ext_proc.typed("extensions.filters.http.lua.v3.Lua", default_source_code={"inline_string": ASK_FOR_KEY})


def filters(listener):
    return listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"]


def ours(listener):
    return next(each for each in filters(listener) if each["name"] == ext_proc.FILTER_NAME)


def with_modes(**modes):
    return lambda listener: ours(listener)["typed_config"]["processing_mode"].update(modes)


def with_settings(**settings):
    return lambda listener: ours(listener)["typed_config"].update(settings)


FAULTS = {
    "no filter": (lambda listener: filters(listener).remove(ours(listener)), "the filter is not on this route"),
    "no sidecar": (with_settings(grpc_service=NOWHERE), "cannot reach the sidecar"),
    "no sidecar, open": (with_settings(grpc_service=NOWHERE, failure_mode_allow=True), "calls are not metered"),
    "request mode": (with_modes(request_body_mode="STREAMED"), "request_body_mode is STREAMED: set it to BUFFERED"),
    "response mode": (with_modes(response_body_mode="NONE"), "response_body_mode is NONE: set it to STREAMED"),
    "small buffer": (lambda listener: listener.pop("per_connection_buffer_limit_bytes"), "a request of 8 MB failed"),
    "guarded": (lambda listener: filters(listener).insert(0, {"name": "key", "typed_config": GUARD}), "pass --header"),
}


def doctor(*arguments):
    result = CliRunner().invoke(main, ["doctor", *arguments], catch_exceptions=False)
    return result.exit_code, result.output


@pytest.fixture(scope="module")
def gateway():
    urls = {}

    def add_faulty_listeners(config):
        listeners = config["static_resources"]["listeners"]
        for name, (damage, _) in FAULTS.items():
            port, listener = claim_port(), deepcopy(listeners[0])
            damage(listener)
            listeners.append(listener | {"name": name, "address": ext_proc.envoy_address((LOOPBACK, port))})
            urls[name] = f"http://{LOOPBACK}:{port}/v1"

    with recording_upstream() as upstream, running_stack(upstream.url, edit_envoy=add_faulty_listeners) as stack:
        yield stack, upstream, urls


def test_a_right_proxy_passes_and_the_provider_sees_nothing(gateway):
    stack, upstream, _ = gateway
    upstream.calls.clear()
    status, output = doctor(f"{stack.url}/v1")
    assert status == 0
    for finding in ("the filter is attached", "8 MB arrives whole", "reaches Redis", "the policy is enforced"):
        assert finding in output
    assert not upstream.calls


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_with_its_cause_though_another_url_passes(gateway, fault):
    stack, _, urls = gateway
    status, output = doctor(urls[fault], stack.url)
    assert status == 1
    assert [line for line in output.splitlines() if "FAIL" in line and FAULTS[fault][1] in line], output


def test_a_header_opens_a_guarded_proxy(gateway):
    assert doctor(gateway[2]["guarded"], "-H", "X-Key: open sesame")[0] == 0


def test_no_proxy_at_all():
    status, output = doctor(f"http://{LOOPBACK}:{claim_port()}")
    assert (status, "Connection refused" in output) == (1, True)


def test_a_way_round_the_proxy_must_be_closed_and_an_untrusted_certificate_does_not_close_it(gateway):
    stack, upstream, _ = gateway
    with recording_upstream(trustme.CA().issue_cert("localhost")) as untrusted:
        ways = {f"https://{LOOPBACK}:{claim_port()}": 0, upstream.url: 1, untrusted.url: 1}
        assert {url: doctor(stack.url, "--megabytes=1", "--blocked", url)[0] for url in ways} == ways


def test_shadow_mode_and_a_missing_vocabulary_are_notes_and_a_missing_redis_fails(gateway, tmp_path):
    with running_stack(gateway[1].url, {"mode": "shadow"}, env={"TIKTOKEN_CACHE_DIR": str(tmp_path)}) as stack:
        status, output = doctor(stack.url)
        assert (status, "shadow mode" in output, "no tokenizer vocabulary" in output) == (0, True, True)
        stack.redis.kill()
        eventually(lambda: "FAIL  the sidecar cannot reach Redis" in doctor(stack.url)[1])
