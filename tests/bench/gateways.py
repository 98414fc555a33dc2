"""`make bench`: the same traffic through each gateway, in one run. Names on the command line pick a part of it."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import uvloop

from tests.bench import contenders
from tests.bench.contenders import CONTENDERS, Running
from tests.bench.workloads import WORKLOADS, Client, connect, converse, in_parallel, user_message

PLOT = Path("docs/images/cpu.svg")


@dataclass
class Result:
    cpu_ms: dict
    p50_ms: float
    p99_ms: float
    first_token_ms: float | None
    calls_per_second: float
    megabytes: float

    @property
    def cpu(self):
        return sum(self.cpu_ms.values())


async def measure(running, workload):
    async with connect() as http:
        warm = Client(http, running.url, running.headers)
        await in_parallel(8, 25, lambda: warm.ask([user_message(2000)]))
        await in_parallel(2, 1, warm.stream if workload == "stream" else lambda: converse(warm, turns=10))
        client = Client(http, running.url, running.headers)
        before, started = running.cpu_seconds(), time.perf_counter()
        await WORKLOADS[workload](client)
        seconds, after = time.perf_counter() - started, running.cpu_seconds()
    calls, percentiles = len(client.seconds), statistics.quantiles(client.seconds, n=100)
    return Result(
        {name: (after[name] - before[name]) * 1000 / calls for name in after},
        percentiles[49] * 1000,
        percentiles[98] * 1000,
        statistics.median(client.first_token_seconds) * 1000 if client.first_token_seconds else None,
        calls / seconds,
        running.megabytes(),
    )


def row(workload, name, result, direct):
    parts = ", ".join(f"{part.removeprefix('the ')} {cpu:.2f}" for part, cpu in result.cpu_ms.items())
    first = "" if result.first_token_ms is None else f"{result.first_token_ms - direct.first_token_ms:.0f}"
    cells = [workload, name, f"{result.cpu:.2f}" + f" ({parts})" * (len(result.cpu_ms) > 1)]
    cells += [f"{result.p50_ms - direct.p50_ms:.0f}", f"{result.p99_ms - direct.p99_ms:.0f}", first]
    return "| " + " | ".join([*cells, f"{result.calls_per_second:.0f}", f"{result.megabytes:.0f}"]) + " |"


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
    with contenders.provider() as upstream:
        for workload in workloads:
            direct = uvloop.run(measure(Running(upstream, []), workload))
            for name in names:
                with CONTENDERS[name](upstream) as running:
                    try:
                        results[workload, name] = result = uvloop.run(measure(running, workload))
                        print(row(workload, name, result, direct), flush=True)
                    except* aiohttp.ClientResponseError as errors:
                        print(f"| {workload} | {name} | fails with status {errors.exceptions[0].status} | | | | | |")
    for (workload, name), result in results.items():
        if name in ("LiteLLM", "Portkey") and (ours := results.get((workload, "tokenbrake"))):
            print(f"{workload}: {name} takes {result.cpu / ours.cpu:.1f} times tokenbrake's CPU")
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
