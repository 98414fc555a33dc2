"""Starts each gateway under test. The peers are installed apart from the project, under `.cache/peers`."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from tests.support.stack import http_manager, running_stack
from tokenbrake.local.envoy import bootstrap, envoy_process
from tokenbrake.local.processes import LOOPBACK, Process, claim_port, listens
from tokenbrake.local.upstreams import Upstream

PEERS = Path(".cache/peers").resolve()
LITELLM, PORTKEY = "litellm[proxy]==1.108.*", "@portkey-ai/gateway@1.15"
POLICY = {
    "budgets": [
        {"scope": "session", "usd": 50},
        {"scope": "user", "usd": 100_000, "per": "day"},
        {"scope": "team", "usd": 1_000_000, "per": "month"},
    ],
    "rates": [{"scope": "user", "tokens": 10**9, "per": "minute"}],
}


@dataclass
class Running:
    url: str
    processes: list
    headers: dict = field(default_factory=dict)
    redis_url: str = ""

    def cpu_seconds(self):
        """By process name, descendants included."""
        return {name: sum(sum(each.cpu_times()[:2]) for each in tree) for name, tree in self._trees()}

    def megabytes(self):
        return sum(each.memory_full_info().pss for _, tree in self._trees() for each in tree) / 2**20

    def _trees(self):
        roots = [(process.name, psutil.Process(process.pid)) for process in self.processes]
        return [(name, [root, *root.children(recursive=True)]) for name, root in roots]


def install_peers():
    if not (PEERS / "litellm/bin/litellm").exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS / "litellm"], check=True)
        subprocess.run([PEERS / "litellm/bin/pip", "install", "--quiet", LITELLM], check=True)
    if not (PEERS / "portkey/node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", PEERS / "portkey", PORTKEY], check=True)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def started(process, address):
    process.start()
    try:
        process.wait_until(lambda: listens(address))
        yield process
    finally:
        process.kill()


def _helper(name, argument, folder):
    return Process(name, [sys.executable, "-m", "tests.bench.servers", name, str(argument)], folder / "helper.log")


@contextmanager
def provider():
    port = claim_port()
    with scratch() as folder, started(_helper("provider", port, folder), (LOOPBACK, port)):
        yield f"http://{LOOPBACK}:{port}"


@contextmanager
def envoy(upstream, with_processor=False, edit_envoy=None):
    address = LOOPBACK, claim_port()
    with scratch() as folder, ExitStack() as stack:
        socket = folder / "noop"
        config = bootstrap(address, Upstream.parse(upstream), [socket])
        processes = [stack.enter_context(started(_helper("noop", socket, folder), socket))] if with_processor else []
        if not with_processor:
            filters = http_manager(config)["http_filters"]
            filters[:] = [each for each in filters if each["name"] != "tokenbrake"]
        if edit_envoy:
            edit_envoy(config)
        processes.append(stack.enter_context(started(envoy_process(config, folder), address)))
        yield Running(f"http://{LOOPBACK}:{address[1]}", processes)


@contextmanager
def tokenbrake(upstream, policy=POLICY, edit_envoy=None):
    with running_stack(upstream, policy, edit_envoy=edit_envoy) as stack:
        yield Running(stack.url, stack.processes, redis_url=stack.redis_url)


@contextmanager
def litellm(upstream):
    port = claim_port()
    model = {"model": "openai/gpt-4o", "api_base": f"{upstream}/v1", "api_key": "bench"}
    with scratch() as folder:
        config = folder / "config.yaml"
        config.write_text(json.dumps({"model_list": [{"model_name": "gpt-4o", "litellm_params": model}]}))
        command = [PEERS / "litellm/bin/litellm", "--config", config, "--host", LOOPBACK, "--port", str(port)]
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        env["LITELLM_MASTER_KEY"] = key = f"sk-{secrets.token_hex(32)}"
        with started(Process("LiteLLM", command, folder / "log", env), (LOOPBACK, port)) as process:
            yield Running(f"http://{LOOPBACK}:{port}", [process], {"authorization": f"Bearer {key}"})


@contextmanager
def portkey(upstream):
    port = claim_port()
    command = ["node", PEERS / "portkey/node_modules/.bin/gateway", f"--port={port}", "--headless"]
    with scratch() as folder, started(Process("Portkey", command, folder / "log"), (LOOPBACK, port)) as process:
        headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{upstream}/v1"}
        yield Running(f"http://{LOOPBACK}:{port}", [process], headers)


CONTENDERS = {
    "Envoy": envoy,
    "no-op": lambda upstream: envoy(upstream, with_processor=True),
    "tokenbrake": tokenbrake,
    "LiteLLM": litellm,
    "Portkey": portkey,
}
