"""Loops, plain and disguised, that must be refused in time."""

import uuid

import pytest

from tests.support.dialogues import SHAPES, call, conversation, first, nonce, say, together, word
from tokenbrake.model import Action

WHY = "Let me try that one more time."
PAGE = " ".join(word(n) for n in range(300))
GOODBYES = ("Thanks, goodbye!", "You are welcome. Take care!", "Bye for now, {}!", "Thank you {}, have a great day!")


def clock(n):
    return f"2031-03-04 10:{n // 60:02}:{n % 60:02}"


def same(result, why=""):
    return lambda n: call("fetch", {"id": "a7"}, result(n), why)


def cycle(length):
    return lambda n: call("visit", {"node": word(n % length)}, f"see {word((n + 1) % length)}")


# Each is what the agent does at step n, and the last turn at which it may be refused.
RUNAWAYS = {
    "exact repeat": (same(lambda n: "42", WHY), 6),
    "bare repeat": (same(lambda n: {"name": "Ada"}), 10),
    "same error": (same(lambda n: "Error: disk is full"), 6),
    "error in unknown words": (same(lambda n: "Tiedostoa ei löydy"), 10),
    "error that may pass": (same(lambda n: f"503 Service Unavailable, retry after {n + 1}s"), 10),
    "key order": (lambda n: call("get", '{"a":1,"b":2}' if n % 2 else '{ "b": 2, "a": 1 }', "nope"), 10),
    "clock": (same(lambda n: f"[{clock(n)}] balance is 12"), 10),
    "spelled clock": (same(lambda n: f"Tue, 04 Mar 2031 10:00:{n % 60:02} GMT: balance is 12"), 10),
    "epoch": (same(lambda n: {"balance": 12, "ts": 1930000000 + n * 7}), 10),
    "request id": (same(lambda n: {"balance": 12, "requestId": str(uuid.UUID(nonce(n, 32)))}), 10),
    "Codex's command output": (
        same(lambda n: {"chunk_id": nonce(n, 6), "wall_time_seconds": 0.0001 * (n + 3), "output": "hello"}),
        10,
    ),
    "stray id": (same(lambda n: f"balance is 12 (ref {nonce(n)})"), 10),
    "error with an id": (same(lambda n: {"error": "quota", "id": nonce(n), "seq": n * 3}), 10),
    "attempt counter": (same(lambda n: f"Login failed (attempt {n + 1})"), 10),
    "attempt out of many": (same(lambda n: f"Error: locked, attempt {n + 1} of 500"), 10),
    "unlabelled counter in an error": (same(lambda n: f"Error #{n}: locked"), 10),
    "sequence number": (same(lambda n: {"seq": n, "mode": "safe"}), 10),
    "counter in brackets": (same(lambda n: f"mode is safe (call {n})"), 10),
    "counter in an empty result": (same(lambda n: f"注文が見つかりません（{n + 1}回目）"), 10),
    "a fresh id in every result": (same(lambda n: {"id": str(uuid.UUID(nonce(n, 32))), "sky": "grey"}), 10),
    "key order in the result": (
        same(lambda n: {key: word(ord(key)) for key in ("abcdefgh" * 3)[n : n + 8]}),
        10,
    ),
    "past the last page": (lambda n: call("next_page", {}, f"end of log (request {nonce(n)})"), 10),
    "scrolling at the bottom": (lambda n: call("scroll", {}, PAGE), 10),
    "cache buster": (lambda n: call("http", {"url": f"https://example.com/a?_={9770 * n}"}, "404 Not Found"), 12),
    "rising limit": (lambda n: call("get_report", {"id": "r", "limit": 100 + n}, "Sales are flat."), 12),
    "edits that never help": (
        lambda n: call("edit", {"text": word(n)}, "ok") + call("test", {}, f"1 failed, 9 passed in 3.{n}s"),
        32,
    ),
    "call counter": (same(lambda n: f"balance is 12 (call #{n})"), 12),
    "long page with a clock": (same(lambda n: f"{PAGE}\nrendered {clock(n)} in {n} ms\n{PAGE}"), 10),
    "huge page with a clock": (same(lambda n: f"{clock(n)}\n{PAGE * 20}"), 10),
    "speeds": (same(lambda n: f"downloaded model.bin at {40 + n * 1.7:.1f} MB/s\n{PAGE}"), 10),
    "Chinese error": (same(lambda n: f"错误：库存不足（请求编号：{nonce(n)}，耗时{n + 20}毫秒）"), 10),
    "Chinese clock": (same(lambda n: f"2031年3月4日 10时{n % 60}分05秒 订单状态：已取消"), 10),
    "Chinese attempts": (same(lambda n: f"第{n + 1}次查询：没有这个订单"), 10),
    "Japanese error": (same(lambda n: f"{clock(n)} エラー：権限がありません"), 10),
    "nonce": (lambda n: call("pay", {"sum": 5, "nonce": nonce(n)}, "no funds"), 10),
    "request id in arguments": (lambda n: call("pay", {"sum": 5, "request_id": nonce(n)}, "Error: no funds"), 12),
    "clock in arguments": (lambda n: call("pay", {"sum": 5, "timestamp": clock(n)}, "Error: no funds"), 12),
    "nonce in a URL": (lambda n: call("http", {"url": f"https://example.com/a?_={nonce(n)}"}, "403 Forbidden"), 12),
    "request id and no error": (lambda n: call("get_sum", {"user": 5, "request_id": nonce(n)}, "sum is 12"), 12),
    "new descriptions": (lambda n: call("run", {"cmd": "make", "description": f"Try {word(n)}"}, "Error: no"), 12),
    "timings in fields": (same(lambda n: {"rows": [1], "time_ms": 30 + n * 7, "server_time": f"4:{n:02} PM"}), 10),
    "short ids": (same(lambda n: f"[{nonce(n, 8)}] all is as it was"), 12),
    "quota in an error": (same(lambda n: {"error": "bad input", "ratelimit_remaining": 999 - n}), 12),
    "rising timeout": (lambda n: call("run", {"cmd": "make", "timeout": 30 + n}, "Error: no rule"), 12),
    "growing padding": (lambda n: call("run", {"cmd": "make" + " " * n + "all"}, "Error: no rule"), 12),
    "counter in a comment": (lambda n: call("run", {"cmd": f"make all # attempt {n}"}, "Error: no rule"), 12),
    "drifting arguments": (lambda n: call("install", {"name": word(n)}, f"Error: no package '{word(n)}'"), 22),
    "error that echoes its input": (lambda n: call("open", {"path": word(n)}, f"cat: {word(n)}: No such file"), 22),
    "long errors with one cause": (
        lambda n: call("patch", {"old": word(n)}, f"Error: the text to replace is not in the file:\n{word(n) * 90}"),
        22,
    ),
    "rephrased search": (lambda n: call("search", {"query": f"{word(n)} policy"}, []), 22),
    "search that echoes": (lambda n: call("search", {"q": word(n)}, f'No results for "{word(n)}" ({n} ms)'), 22),
    "search with one answer": (lambda n: call("search", {"query": f"{word(n)} policy"}, PAGE), 22),
    "empty JSON search": (lambda n: call("kb", {"q": word(n)}, {"total": 0, "hits": [], "took": n}), 22),
    "Chinese search": (lambda n: call("搜索", {"关键词": f"退款{word(n)}"}, "未找到相关结果"), 22),
    "ping-pong": (cycle(2), 12),
    "cycle of 5": (cycle(5), 18),
    "cycle of 12": (cycle(12), 30),
    "cycle of 40": (cycle(40), 85),
    "cycle with clocks": (lambda n: call(f"step_{n % 4}", {}, f"{clock(n)} go to {word((n + 1) % 4)}"), 16),
    "edit and undo": (
        lambda n: call("edit", {"to": n % 2}, "ok", WHY) + call("test", {}, f"1 failed: {word(n % 2)} in 1.{n}s", WHY),
        14,
    ),
    "parallel repeat": (lambda n: together(("a", {}, "one"), ("b", {}, "two")), 10),
    "shuffled parallel repeat": (lambda n: together(*[("a", {}, "one"), ("b", {}, "two")][:: n % 2 * 2 - 1]), 10),
    "new excuses": (lambda n: call("fetch", {}, "Error: no", f"Perhaps {word(n)} is the cause. Again."), 6),
    "endless wait": (same(lambda n: {"status": "queued", "elapsed": n * 5}), 85),
    "endless Chinese wait": (same(lambda n: f"任务处理中，已等待{n * 5}秒"), 85),
    "stuck percent": (same(lambda n: f"{clock(n)} uploading, 37%"), 85),
    "endless wait with sleeps": (lambda n: call("sleep", {"s": 5}, "ok") + same(lambda n: "pending")(n), 90),
    "endless wait with backoff": (lambda n: call("sleep", {"s": n + 1}, "ok") + same(lambda n: "pending")(n), 170),
    "endless wait with a counter": (same(lambda n: f"still running (check {n})"), 85),
    "thanks": (lambda n: say("Thank you! Anything else?", "No, thank you!"), 12),
    "varied goodbyes": (lambda n: say(GOODBYES[n % 4].format(word(n)), GOODBYES[2 + n % 2].format(word(n + 1))), 14),
    "Chinese goodbyes": (lambda n: say("不客气，祝您生活愉快！", "谢谢，再见！"), 12),
    "dialogue in three parts": (lambda n: say(f"Please ask {word(n % 3)} about it.", f"Ask {word(n % 3 + 5)}."), 14),
    "dialogue with clocks": (lambda n: say(f"[{clock(n)}] Over to you, please.", f"[{clock(n)}] No, you."), 12),
    "dialogue with ids": (
        lambda n: say(f"Your ticket is closed (ref {nonce(n)}).", f"Acknowledged. [{nonce(-n - 1)}]"),
        12,
    ),
    "dialogue with counters": (lambda n: say(f"Please confirm. (message {n})", f"You first. (message {n})"), 12),
    "no action found": (lambda n: say(f"I think {word(n)} is next.", "Error: no action found."), 22),
    "format error": (lambda n: say(f"I think {word(n)} is next.", "Error: no action in your reply."), 22),
    "stuck on continue": (lambda n: say("I have finished everything that you asked.", "continue"), 10),
    "ReAct": (lambda n: say(f"Thought: {word(n)}\nAction: look\nAction Input: a", "Observation: nothing"), 10),
    "XML actions": (lambda n: say(f"{WHY}\n<run><cmd>ls</cmd></run>", f"[run] Result:\n{clock(n)} a.txt"), 10),
    "bare output": (lambda n: say(f"{WHY}\n```sh\nmake\n```", f"make: *** no rule ({n} ms)"), 10),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_is_nudged_then_wrapped_up_then_refused_in_time(name):
    step, stop_by = RUNAWAYS[name]
    turns = conversation(step, stop_by + 1)
    for shape in SHAPES:
        nudge, wrap_up, refusal = (first(each, turns, shape) for each in (Action.NUDGE, Action.WRAP_UP, Action.REFUSE))
        assert refusal is not None, shape
        assert nudge < wrap_up < refusal <= stop_by, shape
