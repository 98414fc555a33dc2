"""How quickly the admin API, `tune` and the console answer over a large store, and what that costs Redis and calls.

    python -m tests.bench.admin [--sessions 100000] [--calls 1000]

The sessions are written by the ledger's own script, and the long one passes through Envoy. Exits with 1 if a request
keeps Redis busy for more than 20 ms at a stretch.
"""

import argparse
import asyncio
import os
import random
import sys
import threading
import time
from contextlib import contextmanager
from statistics import median

import psutil
from msgspec.msgpack import encode
from redis import Redis

from tests.admin.people import Agent, Operator, operated_gateway
from tests.console.browser import running_chromium
from tests.support.upstream import call
from tokenbrake.policy.periods import period_at
from tokenbrake.report import CallRecord
from tokenbrake.store.connection import connect
from tokenbrake.store.ledger import Ledger
from tokenbrake.store.messages import Account, BudgetRef, Charge, Settlement

POLICY = {"budgets": [{"scope": "session", "usd": 500}, {"scope": "user", "usd": 500, "per": "day"}]}
COLUMNS = ("answer", "sidecar CPU", "Redis CPU", "longest command", "longest wait")
ROUNDS = 3
LONGEST_BLOCK_MS = 20
SESSIONS_PER_USER = 5
TURNS_PER_AGENT = 50


async def fill(url, sessions):
    """One in ten is flagged, and each has a row of its own in the day's spend."""
    ledger, chance = Ledger(connect(url)), random.Random(1)
    day, ends = period_at(time.time(), "day", "UTC")

    def settle(number):
        user, agent = f"user-{number // SESSIONS_PER_USER}", f"agent-{number % 50}"
        team = f"team-{number // SESSIONS_PER_USER % 40}"
        budget = BudgetRef("user", user, day, "cost", 500 * 10**9, ends * 1000)
        payer = f"{user} {team} {agent} key"
        account = Account(f"session-{number}", user, team, agent, payer, day, [budget], [], 60_000, 0.5)
        tokens, flagged = round(chance.lognormvariate(9, 1)), number % 10 == 0
        decision = ("nudge", "loop_repeat") if flagged else ("allow", "")
        charge = Charge("gpt-4o", tokens, 300, tokens * 2500)
        settlement = Settlement(f"call-{number}", account, *decision, chance.randint(1, 40), charge, flagged=flagged)
        return ledger.settle("", settlement, b"", encode(CallRecord(at=time.time())))

    for first in range(0, sessions, 500):
        await asyncio.gather(*map(settle, range(first, min(sessions, first + 500))))
    await ledger.close()


def run_long_session(gateway, calls):
    for number in range(calls):
        if number % TURNS_PER_AGENT == 0:
            agent = Agent(gateway, "long", agent=f"worker-{number // TURNS_PER_AGENT % 6}", parent_agent="planner")
        agent.step() if number < calls - 6 else agent.fail_again()


@contextmanager
def health_checks(url):
    """How long each waits is how long a call on the same worker would."""
    waits, done = [], threading.Event()

    def check():
        while not (waits and done.wait(0.005)):
            started = time.perf_counter()
            call(f"{url}/healthz", None)
            waits.append(time.perf_counter() - started)

    thread = threading.Thread(target=check)
    thread.start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def measure(gateway, redis, ask):
    """The medians of `COLUMNS`, in ms. The health checks have rounds of their own, or their CPU time would count."""
    processes = [psutil.Process(each.pid) for each in (gateway.stack.sidecar, gateway.stack.redis.process)]

    def clocks():
        return time.perf_counter(), *(sum(process.cpu_times()[:2]) for process in processes)

    rounds = []
    for _ in range(ROUNDS):
        redis.slowlog_reset()
        before = clocks()
        ask()
        used = [after - start for start, after in zip(before, clocks(), strict=True)]
        blocked = max((entry["duration"] for entry in redis.slowlog_get(100_000)), default=0) / 1e6
        with health_checks(gateway.stack.admin_url) as waits:
            ask()
        rounds.append((*used, blocked, max(waits)))
    return {name: median(column) * 1000 for name, column in zip(COLUMNS, zip(*rounds, strict=True), strict=True)}


def requests_of(operator):
    def get(path, **query):
        def ask():
            assert operator.send(path, **query).status == 200

        return ask

    def search_all(**query):
        def ask():
            page = operator.get("/sessions", **query)
            while page["next"]:
                page = operator.get("/sessions", cursor=page["next"], **query)

        return ask

    return {
        "A page of 50 sessions": get("/sessions"),
        "One user's sessions, from all stored": search_all(user="user-7"),
        "A search that finds nothing": search_all(search="no such thing"),
        "Sessions above a cost, from all stored": search_all(min_usd=1000),
        "Shadow findings, when there are none": search_all(state="shadow"),
        "One session": get("/sessions/long"),
        "The long session's timeline": get("/sessions/long/timeline"),
        "Stop a session": lambda: operator.post("/sessions/session-1/stop"),
        "The fastest burners": get("/burning"),
        "The fullest budgets": get("/budgets"),
        "Spend by agent": get("/spend"),
        "Spend by user and agent, as CSV": get("/spend", by="user,agent", format="csv"),
        "tune": get("/tune"),
    }


def time_console(gateway):
    stack, sidecar = gateway.stack, psutil.Process(gateway.stack.sidecar.pid)
    pages = {
        "Overview": ("", "tbody tr"),
        "Sessions": ("sessions", "tbody tr"),
        "Long session": ("sessions/long", ".call"),
    }
    with running_chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 900})
        page.goto(stack.console_url)
        page.wait_for_selector("h1")
        print(f"\n{'Page':40}{'drawn, ms':>12}{'sidecar CPU while open':>26}")
        for name, (route, content) in pages.items():
            times = []
            for _ in range(ROUNDS):
                page.goto("about:blank")
                page.goto(f"{stack.admin_url}/#/{route}", wait_until="commit")
                shown = page.wait_for_function(
                    "found => document.querySelector(found) && performance.now()", arg=content
                )
                times.append(shown.json_value())
            page.wait_for_timeout(5000)
            sidecar.cpu_percent()
            page.wait_for_timeout(20_000)
            print(f"{name:40}{median(times):12.0f}{sidecar.cpu_percent():25.1f}%")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--calls", type=int, default=1000)
    options = parser.parse_args()
    with operated_gateway(POLICY) as gateway, Redis.from_url(gateway.stack.redis_url) as redis:
        # A rewrite of the log would compete for the cores, and has nothing to do with reading.
        redis.config_set("appendonly", "no")
        asyncio.run(fill(gateway.stack.redis_url, options.sessions))
        run_long_session(gateway, options.calls)
        redis.config_set("slowlog-log-slower-than", 100, "slowlog-max-len", 100_000)
        print(f"{options.sessions:,} sessions in {redis.info('memory')['used_memory_human']}; median of {ROUNDS}")
        print(f"{'Request, in ms':40}", *(f"{name:>16}" for name in COLUMNS))
        blocks = []
        for name, ask in requests_of(Operator(gateway)).items():
            figures = measure(gateway, redis, ask)
            blocks.append(figures["longest command"])
            print(f"{name:40}", *(f"{each:16.1f}" for each in figures.values()), flush=True)
        time_console(gateway)
    print(f"\nLoad average: {os.getloadavg()[1]:.1f} on {os.cpu_count()} cores")
    return max(blocks) > LONGEST_BLOCK_MS


if __name__ == "__main__":
    sys.exit(main())
