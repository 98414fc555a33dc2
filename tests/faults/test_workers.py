"""`serve --workers N`."""

import os
import signal
from pathlib import Path

import psutil
import pytest
from prometheus_client.multiprocess import MultiProcessCollector

from tests.faults.traffic import STREAM_END, Traffic, assert_books_equal_bill, metric, open_stream
from tests.support.gateway import new_id, running_gateway
from tests.support.stack import eventually

WORKERS = 3


@pytest.fixture(scope="module")
def module_gateway():
    with running_gateway(workers=WORKERS) as gateway:
        yield gateway


def calls_by_worker(gateway):
    """From the file of counters that each worker keeps under its process id."""
    counts = {}
    for path in Path(gateway.stack.folder).glob("tokenbrake-metrics-*/counter_*.db"):
        samples = [sample for family in MultiProcessCollector.merge([path]) for sample in family.samples]
        counts[int(path.stem.partition("_")[2])] = sum(s.value for s in samples if s.name == "tokenbrake_calls_total")
    return {pid: count for pid, count in counts.items() if count}


def test_envoy_spreads_calls_evenly_and_the_metrics_add_up(gateway):
    before, counted = calls_by_worker(gateway), metric(gateway, "calls_total")
    with Traffic(gateway) as traffic:
        traffic.go_on(70)

    shares = [count - before.get(pid, 0) for pid, count in calls_by_worker(gateway).items() if psutil.pid_exists(pid)]
    assert shares == [pytest.approx(len(traffic.replies) / WORKERS, rel=0.2)] * WORKERS
    assert metric(gateway, "calls_total") - counted == len(traffic.replies)
    traffic.assert_whole_and_billed()


@pytest.mark.full
def test_a_worker_that_dies_is_replaced(gateway):
    with Traffic(gateway) as traffic:
        pass
    known = calls_by_worker(gateway)
    workers = [child.pid for child in psutil.Process(gateway.stack.sidecar.pid).children() if child.pid in known]
    traffic.assert_whole_and_billed()
    gateway.reset()

    os.kill(max(workers), signal.SIGKILL)
    # Until its next health check, Envoy fails the calls that it sends there.
    assert gateway.stack.sidecar.wait(1.5) is None

    with Traffic(gateway) as traffic:
        eventually(lambda: calls_by_worker(gateway).keys() - known.keys(), seconds=40)
    traffic.assert_whole_and_billed()


@pytest.mark.full
def test_sigterm_drains_every_worker(gateway):
    gateway.answer_with(tokens=60, gap=0.05)
    sidecar, session = gateway.stack.sidecar, new_id()
    workers = psutil.Process(sidecar.pid).children()
    with open_stream(gateway, session) as stream:
        sidecar.signal(signal.SIGTERM)
        assert stream.read().endswith(STREAM_END)

    assert sidecar.wait(20) == 0
    eventually(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    gateway.stack.sidecars[0].start()
    eventually(gateway.stack.sidecars[0].ready)
    assert_books_equal_bill(gateway, session)
