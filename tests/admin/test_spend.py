"""Spend by scope and over time, and the CSV."""

import csv
import io
import random

import pytest

from tests.admin.people import Agent
from tests.support.gateway import new_id
from tokenbrake.admin.spend import as_csv
from tokenbrake.store.names import escape
from tokenbrake.store.reading import Tally

SPENDERS = [
    ("red", "gpt-4o", 1000),
    ("red", "gpt-4.1", 2000),
    ("=SUM(A1)", "gpt-4o", 40_000),
    ("研究, a", "gpt-4o", 400),
]


@pytest.fixture(scope="module")
def tenant(gateway):
    tenant = new_id()
    for team, model, tokens in SPENDERS:
        Agent(gateway, tenant=tenant, team=team, model=model).step(tool=None, input_tokens=tokens, tokens=100)
    return tenant


def test_every_view_adds_up_to_the_sessions(operator, tenant):
    billed = pytest.approx(sum(each["usd"] for each in operator.get("/sessions", tenant=tenant)["sessions"]))
    for by in ("user", "team", "agent", "api_key", "model", "tenant", "day", "Team, model"):
        spend = operator.get("/spend", tenant=tenant, by=by)
        assert sum(row["usd"] for row in spend["rows"]) == billed == spend["total"]["usd"]
    for minutes in (5, 1440, 10080):
        series = operator.get("/spend/series", tenant=tenant, minutes=minutes)
        assert sum(point["usd"] for point in series["points"]) == billed
        assert len(series["points"]) * series["seconds_per_point"] == minutes * 60


def test_the_largest_come_first_and_the_total_counts_the_rest(operator, tenant):
    spend = operator.get("/spend", tenant=tenant, by="team", limit=2)
    assert [(row["team"], row["calls"], row["input"]) for row in spend["rows"]] == [
        ("=SUM(A1)", 1, 40_000),
        ("red", 2, 3000),
    ]
    assert (spend["row_count"], spend["total"]["input"]) == (3, 43_400)
    assert operator.get("/spend", tenant=tenant, to="2020-01-01")["rows"] == []


def test_all_tenants_are_counted_unless_one_is_named(operator, tenant):
    operator.wait_for_tenants(tenant)
    assert {row["tenant"]: row["calls"] for row in operator.get("/spend", by="tenant")["rows"]}[tenant] == 4


def test_the_csv_has_every_row_and_no_formula(operator, tenant):
    reply = operator.send("/spend", tenant=tenant, by="team", format="csv", limit=1)
    assert reply.body.startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(reply.body.decode("utf-8-sig")))) == [
        ["team", "calls", "input_tokens", "output_tokens", "usd"],
        ["'=SUM(A1)", "1", "40000", "100", "0.101000000"],
        ["red", "2", "3000", "200", "0.008300000"],
        ["研究, a", "1", "400", "100", "0.002000000"],
    ]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_starts_a_formula_whatever_the_spreadsheets_separator(separator):
    chance = random.Random(1)
    names = ["".join(chance.choices('=+-@＝ \t\r\n",;a1', k=chance.randint(1, 6))) for _ in range(3000)]
    text = as_csv(["user", "team"], [((escape(name), escape(name[::-1])), Tally()) for name in names])
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@＝"))]
    if separator == ",":
        assert [row[0].replace("'", "") for row in rows[1:]] == names
