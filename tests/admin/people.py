"""Agents that spend through a gateway, and operators who use its admin port."""

import json
import random
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import quote, urlencode, urlsplit

from tests.support.gateway import CHAT_PATH, new_id, running_gateway
from tests.support.stack import eventually
from tests.support.upstream import call
from tokenbrake.local.provider import Answer, ToolUse, prose

WRITER, READER = "writer-secret", "reader-secret"
FAILURE = "Error: 2 tests failed in test_checkout.py: AssertionError, expected status 200 and got 500"
_TOOLS = [{"type": "function", "function": {"name": "tool", "parameters": {"type": "object"}}}]


def _as_the_agent_asks(received):
    answer = json.loads(received.headers.get("x-answer", "{}"))
    return Answer(tool_calls=[ToolUse(*tool) for tool in answer.pop("tools", ())], **answer)


def _news(words):
    """Unlike prose, it never reads as an error or as something seen before."""
    return " ".join("".join(random.choices("ghkmnqruvwz", k=7)) for _ in range(words))


@contextmanager
def operated_gateway(policy, **settings):
    """With the tokens `on-call` and the read-only `finance`, and the tenant read from `x-tenant`."""
    env = {"TOKENBRAKE_ADMIN_TOKENS": f"on-call:{WRITER},finance:{READER}:read"}
    policy = {"identity": {"tenant": {"header": "x-tenant", "trusted": True}}, **policy}
    with running_gateway(policy, env=env, **settings) as gateway:
        gateway.provider.script, gateway.provider.keep_calls = _as_the_agent_asks, False
        yield gateway


class Agent:
    """One conversation. Ids, such as `user` or `parent_agent`, are sent as their headers."""

    def __init__(self, gateway, session=None, *, tenant="", model="gpt-4o", prompt=50, **ids):
        self.gateway, self.model, self.session = gateway, model, session or new_id()
        names = {f"x-{name.replace('_', '-')}-id": value for name, value in {**ids, "session": self.session}.items()}
        self.headers = {name: value.encode() for name, value in {**names, "x-tenant": tenant}.items() if value}
        self.messages = [{"role": "user", "content": prose(prompt)}]
        self.id = None

    def step(self, tool="read_file", arguments=None, result=None, **answer):
        """One turn in which the model calls a tool. Unless they are given, its arguments and result are new."""
        tools = [[tool, {"query": _news(3)} if arguments is None else arguments]] if tool else []
        headers = {**self.headers, "x-answer": json.dumps({"tools": tools, "tokens": 10, **answer})}
        reply = self.gateway.post(self._request(), headers=headers)
        self.id = reply.headers.get("x-tokenbrake-session")
        if reply.status == 200:
            message = json.loads(reply.body)["choices"][0]["message"]
            results = [{"role": "tool", "tool_call_id": each["id"]} for each in message.get("tool_calls") or ()]
            self.messages += [message, *({**each, "content": result or _news(12)} for each in results)]
        return reply

    def work(self, turns=1):
        for _ in range(turns):
            assert self.step().status == 200
        return self

    def fail_again(self, **answer):
        return self.step("run_tests", {"path": "tests/"}, FAILURE, **answer)

    def loop_until(self, action, **answer):
        """Returns how many calls that took."""
        for calls in range(1, 30):
            if self.fail_again(**answer).headers["x-tokenbrake-action"] == action:
                return calls
        raise AssertionError(f"never met {action}")

    @contextmanager
    def stream(self):
        """A reply that has begun, and would go on for over a minute."""
        connection = HTTPConnection(urlsplit(self.gateway.url).netloc, timeout=20)
        body = json.dumps({**self._request(), "stream": True, "max_tokens": 3000})
        headers = {**self.headers, "content-type": "application/json", "x-answer": '{"tokens": 3000, "gap": 0.05}'}
        try:
            connection.request("POST", CHAT_PATH, body, headers)
            reply = connection.getresponse()
            assert reply.readline().startswith(b"data:")
            self.id = reply.getheader("x-tokenbrake-session")
            yield reply
        finally:
            connection.close()

    def _request(self):
        return {"model": self.model, "messages": self.messages, "tools": _TOOLS}


def rest_of(stream):
    """All that arrives until the connection ends, however it does."""
    received = b""
    while part := stream.fp.read1():
        received += part
    return received.decode()


class Operator:
    def __init__(self, gateway, token=WRITER, replica=0):
        self.url, self.token = gateway.stack.sidecars[replica].admin_url, token

    def send(self, path, body=None, **query):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        return call(f"{self.url}/api{path}?{urlencode(query)}", data, {"authorization": f"Bearer {self.token}"})

    def get(self, path, **query):
        return _content(self.send(path, **query))

    def post(self, path, **body):
        return _content(self.send(path, body))

    def session(self, agent, then=""):
        return self.get(path_of(agent) + then)

    def ids(self, **query):
        return [each["id"] for each in self.get("/sessions", **query)["sessions"]]

    def wait_for_tenants(self, *names):
        eventually(lambda: set(names) <= set(self.get("/status")["tenants"]))


def path_of(agent):
    return f"/sessions/{quote(agent.id, safe='%:@')}"


def error_of(reply):
    return reply.status, json.loads(reply.body)["error"]["code"]


def _content(reply):
    assert reply.status == 200, reply.body
    return json.loads(reply.body)
