"""`make bench`: the same traffic through each gateway, in one run. Names on the command line pick a part of it."""

import os
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
import uvloop

from tests.bench import contenders
from tests.bench.contenders import CONTENDERS, Running
from tests.bench.workloads import WORKLOADS, Client, connect, converse, in_parallel, user_message

PLOT = Path("docs/images/cpu.svg")
ROUNDS = 3
"""The gateways take turns, so that a slow minute of the machine falls on all of them."""


@dataclass
class Result:
    running: Running
    client: Client
    cpu_seconds: Counter = field(default_factory=Counter)
    seconds: float = 0
    megabytes: float = 0

    async def add_round(self, job):
        before, started = self.running.cpu_seconds(), time.perf_counter()
        await job(self.client)
        self.seconds += time.perf_counter() - started
        self.cpu_seconds.update({name: after - before[name] for name, after in self.running.cpu_seconds().items()})
        self.megabytes = self.running.megabytes()

    @property
    def cpu_ms(self):
        return {name: seconds * 1000 / len(self.client.seconds) for name, seconds in self.cpu_seconds.items()}

    @property
    def cpu(self):
        return sum(self.cpu_ms.values())

    @property
    def waits_ms(self):
        """The median and the 99th percentile of a call, and for streams the median to the first token."""
        percentiles, first = statistics.quantiles(self.client.seconds, n=100), self.client.first_token_seconds
        return [
            1000 * each for each in (percentiles[49], percentiles[98], *([statistics.median(first)] if first else []))
        ]


async def measure(gateways, workload):
    results = {}
    async with connect() as http:
        for name, running in gateways.items():
            warm = Client(http, running.url, running.headers)
            try:
                await in_parallel(8, 25, lambda warm=warm: warm.ask([user_message(2000)]))
                await (warm.stream() if workload == "stream" else converse(warm, turns=20))
            except aiohttp.ClientResponseError as error:
                print(f"| {workload} | {name} | fails with status {error.status} | | | | | |")
            else:
                results[name] = Result(running, Client(http, running.url, running.headers))
        for _ in range(ROUNDS):
            for result in results.values():
                await result.add_round(WORKLOADS[workload])
    return results


def row(workload, name, result, direct):
    parts = ", ".join(f"{part.removeprefix('the ')} {cpu:.2f}" for part, cpu in result.cpu_ms.items())
    added = [f"{own - plain:.0f}" for own, plain in zip(result.waits_ms, direct.waits_ms, strict=True)]
    cells = [workload, name, f"{result.cpu:.2f}" + f" ({parts})" * (len(result.cpu_ms) > 1), *[*added, ""][:3]]
    cells += [f"{len(result.client.seconds) / result.seconds:.0f}", f"{result.megabytes:.0f}"]
    return f"| {' | '.join(cells)} |"


def plot(results):
    marks, y = [], 10
    for workload in WORKLOADS:
        costs = {name: result.cpu for (kind, name), result in results.items() if kind == workload}
        y += 26
        marks.append(f'<text x="16" y="{y}" font-weight="600">{workload}: CPU per call, in milliseconds</text>')
        for name, cpu in costs.items():
            y, width = y + 22, 480 * cpu / max(costs.values())
            colour = "#2563eb" if name == "tokenbrake" else "#a3aab5"
            marks.append(f'<text x="104" y="{y}" text-anchor="end">{name}</text>')
            marks.append(f'<rect x="112" y="{y - 12}" width="{width:.1f}" height="15" rx="2" fill="{colour}"/>')
            marks.append(f'<text x="{118 + width:.1f}" y="{y}">{cpu:.1f}</text>')
        y += 10
    frame = f'width="660" height="{y + 12}" font-family="sans-serif" font-size="13" fill="#1f2933"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', '<rect width="100%" height="100%" fill="#fff"/>']
    PLOT.parent.mkdir(exist_ok=True)
    PLOT.write_text("\n".join([*lines, *marks, "</svg>\n"]))


def run(workloads, names):
    results = {}
    print("| Workload | Gateway | CPU, ms a call | Added p50, ms | Added p99, ms | Added first token, ms ", end="")
    print("| Calls a second | Memory, MB |\n" + "|---" * 8 + "|", flush=True)
    with contenders.provider() as upstream, ExitStack() as stack:
        gateways = {name: stack.enter_context(CONTENDERS[name](upstream)) for name in names}
        for workload in workloads:
            measured = uvloop.run(measure({"direct": Running(upstream, []), **gateways}, workload))
            direct = measured.pop("direct")
            for name, result in measured.items():
                results[workload, name] = result
                print(row(workload, name, result, direct), flush=True)
    for (workload, name), result in results.items():
        if name in ("LiteLLM", "Portkey") and (ours := results.get((workload, "tokenbrake"))):
            print(f"{workload}: {name} takes {result.cpu / ours.cpu:.2f} times tokenbrake's CPU")
    return results


def main(picked):
    workloads = [name for name in WORKLOADS if name in picked] or list(WORKLOADS)
    names = [name for name in CONTENDERS if name in picked] or list(CONTENDERS)
    if "BENCH_IS_ISOLATED" not in os.environ:
        # Portkey listens on every interface, so the run gets a network with nothing but loopback.
        if {"LiteLLM", "Portkey"} & {*names}:
            contenders.install_peers()
        command = ["unshare", "--net", "--map-root-user", sys.executable, "-m", "tests.bench.gateways", *picked]
        sys.exit(subprocess.run(command, env={**os.environ, "BENCH_IS_ISOLATED": "1"}).returncode)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    results = run(workloads, names)
    if not picked:
        plot(results)


if __name__ == "__main__":
    main(sys.argv[1:])
