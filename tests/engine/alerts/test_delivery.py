"""Watches that share one real Redis, as replicas do, and a local receiver."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import pytest
from structlog.testing import capture_logs

from tests.support.stack import eventually
from tests.support.telemetry import policy_of, report_of, running_inbox
from tokenbrake.engine.alerts import delivery
from tokenbrake.engine.watch import Watch
from tokenbrake.model import Action
from tokenbrake.report import Standing


@pytest.fixture
def inbox(monkeypatch):
    monkeypatch.setattr(delivery, "POLL_SECONDS", 0.02)
    with running_inbox() as inbox:
        yield inbox


class Replicas:
    def __init__(self, ledger, **alerts):
        self.policy = policy_of(alerts=alerts)
        self.watches = [Watch(ledger, lambda: self.policy) for _ in range(2)]

    def see(self, session, action=Action.REFUSE):
        report = report_of(self.policy, session, action=action, reason="loop_repeat")
        for watch in self.watches:
            watch.call_settled(report, Standing(1, 0, 0, "", ()))

    async def tell(self, *sessions, action=Action.REFUSE):
        for session in sessions:
            self.see(session, action)
        await asyncio.gather(*(watch.flush() for watch in self.watches))

    @asynccontextmanager
    async def running(self):
        tasks = [asyncio.create_task(watch.run("http://console.example")) for watch in self.watches]
        try:
            yield self
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def until(condition):
    return await asyncio.to_thread(eventually, condition)


def sessions_in(texts):
    return re.findall(r"sessions/(\w+)", "\n".join(texts))


async def test_each_receiver_gets_its_severity_once(ledger, inbox):
    notify = {"p1": inbox.webhook("pager"), "P2": [inbox.webhook("a"), inbox.webhook("b")], "p3": inbox.webhook("log")}
    async with Replicas(ledger, notify=notify).running() as replicas:
        await replicas.tell("one", action=Action.NUDGE)
        await replicas.tell("one")
        await replicas.tell("one")
        await replicas.tell("one", "last", action=Action.NUDGE)
        await replicas.tell("last")
        await until(lambda: all(inbox.texts(name, "last") for name in ("a", "b", "log")))
    assert [sessions_in(inbox.texts(name)) for name in ("a", "b", "log")] == [["one", "last"]] * 3
    assert len(inbox.tries) == 6


async def test_a_limit_that_keeps_tripping_is_told_again_later(ledger, inbox):
    async with Replicas(ledger, notify={"p2": inbox.webhook("chat")}, repeat_after="200ms").running() as replicas:
        await replicas.tell("one")
        await asyncio.sleep(0.25)
        await replicas.tell("one")
        await until(lambda: len(inbox.received) == 2)


async def test_a_failed_message_is_sent_again_and_logged(ledger, inbox):
    inbox.failures = [(500, b"")]
    with capture_logs() as log:
        async with Replicas(ledger, notify={"p2": inbox.webhook("chat")}).running() as replicas:
            await replicas.tell("one", "last")
            await until(lambda: inbox.texts("chat", "last"))
    assert sessions_in(inbox.texts("chat")) == ["one", "last"]
    assert len(inbox.tries) == 3
    assert [line["receiver"] for line in log if line["log_level"] == "error"] == ["alerts.notify.p2[0]"]


async def test_a_bad_url_in_the_environment_is_logged_before_any_alert(ledger, monkeypatch):
    monkeypatch.setenv("PAGER", "pagerdutty://key")
    with capture_logs() as log:
        async with Replicas(ledger, notify={"p1": "${PAGER}"}).running():
            await until(lambda: log)
    assert (log[0]["receiver"], log[0]["cause"]) == ("alerts.notify.p1[0]", "not an apprise URL")


async def test_a_storm_is_one_digest_that_counts_what_the_queue_had_no_room_for(ledger, inbox):
    replicas = Replicas(ledger, notify={"p2": inbox.webhook("slow")})
    await replicas.tell(*(f"s{n}" for n in range(1500)))
    async with replicas.running():
        await until(lambda: inbox.tries)
        await replicas.tell("told", "while", "sending")
        inbox.may_answer.set()
        await until(lambda: len(inbox.received) == 2)
    assert [text.partition(" since")[0] for text in inbox.texts("slow")] == [
        "tokenbrake P2: 1,500 alerts",
        "tokenbrake P2: 3 alerts",
    ]


async def test_a_steady_stream_becomes_digests_after_the_burst(ledger, inbox):
    async with Replicas(ledger, notify={"p2": inbox.webhook("chat")}, burst=2, digest_every="2s").running() as replicas:
        for count in (1, 2):
            await replicas.tell(f"early{count}")
            await until(lambda count=count: len(inbox.received) == count)
        for n in range(4):
            await replicas.tell(f"late{n}")
            await asyncio.sleep(0.05)
        await until(lambda: inbox.texts("chat", "4 alerts since"))
    assert len(inbox.received) == 3


async def test_receivers_that_hang_hold_up_neither_another_nor_the_threads_that_calls_use(ledger, inbox):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    urls = [inbox.webhook(f"slow{n}") for n in range(3)] + [inbox.webhook("chat")]
    async with Replicas(ledger, notify={"p2": urls}).running() as replicas:
        await replicas.tell("one")
        await until(lambda: len(inbox.tries) == 4 and inbox.texts("chat"))
        assert len(inbox.received) == 1
        inbox.may_answer.set()


async def test_a_worker_that_ends_mid_message_leaves_nothing_to_send_twice(ledger, inbox, redis):
    async with Replicas(ledger, notify={"p2": inbox.webhook("slow")}).running() as replicas:
        await replicas.tell("one")
        await until(lambda: inbox.tries)
        assert redis.keys("*outbox*")
        asyncio.get_running_loop().call_later(0.1, inbox.may_answer.set)
    assert not redis.keys("*outbox*")


async def test_alerts_outlast_an_outage_of_redis(ledger, inbox, redis_server):
    async with Replicas(ledger, notify={"p2": inbox.webhook("chat")}).running() as replicas:
        redis_server.kill()
        # A name of its own: on a busy disk the kill can undo the last flush, and earlier tests' alerts count as told.
        replicas.see("outlasting")
        await asyncio.sleep(0.3)
        redis_server.start()
        await until(lambda: inbox.received)
    assert sessions_in(inbox.texts("chat")) == ["outlasting"]


async def test_a_full_redis_pages_through_that_same_redis(ledger, inbox, redis):
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] // 2)
    try:
        async with Replicas(ledger, notify={"p1": inbox.webhook("pager")}).running():
            await until(lambda: inbox.received)
    finally:
        redis.config_set("maxmemory", 0)
    [text] = inbox.texts("pager")
    assert text.startswith("tokenbrake P1: Redis is 100% full")


async def test_every_key_of_an_alert_expires(ledger, inbox, redis):
    inbox.failures = [(500, b"")]
    async with Replicas(ledger, notify={"p2": inbox.webhook("chat")}).running() as replicas:
        await replicas.tell("one")
        await until(lambda: inbox.tries)
    lives = {key.split(b":")[2]: redis.ttl(key) for key in redis.keys("*:*:*:*")}
    assert set(lives) == {b"said", b"history", b"alerts", b"outbox", b"pace"}
    assert all(0 < seconds <= 8 * 86400 for seconds in lives.values())
