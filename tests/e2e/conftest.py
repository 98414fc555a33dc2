import pytest

from tests.support.gateway import running_gateway


@pytest.fixture(scope="session")
def shared_gateway():
    with running_gateway() as gateway:
        yield gateway


@pytest.fixture
def gateway(shared_gateway):
    """The ledger is not emptied between tests, so each takes ids of its own."""
    shared_gateway.reset()
    logged = len(shared_gateway.stack.sidecar.output())
    yield shared_gateway
    log = shared_gateway.stack.sidecar.output()[logged:]
    print(log[-4000:])
    assert not [line for line in log.splitlines() if "Traceback" in line], log
