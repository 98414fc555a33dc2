import re
import subprocess
import sys


def test_the_demo_stops_the_runaways_and_leaves_the_healthy_agent_alone():
    run = subprocess.run([sys.executable, "-m", "tokenbrake", "demo"], capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr
    runs = re.findall(r"the brake: \d+ calls, [\d,]+ tokens, \$([\d.]+), (.+)", run.stdout)
    (looping, cycling, endless, healthy), unbraked = runs[::2], runs[1::2]
    assert looping[1].startswith("stopped: loop")
    assert (cycling[1], endless[1]) == ("stopped: agent_cycle", "stopped: budget_spent")
    assert float(endless[0]) <= 2
    assert all(float(free[0]) > 4 * float(braked[0]) for free, braked in zip(unbraked[:3], runs[::2], strict=False))
    assert healthy == unbraked[3]
