"""Work that repeats itself and must never be stopped."""

import uuid

import pytest

from tests.support.dialogues import SHAPES, call, conversation, is_stopped, nonce, say, together, word

WHY = "Let me check on that once more."
SOURCE = "\n".join(f"def {word(n)}(x):\n    return x + {n}" for n in range(30))


def clock(n):
    return f"2031-03-04T10:{n // 60:02}:{n % 60:02}Z"


def report(failed, n):
    lines = [f"FAILED tests/test_app.py::test_{word(at)} - AssertionError" for at in range(failed)]
    return "\n".join(["=== test session starts ===", "collected 80 items", *lines, f"{failed} failed in 2.{n}s"])


def then(before, turns, after):
    return lambda n: before(n) if n < turns else after(n)


def poll(result, why=""):
    return lambda n: call("status", {"job": "a7"}, result(n), why)


FINISHED = poll(lambda n: "succeeded")

# Each is what the agent does at step n, and the number of steps.
HEALTHY = {
    "percent": (poll(lambda n: f"{clock(n)} building, {n}%", WHY), 100),
    "slow percent": (poll(lambda n: {"state": "running", "percent": n // 5}, WHY), 300),
    "slow percent with no state": (poll(lambda n: f"Upload {n // 6}%", WHY), 200),
    "slow fraction": (poll(lambda n: {"done": n // 6, "total": 40}, WHY), 200),
    "slow shards": (poll(lambda n: f"{n // 6}/40 shards copied", WHY), 200),
    "row count": (poll(lambda n: {"state": "running", "rows": 1200 * n}), 150),
    "count by one": (poll(lambda n: f"copied {n} files"), 70),
    "count by one towards a total": (poll(lambda n: {"status": "running", "done": n, "total": 150}), 150),
    "bare number": (poll(lambda n: str(n * 3)), 150),
    "queue position": (poll(lambda n: f"queued, position {150 - n}"), 150),
    "countdown in seconds": (poll(lambda n: f"ready in {600 - 10 * n} seconds", WHY), 60),
    "progress beside errors": (poll(lambda n: {"imported": 50 * n, "failed": 3, "errors": 3}, WHY), 100),
    "training log": (poll(lambda n: f"epoch {n} loss {1 / (n + 1):.4f} error rate {0.5 / (n + 1):.4f}", WHY), 100),
    "growing log": (poll(lambda n: "\n".join(f"{clock(at)} step {at} ok" for at in range(n + 30)), WHY), 100),
    "Chinese progress": (poll(lambda n: f"任务进行中，已处理{n * 40}条记录"), 120),
    "German progress": (poll(lambda n: f"Verarbeitet: {n * 7} Dateien"), 120),
    "long wait": (then(poll(lambda n: {"status": "PENDING", "at": clock(n)}, WHY), 60, FINISHED), 61),
    "Chinese wait": (
        then(poll(lambda n: "任务排队中，请稍候", "我再查询一次任务的状态，看看是否已经完成。"), 50, FINISHED),
        51,
    ),
    "wait in other words": (then(poll(lambda n: {"phase": "Provisioning"}, WHY), 40, FINISHED), 41),
    "wait on a flag": (then(poll(lambda n: {"name": "op-7", "done": False}, WHY), 40, FINISHED), 41),
    "wait on a pod": (
        then(poll(lambda n: f"NAME READY STATUS\nweb 0/1 ContainerCreating {n}s", WHY), 30, FINISHED),
        31,
    ),
    "wait with no error": (then(poll(lambda n: {"status": "in_progress", "error": None}, WHY), 40, FINISHED), 41),
    "wait with sleeps": (lambda n: call("shell", {"cmd": "sleep 30"}, "") + poll(lambda n: "RUNNING")(n), 30),
    "sleeps and progress": (lambda n: call("sleep", {"s": 30}, "ok") + poll(lambda n: f"{n * 9} rows")(n), 120),
    "wait on one of many jobs": (
        poll(lambda n: [{"name": word(at), "status": "ok" if at != 9 else "queued"} for at in range(20)], WHY),
        25,
    ),
    "wait on a table": (
        poll(lambda n: "\n".join(f"{word(at)}\t{'pending' if at == 20 else 'pass'}\t1m" for at in range(40))),
        25,
    ),
    "wait that the model announces": (poll(lambda n: "Ei valmis", "I will wait for the job to finish."), 40),
    "wait for a server": (lambda n: call("shell", {"cmd": "sleep 5; curl localhost"}, "Connection refused"), 20),
    "slow row count": (poll(lambda n: {"rows": n // 8 * 500}), 120),
    "sensor": (poll(lambda n: f"temperature {20 + n * 7 % 5}"), 50),
    "pages of an error log": (lambda n: call("logs", {"page": n}, f"ERROR payment has failed\nfor {word(n)}"), 60),
    "bulk search by name": (lambda n: call("search", {"name": f"{word(n)} {word(n + 3)}"}, "No match"), 60),
    "polite requests": (lambda n: say(f"Here is {word(n)}. Have a nice day!", f"Thanks! Now {word(n + 1)}."), 40),
    "two jobs": (lambda n: call("status", {"job": n % 2}, "running", WHY), 60),
    "one job after another": (lambda n: call("status", {"job": n // 25}, "done" if n % 25 == 24 else "running"), 200),
    "stages": (poll(lambda n: ("queued", "building", "testing", "deploying")[n // 30]), 120),
    "rate limit that passes": (then(poll(lambda n: "Error 429: too many requests", WHY), 6, FINISHED), 7),
    "flaky bulk": (lambda n: call("send", {"to": n // 3}, "sent" if n % 3 == 2 else "Error: timed out"), 120),
    "pages": (lambda n: call("list_rows", {"offset": n * 50}, [{"id": n * 50 + at} for at in range(50)]), 120),
    "cursors": (lambda n: call("list_rows", {"cursor": nonce(n)}, {"rows": [n], "next": nonce(n + 1)}), 120),
    "sparse pages": (lambda n: call("scan", {"cursor": nonce(n)}, {"items": [], "next": nonce(n + 1)}), 60),
    "next and read": (lambda n: call("next", {}, "ok") + call("read", {}, f"Page {n}: total {n * 31}", WHY), 80),
    "queue of ids": (lambda n: call("pop", {}, {"id": str(uuid.UUID(nonce(n, 32)))}), 100),
    "queue and ack": (lambda n: call("pop", {}, f"job {4000 + n}") + call("ack", {"job": 4000 + n}, "ok"), 100),
    "bulk": (lambda n: call("delete", {"id": nonce(n, 32)}, {"ok": True}, WHY), 200),
    "bulk by uuid": (lambda n: call("revoke", {"token": str(uuid.UUID(nonce(n, 32)))}, "revoked"), 100),
    "bulk by shell": (lambda n: call("shell", {"cmd": f"docker rm {nonce(n, 12)}"}, ""), 100),
    "bulk by time": (lambda n: call("book", {"slot": clock(n)}, "booked"), 100),
    "bulk by timestamp": (lambda n: call("annotate", {"chart": "cpu", "timestamp": clock(n)}, "saved"), 100),
    "bulk in Chinese": (lambda n: call("发送通知", {"用户": f"用户{n}"}, "发送成功"), 150),
    "bulk with misses": (lambda n: call("get", {"id": n}, f"user {word(n)}" if n % 4 == 0 else "not found"), 160),
    "bulk scan": (lambda n: call("scan", {"path": f"src/{word(n)}.py"}, "No matches found"), 60),
    "bulk lint": (lambda n: call("lint", {"path": f"src/{word(n)}.py"}, "0 errors, 0 warnings"), 120),
    "bulk check": (lambda n: call("check", {"path": f"src/{word(n)}.py"}, {"errors": [], "ok": True}), 120),
    "bulk look-up": (lambda n: call("lookup_stock", {"sku": f"S-{n}"}, "in stock"), 120),
    "bulk notes": (lambda n: call("append", {"path": "notes.md", "text": f"about {word(n)}"}, "ok"), 120),
    "bulk with a refresh": (lambda n: call("login", {}, "ok") + call("close", {"id": n}, "closed"), 100),
    "bulk with a long receipt": (lambda n: call("update", {"text": f"row {n} is set"}, f"Saved. {SOURCE}"), 60),
    "bulk reads by free text": (lambda n: call("read_flag", {"user": f"user {n}"}, "false"), 80),
    "bulk additions to a list": (lambda n: call("add_to_list", {"contact": f"{word(n)} Smith"}, "added"), 60),
    "bulk rejections": (lambda n: call("reject_claim", {"id": n}, f"claim {n} rejected"), 60),
    "bulk check in Chinese": (lambda n: call("检查", {"file": f"{word(n)}.txt"}, "未发现错误"), 60),
    "a key pressed again and again": (lambda n: call("press_key", {"key": "Down"}, "ok"), 40),
    "pages of bare ids": (lambda n: call("next_page", {}, f"record {nonce(n)}"), 60),
    "batches of ids": (lambda n: call("fetch_batch", {}, [{"id": nonce(n)}, {"id": nonce(-n - 1)}]), 60),
    "a cursor that moves": (poll(lambda n: {"synced": 100, "cursor": nonce(n)}), 60),
    "count by one with no total": (poll(lambda n: {"state": "copying", "done": n}), 120),
    "a person approves each": (lambda n: say(f"Shall I approve request {4000 + n}, message {n}?", "yes"), 40),
    "parallel bulk": (lambda n: together(*[("tag", {"id": n * 5 + at}, "ok") for at in range(5)]), 60),
    "parallel wait and work": (lambda n: together(("health", {}, "ok"), ("move", {"id": n}, "moved")), 60),
    "edit and test": (
        lambda n: call("edit", {"text": f"fix {word(n)}"}, "ok") + call("test", {}, report(40 - n, n), WHY),
        40,
    ),
    "edits that do not help yet": (
        lambda n: call("edit", {"text": f"try {word(n)}"}, "ok") + call("test", {}, report(3 - n // 8, n), WHY),
        24,
    ),
    "one error after another": (lambda n: call("build", {}, f"error: missing module {word(n)}", WHY), 40),
    "read, edit and test": (
        lambda n: (
            call("read", {"path": "app.py"}, SOURCE, WHY)
            + call("edit", {"text": word(n)}, "ok")
            + call("test", {}, "all passed", WHY)
        ),
        40,
    ),
    "second look at ten files": (lambda n: call("read", {"path": n % 10}, f"{word(n % 10)} {SOURCE}", WHY), 20),
    "tuning": (lambda n: call("set", {"rate": n / 100}, "ok") + call("train", {}, f"accuracy 0.{500 + n * 7}"), 60),
    "bisection": (lambda n: call("guess", {"number": 2**20 >> n}, "too high", WHY), 20),
    "walk": (lambda n: call("move", {"way": "north"}, f"You are at (3, {n}).", WHY), 60),
    "dice": (lambda n: call("roll", {}, str(int(nonce(n), 16) % 100)), 60),
    "continue": (lambda n: say(f"Part {n}: the {word(n)} sails on.", "continue"), 80),
    "继续": (lambda n: say(f"第{n}章：{word(n)}的故事。", "继续"), 80),
    "yes": (lambda n: say(f"Shall I delete record {n}?", "yes"), 80),
    "classifier": (lambda n: say("spam", f"Win a prize, ticket {n}!"), 80),
    "same answer to new questions": (lambda n: say("I am sorry, I cannot help with that.", f"And {word(n)}?"), 40),
    "a person asks again": (
        lambda n: call("weather", {"city": "Oslo"}, "rain") + say("It is raining.", f"And now, for {word(n)}?"),
        40,
    ),
    "code review": (lambda n: say(f"```python\nx = {n}\n```", f"Please make it {word(n)}."), 40),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_is_never_stopped(name):
    turns = conversation(*HEALTHY[name])
    assert [shape for shape in SHAPES if is_stopped(turns, shape)] == []
