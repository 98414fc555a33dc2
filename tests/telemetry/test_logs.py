import json
import os

import pytest

from tests.support.telemetry import report_of, total_of
from tokenbrake.model import to_money
from tokenbrake.telemetry import logs, metrics


@pytest.fixture
def pipe(monkeypatch):
    reading, writing = os.pipe()
    monkeypatch.setattr(logs, "_writer", logs.LineWriter(writing))
    with os.fdopen(reading, "rb") as reader:
        yield reader
    logs.flush()
    os.close(writing)


def test_a_call_is_one_line_whatever_its_names_hold(pipe):
    user = 'ann"}\n{"event": "forged'
    logs.log_call(report_of(user=user, cost=to_money(0.5), tools=("search",)))
    line = json.loads(pipe.readline())
    assert (line["event"], line["user"], line["usd"], line["tools"]) == ("call", user, 0.5, ["search"])
    assert line["time"] == "2027-01-15T08:00:00Z"


def test_a_reader_that_stalls_costs_lines_and_blocks_no_call(pipe, monkeypatch):
    def dropped():
        return total_of(metrics.render().decode(), "log_lines_dropped_total")

    monkeypatch.setattr(logs, "MOST_WAITING_LINES", 1000)
    before = dropped()
    for turn in range(3000):
        logs.log_call(report_of(turn=turn))
    lost = round(dropped() - before)
    assert 1500 < lost <= 2000
    turns = [json.loads(pipe.readline())["turn"] for _ in range(3000 - lost)]
    assert turns == sorted(set(turns))
