from datetime import datetime

import pytest

from tokenbrake.policy.periods import period_at


def moment(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("now", "per", "zone", "label", "ends"),
    [
        ("2027-01-31T16:00Z", "month", "Asia/Shanghai", "2027-02", "2027-02-28T16:00Z"),
        ("2027-01-31T15:59:59Z", "month", "Asia/Shanghai", "2027-01", "2027-01-31T16:00Z"),
        ("2026-12-31T12:00Z", "month", "UTC", "2026-12", "2027-01-01T00:00Z"),
        ("2027-01-03T23:00Z", "week", "UTC", "2026-W53", "2027-01-04T00:00Z"),
        ("2027-03-28T12:00Z", "day", "Europe/Berlin", "2027-03-28", "2027-03-28T22:00Z"),
        ("2027-01-04T10:20Z", "hour", "Asia/Kathmandu", "2027-01-04T16", "2027-01-04T11:15Z"),
        ("2027-10-31T00:30Z", "hour", "Europe/Berlin", "2027-10-31T02", "2027-10-31T01:00Z"),
        ("2027-10-31T01:30Z", "hour", "Europe/Berlin", "2027-10-31T02b", "2027-10-31T02:00Z"),
    ],
)
def test_periods_follow_the_calendar_of_the_zone(now, per, zone, label, ends):
    assert period_at(moment(now), per, zone) == (label, moment(ends))
