import pytest

from tests.admin.people import Operator, operated_gateway

POLICY = {
    "budgets": [{"scope": "session", "usd": 1}, {"scope": "user", "tokens": 5_000_000, "per": "day"}],
    "rates": [{"scope": "team", "requests": 100_000, "per": "minute"}],
    "overrides": [
        {"when": {"agent": "observed"}, "trusted": True, "loops": {"mode": "shadow"}},
        {"when": {"agent": "strict"}, "trusted": True, "loops": {"same_call": {}, "progress": {"enabled": False}}},
        {"when": {"user": "frugal-*"}, "trusted": True, "budgets": [{"scope": "user", "tokens": 1000, "per": "day"}]},
    ],
    # New tenants are listed a twelfth of a lease after their first call.
    "holds": {"lease": 12},
}


@pytest.fixture(scope="session")
def gateway():
    """Two replicas. The ledger is not emptied between tests, so each takes ids of its own."""
    with operated_gateway(POLICY, replicas=2) as gateway:
        yield gateway
        lines = [line for sidecar in gateway.stack.sidecars for line in sidecar.process.output().splitlines()]
        assert not [line for line in lines if "Traceback" in line]


@pytest.fixture
def operator(gateway):
    return Operator(gateway)
