"""The CPU time that metrics, the log line and the look for alerts add to each call. It needs no services.

python -m tests.bench.telemetry
PROMETHEUS_MULTIPROC_DIR=$(mktemp -d) python -m tests.bench.telemetry    # as with several workers
"""

import os
import time
from functools import partial

from tests.support.telemetry import DEFAULT_POLICY, report_of
from tokenbrake.engine.watch import Watch
from tokenbrake.report import Level, Standing
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger
from tokenbrake.telemetry import logs, metrics

CALLS = logs.MOST_WAITING_LINES


def main():
    usage = {"input": 5000, "cache_read": 4000, "output": 200, "cost": 10**7, "input_estimate": 4900}
    report = report_of(user="ann", agent="coder", model_label="gpt-4o", tools=("search",), turn=7, growth=1.04, **usage)
    [budget] = DEFAULT_POLICY.budgets
    standing = Standing(7, 10**8, 0, "coder", (Level(budget, "s1", "", budget.limit, 10**8, 10**7, 10**8),))
    # A watch that does not run never dials.
    watch = Watch(Ledger(connect("unix:///unused", None)), lambda: DEFAULT_POLICY)
    logs._writer = logs.LineWriter(os.open(os.devnull, os.O_WRONLY))
    parts = {
        "metrics": metrics.count_call,
        "log": logs.log_call,
        "alerts": partial(watch.call_settled, standing=standing),
    }
    for name, part in parts.items():
        started = time.process_time()
        for _ in range(CALLS):
            part(report)
        logs.flush()
        print(f"{name}: {(time.process_time() - started) / CALLS * 1e6:.1f} µs a call")


if __name__ == "__main__":
    main()
