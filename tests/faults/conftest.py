import pytest

from tests.faults.traffic import await_store


@pytest.fixture
def gateway(module_gateway):
    """Each module starts the stack that it breaks, and each test leaves it whole."""
    await_store(module_gateway)
    module_gateway.reset()
    yield module_gateway
    failures = [line["exception"] for line in module_gateway.stack.log() if "exception" in line]
    assert not failures, failures[0]
