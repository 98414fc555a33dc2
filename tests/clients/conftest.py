import json
import socket
import ssl
from dataclasses import dataclass

import pytest
import trustme

from tests.support.gateway import Gateway, new_id
from tests.support.stack import eventually, running_stack
from tokenbrake.local.provider import Provider

FREE = {"input": 0, "output": 0}


@dataclass
class Run:
    status: int
    shown: str
    calls: list
    """The sidecar's log line for each call, refused ones included."""

    @property
    def actions(self):
        return [call["action"] for call in self.calls]

    @property
    def session(self):
        (only,) = {call["session"] for call in self.calls}
        return only


@pytest.fixture(scope="session")
def isolated_gateway():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.fail("Real clients run only where there is no network but loopback: use `make test-clients`.")
    # Providers that go by prefix, as under a plain `tokenbrake up`, are always called over TLS.
    authority, tls, provider = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), Provider()
    authority.issue_cert("localhost").configure_cert(tls)
    with authority.cert_pem.tempfile() as trusted, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SSL_CERT_FILE", trusted)
        with provider.serve_in_thread(ssl=tls) as url:
            named = url.replace("127.0.0.1", "localhost")
            with running_stack({"anthropic": named, "openai": named}) as stack:
                yield Gateway(stack, provider)


@pytest.fixture
def gateway(isolated_gateway):
    isolated_gateway.reset()
    return isolated_gateway


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture
def run(gateway, folder, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")

    def run_client(client, *arguments):
        logged = len(gateway.stack.log())
        status, shown = client.run(gateway.url, arguments or [f"Do task {new_id()}."], home, folder)

        eventually(lambda: not gateway.provider.in_flight)
        # The log is written in order, so once it shows a reload it shows every call.
        gateway.use_policy({**json.loads(gateway.stack.policy_path.read_text()), "prices": {new_id(): FREE}})
        calls = [line for line in gateway.stack.log()[logged:] if line["event"] == "call"]
        print(shown[-4000:], *calls[-20:], sep="\n")
        assert not gateway.provider.rejections
        assert "Traceback" not in gateway.stack.sidecar.output()
        return Run(status, shown, calls)

    return run_client
