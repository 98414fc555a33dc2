"""How many labelled agent runs the baseline alerts would report, for each choice of quantile.

    python -m tests.bench.baselines RUNS.jsonl.gz

The file is that of `tests.bench.loops`, and each `group` stands for one agent. A run is held against a baseline learned
from its group's other healthy runs: all of them, and random draws of as few as a baseline needs. Every run is priced
alike, with no cache. The sidecar rounds a baseline up by as much as 9%, so it alerts a little less than this.
Exits with 1 if the default quantile sends a P2 or worse for more than 1% of the healthy runs.
"""

import argparse
import random
import sys
from collections import Counter, defaultdict
from pathlib import Path

from tests.bench.loops import load
from tokenbrake.config.alerts import Baseline
from tokenbrake.policy.tuning import quantile
from tokenbrake.tokens import count_tokens, load_vocabulary

DEFAULT = Baseline()
QUANTILES = sorted({0.5, 0.75, 0.9, 0.95, 0.99, DEFAULT.quantile})
OUTPUT_PRICE = 4
DRAWS = 200
MOST_FALSE_ALARMS = 0.01


def cost_of(run):
    """In input tokens. Each reply pays for the whole history before it."""
    cost = history = 0
    for turn in run["turns"]:
        texts = [turn.text, *(call.name + call.arguments for call in turn.calls), *(each.text for each in turn.results)]
        tokens = sum(map(count_tokens, texts))
        if turn.role == "assistant":
            cost += history + OUTPUT_PRICE * tokens
        history += tokens
    return cost


def with_history(runs):
    """Each run that would have a baseline, with the costs that it is learned from."""
    healthy = defaultdict(list)
    for run in runs:
        run["cost"] = cost_of(run)
        if run["label"] == "healthy":
            healthy[run.get("group")].append(run)
    pairs = [(run, [peer["cost"] for peer in healthy[run.get("group")] if peer is not run]) for run in runs]
    return [(run, history) for run, history in pairs if len(history) >= DEFAULT.min_sessions]


def multiples(pairs, label, share, least_history):
    draw, found = random.Random(0).sample, []
    for run, history in pairs:
        if run["label"] == label:
            histories = [draw(history, DEFAULT.min_sessions) for _ in range(DRAWS)] if least_history else [history]
            found += [run["cost"] / quantile(Counter(each), share) for each in histories]
    return found


def share_over(found, multiple):
    return sum(each >= multiple for each in found) / max(1, len(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path)
    runs = load(parser.parse_args().runs)
    load_vocabulary()
    pairs = with_history(runs)
    if not pairs:
        sys.exit(f"no group has more than {DEFAULT.min_sessions} healthy runs")
    judged, given = Counter(run["label"] for run, _ in pairs), Counter(run["label"] for run in runs)
    print("With a baseline:", ", ".join(f"{judged[label]} of {given[label]} {label} runs" for label in sorted(given)))
    print("history  quantile  healthy: P3 or worse  P2 or worse      P1  runaway: P2 or worse")
    worst = 0
    for least_history in (False, True):
        for share in QUANTILES:
            healthy, runaway = (multiples(pairs, label, share, least_history) for label in ("healthy", "runaway"))
            p3, p2, p1 = (share_over(healthy, multiple) for multiple in (DEFAULT.p3, DEFAULT.p2, DEFAULT.p1))
            history, caught = DEFAULT.min_sessions if least_history else "all", share_over(runaway, DEFAULT.p2)
            print(f"{history:>7}  {share:8}  {p3:20.2%}  {p2:11.2%}  {p1:6.2%}  {caught:20.1%}")
            if share == DEFAULT.quantile:
                worst = max(worst, p2)
    print(f"The default, {DEFAULT.quantile}, sends a P2 for up to {worst:.2%} of healthy runs.")
    sys.exit(worst > MOST_FALSE_ALARMS)


if __name__ == "__main__":
    main()
