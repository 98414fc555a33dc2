"""Measures the input estimate against what providers reported.

    python -m tests.bench.estimates EXCHANGES.jsonl.gz [--text FILE]... [--encoding cl100k_base]

Each line holds a recorded call: `format`, `host`, `path`, `request`, `content_type`, `response_b64`, perhaps
`response_headers`, and `expected`, the usage that the provider reported. An error above zero is an estimate that is
too high. Each `--text` file is counted with and without the vocabulary, and in each further tiktoken `--encoding`.
"""

import argparse
import base64
import gzip
import itertools
import json
import re
import statistics
import threading
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import tiktoken

from tests.support.gateway import Gateway, new_id
from tests.support.stack import running_stack
from tokenbrake import tokens
from tokenbrake.config.prices import FALLBACK_PRICE
from tokenbrake.engine.offers import estimate_input
from tokenbrake.formats.routes import route
from tokenbrake.policy.history import DigestCache, History
from tokenbrake.pricing import PriceBook

FAMILIES = {
    "gpt-oss": r"gpt-oss",
    "OpenAI": r"gpt|^o\d|text-embedding-[3a]",
    "Claude": r"claude",
    "Gemini": r"gemini",
    "Grok": r"grok",
    "Nova": r"nova",
    "DeepSeek": r"deepseek",
    "Qwen": r"qwen",
    "Mistral": r"tral",
    "others": r"",
}
TEXT = "text and the client's tools"
CHINESE = re.compile(r"[\u4e00-\u9fff]")
PRICES = PriceBook({}, FALLBACK_PRICE)


@dataclass
class Sample:
    row: dict
    model: str
    kind: str
    history: History
    estimate: int

    @property
    def reported(self):
        return self.row["expected"]["input"]

    @property
    def family(self):
        return next(name for name, pattern in FAMILIES.items() if re.search(pattern, self.model.lower()))

    def is_continued_by(self, other):
        mine, theirs, length = self.history, other.history, len(self.history)
        is_prefix = length < len(theirs) and mine.fingerprints(0, length) == theirs.fingerprints(0, length)
        return is_prefix and (self.model, self.row["format"]) == (other.model, other.row["format"])


def sample(row):
    wire_format = route("POST", row["path"]).format
    request = wire_format.parse(row["path"], json.dumps(row["request"]).encode())
    history = History(request, wire_format.name, DigestCache(0))
    history.digest()
    if request.server_tools or request.hides_input:
        kind = "provider-side tools or stored input, before the allowance"
    elif any(turn.media_digest for turn in history.turns(0)):
        kind = "media"
    else:
        is_shortened = row["expected"]["cache_read"] > len(json.dumps(row["request"]))
        kind = "a prompt that the recording left out" if is_shortened else TEXT
    estimate = estimate_input(request, PRICES.find(request.model, row["host"], 0), history.tokens)
    return Sample(row, request.model, kind, history, estimate)


def print_table(title, pairs_by_group):
    print(f"\n| {title} | Calls | Median error | In tokens | Lowest | Calls too low | Most tokens short |")
    print("|---" * 7 + "|")
    for group, pairs in pairs_by_group.items():
        errors = [estimate / reported - 1 for estimate, reported in pairs]
        over = [estimate - reported for estimate, reported in pairs]
        spread = f"{statistics.median(errors):+.0%} | {statistics.median(over):+,.0f} | {min(errors):+.0%}"
        print(f"| {group} | {len(pairs)} | {spread} | {sum(each < 0 for each in over)} | {max(0, -min(over)):,} |")


def grouped(samples, key):
    groups = defaultdict(list)
    for each in sorted(samples, key=key):
        groups[key(each)].append((each.estimate, each.reported))
    return groups


class Replay(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        row = self.server.row
        self.send_response(200)
        for name, value in {"content-type": row["content_type"], **(row.get("response_headers") or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(base64.b64decode(row["response_b64"]))

    def log_message(self, *_):
        pass


@contextmanager
def replaying_gateway():
    with HTTPServer(("127.0.0.1", 0), Replay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with running_stack(f"http://127.0.0.1:{server.server_port}", {"budgets": []}) as stack:
            yield Gateway(stack, server)


def anchored(gateway, first, second):
    """The store does the anchoring, so both turns go through the whole stack."""
    session, totals = new_id(), []
    for calls, each in enumerate((first, second), start=1):
        gateway.provider.row = each.row
        gateway.post(each.row["request"], session, each.row["path"])
        gateway.ledger(session, calls)
        totals.append(float(re.search(r"input_estimate_ratio_sum\S* (\S+)", gateway.metrics())[1]))
    return round((totals[1] - totals[0]) * second.reported), second.reported


def print_texts(paths, encodings):
    counters = {"Without the vocabulary": tokens.estimate_tokens}
    counters |= {name: lambda text, name=name: len(tiktoken.get_encoding(name).encode(text)) for name in encodings}
    print(f"\n| Text | o200k tokens | {' | '.join(counters)} |\n{'|---' * (len(counters) + 2)}|")
    for path in paths:
        text = path.read_text()
        exact = tokens.count_tokens(text)
        differences = " | ".join(f"{count(text) / exact - 1:+.0%}" for count in counters.values())
        print(f"| {path.name} | {exact:,} | {differences} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("exchanges", type=Path)
    parser.add_argument("--text", type=Path, action="append", default=[])
    parser.add_argument("--encoding", action="append", default=[])
    arguments = parser.parse_args()
    with gzip.open(arguments.exchanges) as lines:
        rows = [row for row in map(json.loads, lines) if row["expected"] and row["expected"]["input"]]

    from_bytes = [each for each in map(sample, rows) if each.kind == TEXT]
    if not tokens.load_vocabulary():
        parser.error("run `tokenbrake vocabulary` first")
    samples = list(map(sample, rows))
    plain = [each for each in samples if each.kind == TEXT]
    chinese = [each for each in plain if CHINESE.search(json.dumps(each.row["request"], ensure_ascii=False))]
    print_table("Input", grouped(samples, lambda each: each.kind))
    print_table("Text, by model", grouped(plain, lambda each: each.family))
    print_table("Text, by format", grouped(plain, lambda each: each.row["format"]))

    pairs = [(first, second) for first, second in itertools.permutations(plain, 2) if first.is_continued_by(second)]
    with replaying_gateway() as gateway:
        second_turns = [anchored(gateway, *pair) for pair in pairs]
    groups = {
        **grouped([each for each in plain if each.reported >= 1000], lambda _: "1,000 tokens or more"),
        **grouped([second for _, second in pairs], lambda _: "second turns, seen cold"),
        "the same, anchored on the first turn": second_turns,
        **grouped(chinese, lambda _: "with some Chinese"),
        **grouped(from_bytes, lambda _: "all, without the vocabulary"),
    }
    print_table("Text", {group: pairs for group, pairs in groups.items() if pairs})
    if arguments.text:
        print_texts(arguments.text, arguments.encoding)


if __name__ == "__main__":
    main()
