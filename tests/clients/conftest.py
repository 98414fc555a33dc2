import socket
from dataclasses import dataclass

import pytest

from tests.support.gateway import new_id, running_gateway
from tests.support.stack import eventually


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
    with running_gateway() as gateway:
        yield gateway


@pytest.fixture
def gateway(isolated_gateway):
    isolated_gateway.reset()
    return isolated_gateway


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


@pytest.fixture
def run(gateway, folder, tmp_path_factory):
    def run_client(client):
        logged = len(gateway.stack.log())
        status, shown = client.run(gateway.url, f"Do task {new_id()}.", tmp_path_factory.mktemp("home"), folder)

        eventually(lambda: not gateway.provider.in_flight)
        # The log is written in order, so once it shows a reload it shows every call.
        gateway.use_policy({"mode": "enforce"})
        calls = [line for line in gateway.stack.log()[logged:] if line["event"] == "call"]
        print(shown[-4000:], *calls[-20:], sep="\n")
        assert not gateway.provider.rejections
        assert "Traceback" not in gateway.stack.sidecar.output()
        return Run(status, shown, calls)

    return run_client
