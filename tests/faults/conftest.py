import pytest

from tests.faults.traffic import await_store


@pytest.fixture
def gateway(module_gateway):
    """Each module starts the stack that it breaks, and each test leaves it whole."""
    await_store(module_gateway)
    module_gateway.reset()
    yield module_gateway
    assert "Traceback" not in "".join(each.process.output() for each in module_gateway.stack.sidecars)
