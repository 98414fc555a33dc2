"""A local receiver of alerts, ready-made call reports, and the reading of metrics."""

import json
import os
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tokenbrake.config.load import parse_policy
from tokenbrake.report import CallRecord, CallReport


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        inbox, payload = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        inbox.tries.append(self.path)
        if self.path.startswith("/slow"):
            inbox.may_answer.wait(10)
        status, body = inbox.failures.pop(0) if inbox.failures else (200, inbox.reply)
        if (status, body) == (200, inbox.reply):
            inbox.received.append((self.path, payload))
        self.send_response(status)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Inbox(ThreadingHTTPServer):
    """Gives the replies in `failures` first. Paths that start with /slow wait for `may_answer`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.tries, self.failures, self.reply = [], [], [], b"ok"
        self.may_answer = threading.Event()

    def webhook(self, name):
        return f"json://127.0.0.1:{self.server_port}/{name}"

    def texts(self, name, about=""):
        """The title and body of each message to one webhook."""
        texts = [f"{each['title']}\n{each['message']}" for path, each in self.received if path == f"/{name}"]
        return [text for text in texts if about in text]


@contextmanager
def running_inbox():
    with Inbox() as inbox:
        threading.Thread(target=inbox.serve_forever, args=[0.02]).start()
        try:
            yield inbox
        finally:
            inbox.may_answer.set()
            inbox.shutdown()


def policy_of(**keys):
    return parse_policy(json.dumps(keys).encode())


DEFAULT_POLICY = policy_of()


def report_of(policy=DEFAULT_POLICY, session="s1", tenant="", **fields):
    """`fields` are those of the report or of its record."""
    of_record = {name: fields.pop(name) for name in CallRecord.__struct_fields__ if name in fields}
    return CallReport(
        session, tenant, "openai-chat", CallRecord(**{"at": 1_800_000_000, **of_record}), policy, **fields
    )


def samples_in(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total_of(text, name, **labels):
    """The sum of a metric's series that have these labels."""
    named = [sample for sample in samples_in(text) if sample.name == f"tokenbrake_{name}"]
    return sum(sample.value for sample in named if labels.items() <= sample.labels.items())


def needs(program):
    missing = not shutil.which(program) and not os.environ.get("CI")
    return pytest.mark.skipif(missing, reason=f"{program} is not on PATH; Debian's package `prometheus` has it")
