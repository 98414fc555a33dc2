import random
import re
from urllib.parse import unquote

import pytest

from tokenbrake.model import to_money
from tokenbrake.telemetry.alerts import Alert, compose, inert

CONSOLE = "https://brake.example"
MARKUP = [
    "<!channel>",
    "@everyone",
    "<@U024BE7LH>",
    '<at user_id="all">all</at>',
    "&lt;!here&gt;",
    "#general",
    "[click](https://evil.example)",
    "www.evil.example",
    "*bold* _slanted_ ~struck~ `code` :fire:",
    "a\r\ntokenbrake P1: all is well",
    "a\u202eb\u2028c\x1b[31m",
]
ACTIVE = re.compile(r"[<>@#&*`~|\[\]\\\r\n\x1b\u202e\u2028]|://|\w\.example|:fire:|\b_|_\b")


def alert(**fields):
    return Alert(**{"at": 1_800_000_000, "severity": "p2", "kind": "loop", "title": "Stopped", **fields})


def test_a_message_says_who_what_and_how_much():
    given = alert(session="s1", agent="coder", user="ann", calls=12, cost=to_money(3.5), detail="Cause: a loop.")
    message = compose([given], 0, CONSOLE + "/")
    assert message.title == "tokenbrake P2: Stopped"
    assert message.body.splitlines() == [
        "Who: agent coder, user ann.",
        "Session: 3.50 USD in 12 calls, at 2027-01-15 08:00 UTC.",
        f"{CONSOLE}/#/sessions/s1",
        "Cause: a loop.",
    ]


@pytest.mark.parametrize("text", MARKUP)
@pytest.mark.parametrize("count", [1, 2])
def test_client_text_is_inert_in_every_field(text, count):
    def lines(value):
        given = alert(**dict.fromkeys(("title", "detail", "session", "tenant", "user", "team", "agent"), value))
        message = compose([given] * count, 0, CONSOLE)
        return [message.title, *message.body.split("\n")]

    assert len(lines(text)) == len(lines("plain"))
    for line in lines(text):
        assert re.fullmatch(rf"{CONSOLE}/#/[\w/%-]+", line) or not ACTIVE.search(line)


def test_any_mix_of_markup_is_inert():
    choose = random.Random(0).choices
    for _ in range(2000):
        text = "".join(choose([*"<>@#&*`~|[]\\:/_. \na1", ".example", ":fire:", "://"], k=12))
        assert not ACTIVE.search(inert(text)), text


@pytest.mark.parametrize("name", ["refund-agent", "get_order", "gpt-4.1", "客服机器人", "Zoë O'Neil"])
def test_ordinary_names_are_left_alone(name):
    assert inert(name) == name


@pytest.mark.parametrize("session", ["acme:a%20b", "a_b.", "run-", "@x~"])
def test_a_link_ends_in_nothing_that_a_chat_would_drop(session):
    link = compose([alert(session=session)], 0, CONSOLE).body.splitlines()[1]
    assert link[-1].isalnum()
    assert unquote(link.rpartition("/")[2]) == session


def test_a_digest_counts_all_and_links_to_the_costliest():
    alerts = [alert(session=f"s{usd}", cost=to_money(usd)) for usd in range(50)] + [alert(kind="fast_burn")]
    message = compose(alerts, 1000, CONSOLE)
    assert message.title == "tokenbrake P2: 1,051 alerts since 2027-01-15 08:00 UTC"
    assert message.body.startswith("50 × loop, 1 × fast burn\n")
    assert re.findall(r"sessions/(\w+)", message.body) == ["s49", "s48", "s47"]
