"""`tokenbrake up`, as a user runs it."""

import json
import os
import re
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryDirectory

import psutil
import pytest

from tests.support.stack import RedisServer, eventually
from tests.support.upstream import call, recording_upstream
from tokenbrake.local.processes import LOOPBACK, Process, claim_port

TOKEN = "a-token-of-the-users-own"


class Up(Process):
    def __init__(self, folder, options, env):
        port, admin_port = claim_port(), claim_port()
        self.url, self.admin_url = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{admin_port}"
        # Of an option that is given twice, the last counts.
        defaults = ["--port", port, "--admin-port", admin_port, "--data-dir", folder / f"data-{port}"]
        command = [sys.executable, "-m", "tokenbrake", "up", *map(str, [*defaults, *options])]
        super().__init__("up", command, folder / f"{port}.log", os.environ | {"TOKENBRAKE_ADMIN_TOKEN": TOKEN} | env)

    def ready(self):
        self.wait_until(lambda: "Console:" in self.output())
        return self

    def failure(self):
        assert self.wait(30), self.output()
        assert "Traceback" not in self.output()
        return self.output()

    def chat(self):
        return call(f"{self.url}/v1/chat/completions", headers={"x-session-id": "one"})

    def session(self, token=TOKEN):
        return call(f"{self.admin_url}/api/sessions/one", None, {"authorization": f"Bearer {token}"})

    def calls(self):
        return json.loads(self.session().body)["calls"]

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def upstream():
    with recording_upstream() as upstream:
        yield upstream


@pytest.fixture
def up(tmp_path):
    # A killed `up` leaves its sockets behind, and a socket's path must be shorter than `tmp_path` may be.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch, ExitStack() as cleanup:

        def start(*options, **env):
            process = Up(tmp_path, options, env | {"TMPDIR": scratch})
            cleanup.callback(process.kill)
            process.start()
            return process

        yield start


def test_two_run_at_once_on_loopback_alone_and_end_with_all_their_processes(up, upstream):
    first, second = up("--upstream", upstream.url), up("--upstream", upstream.url, "--workers", 2)
    assert f"{first.url}/v1" in first.ready().output()
    assert call(f"{second.ready().admin_url}/readyz", None).status == 200
    assert [each.chat().status for each in (first, second, second)] == [200] * 3
    eventually(lambda: (first.calls(), second.calls()) == (1, 2))
    assert TOKEN not in first.output()

    children = first.descendants() + second.descendants()
    listening = [each for child in children for each in child.net_connections() if each.status == "LISTEN"]
    assert {each.laddr.ip for each in listening} == {LOOPBACK}

    first.signal(signal.SIGTERM)
    second.signal(signal.SIGKILL)
    assert first.wait(20) == 0
    eventually(lambda: not any(map(alive, children)))


def test_the_ledger_survives_a_restart_with_the_call_that_was_open_at_sigterm(up, upstream, tmp_path):
    options = ["--upstream", upstream.url, "--data-dir", tmp_path / "a folder" / "账本"]
    first = up(*options).ready()
    assert "is in use by another tokenbrake" in up(*options).failure()

    upstream.may_answer.clear()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(first.chat)
        eventually(lambda: upstream.calls)
        first.signal(signal.SIGTERM)
        eventually(lambda: "draining" in first.output())
        upstream.may_answer.set()
        assert reply.result().status == 200
    assert first.wait(20) == 0

    record = json.loads(up(*options).ready().session().body)
    assert (record["calls"], record["usage"]["input"], record["held_tokens"]) == (1, 9, 0)


def test_without_options_it_prints_base_urls_and_a_token_that_works(up):
    gateway = up(TOKENBRAKE_ADMIN_TOKEN="").ready()
    for path in ("/openai/v1", "/anthropic", "/gemini", "/deepseek"):
        assert f"{gateway.url}{path}\n" in gateway.output()
    [token] = re.findall(r"#token=(\S+)", gateway.output())
    assert (gateway.session(token).status, gateway.session().status) == (404, 401)


def test_it_uses_a_given_redis_and_ends_when_a_part_dies(up, upstream, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        gateway = up("--upstream", upstream.url, "--redis", redis.url).ready()
        assert gateway.chat().status == 200
        assert not list(tmp_path.glob("data-*"))
        children = gateway.descendants()
        next(child for child in children if "--config-path" in child.cmdline()).kill()
        assert "Envoy ended" in gateway.failure()
        eventually(lambda: not any(map(alive, children)))


@pytest.mark.parametrize("option", ["--port", "--admin-port"])
def test_a_port_in_use_is_named(up, option):
    with socket.create_server((LOOPBACK, 0)) as other:
        port = other.getsockname()[1]
        assert f"cannot listen on port {port}: Address already in use" in up(option, port).failure()


def test_a_redis_that_is_away_or_wants_another_password_is_named_without_the_password(up, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        causes = {claim_port(): "ConnectionError", redis.port: "AuthenticationError"}
        gateways = {port: up("--redis", f"redis://:hunter2@{LOOPBACK}:{port}") for port in causes}
        for port, gateway in gateways.items():
            assert f"cannot use Redis at {LOOPBACK}:{port}" in gateway.failure()
            assert causes[port] in gateway.output()
            assert "hunter2" not in gateway.output()


def test_an_upstream_that_is_down_gets_a_warning(up):
    address = f"{LOOPBACK}:{claim_port()}"
    gateway = up("--upstream", f"http://{address}").ready()
    eventually(lambda: re.search(f"cannot reach {address}.*Connection refused", gateway.output()))
    assert gateway.chat().status == 503


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--upstream", "localhost:8000"], "expected a URL such as"),
        (["--config", "absent.yaml"], "absent.yaml: No such file"),
        (["--envoy", "absent"], "cannot run Envoy (absent)"),
        (["--redis", "localhost:6379"], "a Redis URL starts with"),
    ],
)
def test_a_wrong_option_is_named(up, options, cause):
    assert cause in up(*options).failure()
