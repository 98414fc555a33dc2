import subprocess
from pathlib import Path

import pytest

from tests.support.telemetry import needs


@needs("promtool")
@pytest.mark.parametrize("name", ["spend", "turns_and_health"])
def test_the_prometheus_rules(name):
    cases = Path(__file__).with_name("rules") / f"{name}.yaml"
    result = subprocess.run(["promtool", "test", "rules", cases], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
