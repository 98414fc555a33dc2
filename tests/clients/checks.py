"""What the tests of real clients share."""

from itertools import groupby

PLACES = ("kitchen", "garden wall", "front door", "cellar", "staircase", "roof")


def note(folder, number):
    file = folder / f"note{number}.txt"
    if not file.exists():
        file.write_text(f"The {PLACES[number % len(PLACES)]} of house {number} was painted last spring.")
    return file


def assert_ledger_is_the_bill(gateway, result):
    bill = gateway.provider.bill
    record = gateway.ledger(result.session, bill.calls)
    assert (record["calls"], record["usage"]["input"], record["usage"]["output"]) == (
        bill.calls,
        bill.input,
        bill.output,
    )


def assert_stopped_once(result, words):
    assert result.actions[-1] == "refuse"
    assert result.actions.count("refuse") == 1
    assert result.status != 0
    assert words in result.shown


def assert_wrapped_up(result):
    assert [action for action, _ in groupby(result.actions) if action != "allow"] == ["nudge", "wrap-up"]
    assert result.actions[-1] == "wrap-up"
    assert len(result.calls) <= 12
    assert result.status == 0
    assert "[tokenbrake] This is your last turn" in result.shown
