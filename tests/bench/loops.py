"""Scores the loop detectors on labelled agent runs, with no services.

    python -m tests.bench.loops RUNS.jsonl.gz... [--shape text] [--leave-one-out]

Each line holds `id`, `label` (`healthy` or `runaway`) and `messages` in OpenAI Chat form. It may hold a `group`, and a
runaway holds its `onset` (the turn of the first repetition, from 0) and perhaps `stop_by` (the last turn that counts).
A recorded agent cannot react, so only a refusal catches a runaway; a wrap-up also stops a healthy run.
"""

import argparse
import gzip
import itertools
import json
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.support.dialogues import SHAPES, verdicts
from tokenbrake.config.loops import Loops, Progress
from tokenbrake.formats.openai_chat import Chat
from tokenbrake.model import Action, ToolCall, ToolResult, Turn
from tokenbrake.policy.loops import RepetitionWatch, Trail, advance, judge, note_reply

GRID = {"repeats": (4, 5, 6, 7), "rechecks": (7, 9, 11), "attempts": (12, 18, 24)}


@dataclass
class Score:
    run: dict
    stop: int | None
    nudged: bool
    reason: str

    @property
    def healthy(self):
        return self.run["label"] == "healthy"

    @property
    def is_right(self):
        if self.healthy:
            return self.stop is None
        return self.stop is not None and self.stop <= self.run.get("stop_by", self.stop)


def load(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        runs = [json.loads(line) for line in lines if line.strip()]
    for run in runs:
        request = Chat().parse("/v1/chat/completions", json.dumps({"messages": run.pop("messages")}).encode())
        run["turns"] = [request.read(item) for item in request.items]
    return runs


def play(run, shape, rules):
    stops = (Action.REFUSE, Action.WRAP_UP) if run["label"] == "healthy" else (Action.REFUSE,)
    nudged = False
    for turn, verdict in enumerate(verdicts(run["turns"], shape, rules)):
        nudged |= verdict.action is Action.NUDGE
        if verdict.action in stops:
            return Score(run, turn, nudged, verdict.reason)
    return Score(run, None, nudged, "")


def tally(scores):
    """Healthy runs stopped, runaways missed, and the delays of those that were caught."""
    stopped = sum(score.healthy and not score.is_right for score in scores)
    missed = sum(not score.healthy and not score.is_right for score in scores)
    delays = [max(0, score.stop - score.run["onset"]) for score in scores if not score.healthy and score.is_right]
    return stopped, missed, delays or [0]


def figures(scores):
    stopped, missed, delays = tally(scores)
    healthy = [score for score in scores if score.healthy]
    runaways = len(scores) - len(healthy)
    return (
        f"healthy stopped {stopped}/{len(healthy)}, nudged {sum(score.nudged for score in healthy)}; "
        f"runaways caught {runaways - missed}/{runaways}, median delay {statistics.median(delays):g}"
    )


def by_group(scores):
    groups = defaultdict(list)
    for score in scores:
        groups[score.run.get("group", "all")].append(score)
    return groups


def report(runs, shapes):
    for shape in shapes:
        scores = [play(run, shape, Loops()) for run in runs]
        print(f"{shape}: {figures(scores)}")
        for score in scores:
            if not score.is_right:
                print(f"    wrong: {score.run['label']} {score.run['id']}, stopped at {score.stop} {score.reason}")
        if shape == shapes[0]:
            for group, members in by_group(scores).items():
                print(f"  {group:14} {figures(members)}")


def leave_one_out(runs):
    """Picks the allowances on all groups but one, sparing healthy runs first, and scores them on that one."""
    settings = [dict(zip(GRID, values, strict=True)) for values in itertools.product(*GRID.values())]
    results = [by_group([play(run, "tools", Loops(progress=Progress(**each))) for run in runs]) for each in settings]

    def badness(groups, left_out):
        stopped, missed, delays = tally([score for name in groups if name != left_out for score in groups[name]])
        return stopped, missed, statistics.mean(delays)

    unseen = []
    for group in results[0]:
        best = min(range(len(settings)), key=lambda at, group=group: badness(results[at], group))
        unseen += results[best][group]
        print(f"  without {group:14} {settings[best]}: {figures(results[best][group])}")
    print(f"each group left out: {figures(unseen)}")


def cpu_per_turn(turns):
    """Microseconds for each request: fold its new step, judge, and note the reply."""
    trail, rules, start = Trail(), Loops(), 0
    for index, reply in enumerate(turns):
        if reply.role == "assistant":
            began = time.thread_time_ns()
            advance(trail, turns[start:index], rules, now=1)
            judge(trail, rules, now=1)
            note_reply(trail, reply, input_tokens=1000, chained=False)
            yield (time.thread_time_ns() - began) / 1000
            start = index


def report_cost(runs):
    costs = sorted(cost for run in runs for cost in cpu_per_turn(run["turns"]))
    print(
        f"CPU a turn: median {statistics.median(costs):.0f} µs, 99th percentile {costs[len(costs) * 99 // 100]:.0f} µs"
    )
    replies = [turn.text for run in runs for turn in run["turns"] if turn.role == "assistant"]
    print(f"replies taken for degenerate: {sum(RepetitionWatch().feed(text) for text in replies)}/{len(replies)}")


def report_huge_results():
    for megabytes in (1, 10):
        result = ToolResult(
            "12:00:01 INFO request 9f3a1c served in 3 ms, all is well\n\n\n" * (megabytes * 2**20 // 60)
        )
        step = [Turn("assistant", calls=(ToolCall("logs", "{}"),)), Turn("user", results=(result,))]
        print(f"CPU for a result of {megabytes} MB: {max(cpu_per_turn(step * 4)):.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--shape", choices=SHAPES, action="append", help="may be repeated; default: all")
    parser.add_argument("--leave-one-out", action="store_true", help="also cross-check the allowances, group by group")
    args = parser.parse_args()
    for path in args.files:
        runs = load(path)
        print(f"== {path.name}")
        report(runs, args.shape or SHAPES)
        report_cost(runs)
        if args.leave_one_out and len({run.get("group") for run in runs}) > 1:
            leave_one_out(runs)
    report_huge_results()


if __name__ == "__main__":
    main()
