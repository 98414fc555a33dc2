"""A running stack in front of the simulated provider. `tests/e2e/conftest.py` shares one among its tests."""

import json
import signal
import uuid
from contextlib import contextmanager
from urllib.parse import quote

from tests.support.stack import eventually, running_stack
from tests.support.upstream import call
from tokenbrake.local.provider import Answer, Bill, Provider, prose

CHAT_PATH = "/v1/chat/completions"


def question(tokens=20, **fields):
    return {"model": "gpt-4o", "messages": [{"role": "user", "content": prose(tokens)}], **fields}


def new_id():
    return uuid.uuid4().hex[:12]


def total(record):
    return record["usage"]["input"] + record["usage"]["output"]


class Gateway:
    def __init__(self, stack, provider):
        self.stack, self.provider, self.url = stack, provider, stack.url

    def reset(self):
        """A provider with the plainest script and an empty bill, and the default policy."""
        eventually(lambda: not self.provider.in_flight)
        self.answer_with()
        self.provider.bill, self.provider.calls, self.provider.rejections = Bill(), [], []
        self.use_policy({})

    def answer_with(self, **answer):
        self.provider.script = lambda _: Answer(**answer)

    def use_policy(self, policy):
        """Returns once every worker has it."""
        text = json.dumps(policy)
        if text == self.stack.policy_path.read_text():
            return
        wanted = self._reloads() + self.stack.settings.replicas * self.stack.settings.workers
        draft = self.stack.policy_path.with_suffix(".new")
        draft.write_text(text)
        draft.replace(self.stack.policy_path)
        for sidecar in self.stack.sidecars:
            sidecar.process.signal(signal.SIGHUP)
        eventually(lambda: self._reloads() >= wanted)

    def post(self, body, session=None, path=CHAT_PATH, headers=None):
        """The reply has `status`, `headers` and `body`."""
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        named = {"x-session-id": session} if session else {}
        return call(self.url + path, data, {"authorization": "Bearer test-key", **named, **(headers or {})})

    def ledger(self, session, calls=1):
        """The session's record, once this many calls have settled and nothing is held."""

        def settled():
            record = self.record(session)
            return record if record.get("calls", -1) >= calls and not record["held_tokens"] else None

        return eventually(settled)

    def record(self, session):
        url = f"{self.stack.admin_url}/api/sessions/{quote(session, safe='')}"
        reply = call(url, None, self.stack.admin_headers)
        return json.loads(reply.body) if reply.status == 200 else {}

    def metrics(self):
        return call(f"{self.stack.admin_url}/metrics", None).body.decode()

    def _reloads(self):
        return sum(sidecar.process.output().count('"policy reloaded"') for sidecar in self.stack.sidecars)


@contextmanager
def running_gateway(policy=None, **settings):
    provider = Provider()
    with provider.serve_in_thread() as url, running_stack(url, policy, **settings) as stack:
        yield Gateway(stack, provider)
