"""The local gateway's routing, on real Envoy."""

import json

import pytest
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.support.stack import http_manager, running_stack
from tests.support.upstream import CHAT, call, recording_upstream
from tokenbrake.local import ext_proc
from tokenbrake.local.doctor import probe
from tokenbrake.local.upstreams import Upstream

REPORT_HOST = """
function envoy_on_request(call)
  call:headers():add("host-at-filter", call:headers():get(":authority"))
end
"""


def report_host_at_filter(config):
    filters = http_manager(config)["http_filters"]
    lua = ext_proc.typed("extensions.filters.http.lua.v3.Lua", default_source_code={"inline_string": REPORT_HOST})
    filters.insert([each["name"] for each in filters].index(ext_proc.FILTER_NAME), {"name": "spy", "typed_config": lua})


def signed_headers(url):
    request = AWSRequest("POST", url, data=CHAT)
    SigV4Auth(Credentials("test-id", "test-secret"), "bedrock", "us-east-1").add_auth(request)
    return dict(request.headers)


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    authority = trustme.CA()
    file = tmp_path_factory.mktemp("authority") / "ca.pem"
    authority.cert_pem.write_to_path(file)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", str(file))
        yield authority


class TestOneUpstream:
    @pytest.fixture(scope="class")
    @staticmethod
    def gateway(authority):
        with (
            recording_upstream(authority.issue_cert("localhost")) as upstream,
            running_stack(f"{upstream.url}/openai/v1/", edit_envoy=report_host_at_filter) as stack,
        ):
            yield stack, upstream

    @pytest.mark.parametrize("base", ["/openai/v1", "/v1", ""])
    def test_the_upstreams_path_appears_once(self, gateway, base):
        stack, upstream = gateway
        assert call(f"{stack.url}{base}/chat/completions?a=%2F").status == 200
        assert upstream.calls[-1].path == "/openai/v1/chat/completions?a=%2F"

    def test_a_websocket_is_declined_with_the_status_that_turns_codex_to_http(self, gateway):
        stack, _ = gateway
        reply = call(f"{stack.url}/v1/responses", None, {"connection": "upgrade", "upgrade": "websocket"})
        assert reply.status == 426

    def test_envoy_adds_no_header_and_the_filter_sees_the_providers_host(self, gateway):
        stack, upstream = gateway
        reply = call(f"{stack.url}/v1/chat/completions", headers={"authorization": "Bearer key"})
        host, received = upstream.url.removeprefix("https://"), upstream.calls[-1]
        assert received.body == CHAT
        assert received.headers == {
            "host": host,
            "host-at-filter": host,
            "authorization": "Bearer key",
            "accept-encoding": "identity",
            "content-type": "application/json",
            "content-length": str(len(CHAT)),
        }
        assert reply.headers["server"].startswith("BaseHTTP")
        assert not [name for name in reply.headers if name.startswith("x-envoy")]

    def test_a_signed_call_keeps_the_host_and_path_that_it_signed(self, gateway):
        stack, upstream = gateway
        path = "/model/arn%3Aaws%3Abedrock%3Aus-east-1%3A1%3Aprofile%2Fp/converse"
        assert call(stack.url + path, headers=signed_headers(stack.url + path)).status == 200
        received = upstream.calls[-1]
        assert (received.headers["host"], received.path) == (stack.url.removeprefix("http://"), path)
        assert received.headers["host-at-filter"] == upstream.url.removeprefix("https://")

    def test_a_body_at_the_limit_reaches_the_sidecar_and_a_larger_one_is_refused(self, gateway):
        stack, _ = gateway
        assert probe(Upstream.parse(stack.url), ext_proc.BUFFER_BYTES)["body_bytes"] == ext_proc.BUFFER_BYTES
        announced = {"content-length": str(ext_proc.BUFFER_BYTES + 1)}
        assert call(f"{stack.url}/v1/chat/completions", headers=announced).status == 413


@pytest.mark.parametrize("fault", ["name", "issuer"])
def test_one_upstream_with_a_bad_certificate_gets_no_call(authority, fault):
    certificate = authority.issue_cert("other.test") if fault == "name" else trustme.CA().issue_cert("localhost")
    with recording_upstream(certificate) as upstream, running_stack(upstream.url) as stack:
        assert call(f"{stack.url}/v1/chat/completions").status == 503
        assert not upstream.calls
        assert "certificate verify failed" in str(Upstream.parse(upstream.url).connection_problem())


class TestPrefixes:
    @pytest.fixture(scope="class")
    @staticmethod
    def running(authority):
        with (
            recording_upstream(authority.issue_cert("localhost")) as first,
            recording_upstream(authority.issue_cert("localhost")) as second,
            recording_upstream(authority.issue_cert("other.test")) as misnamed,
            recording_upstream(trustme.CA().issue_cert("localhost")) as untrusted,
        ):
            upstreams = {"first": first, "second": second, "misnamed": misnamed, "untrusted": untrusted}
            urls = {name: upstream.url for name, upstream in upstreams.items()}
            with running_stack(urls, edit_envoy=report_host_at_filter) as stack:
                yield stack, upstreams

    @pytest.fixture
    def gateway(self, running):
        for upstream in running[1].values():
            upstream.calls.clear()
        return running

    @pytest.mark.parametrize("name", ["first", "second"])
    def test_a_prefix_picks_the_provider_whatever_the_host_header_says(self, gateway, name):
        stack, upstreams = gateway
        decoy = upstreams["second" if name == "first" else "first"].url.removeprefix("https://")
        reply = call(f"{stack.url}/{name}/v1/chat/completions", headers={"host": decoy})
        assert (reply.status, reply.headers["x-tokenbrake-action"]) == (200, "allow")
        assert [each for each, upstream in upstreams.items() if upstream.calls] == [name]
        [received] = upstreams[name].calls
        assert received.path == "/v1/chat/completions"
        assert f"https://{received.headers['host']}" == upstreams[name].url
        assert received.headers["host-at-filter"] == received.headers["host"]

    @pytest.mark.parametrize("name", ["misnamed", "untrusted"])
    def test_a_bad_certificate_gets_no_call(self, gateway, name):
        stack, upstreams = gateway
        assert call(f"{stack.url}/{name}/v1/chat/completions").status == 503
        assert not upstreams[name].calls

    @pytest.mark.parametrize("prefix", ["", "/third", "/firstly"])
    def test_an_unknown_prefix_reaches_nobody(self, gateway, prefix):
        stack, upstreams = gateway
        reply = call(f"{stack.url}{prefix}/v1/chat/completions")
        assert (reply.status, reply.headers["content-type"]) == (404, "application/json")
        assert "/first, /second" in json.loads(reply.body)["error"]["message"]
        assert "x-tokenbrake-session" not in reply.headers
        assert not any(upstream.calls for upstream in upstreams.values())

    def test_a_signed_call_is_told_to_use_an_upstream(self, gateway):
        url = f"{gateway[0].url}/first/model/m/converse"
        reply = call(url, headers=signed_headers(url))
        assert reply.status == 400
        assert b"--upstream" in reply.body

    @pytest.mark.parametrize("prefix", ["", "/first/v1"])
    def test_the_probe_is_answered_with_or_without_a_prefix(self, gateway, prefix):
        assert probe(Upstream.parse(gateway[0].url + prefix))["store"]
