"""Real Envoy, sidecar and Redis for tests.

    with running_stack(provider_url, {"budgets": [...]}) as stack:
        stack.url, stack.admin_url, stack.token, stack.policy_path, stack.sidecar.pid, stack.log()

Starting blocks for a second or two. `RedisServer(tmp_path)` alone is a context manager too, with `url`, `kill`,
`start`, `pause` and `resume`.
"""

import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tokenbrake.local.envoy import find_envoy
from tokenbrake.local.redis import RedisServer
from tokenbrake.local.stack import Settings, Stack
from tokenbrake.local.upstreams import Upstream

__all__ = ["RedisServer", "envoy_binary", "eventually", "http_manager", "running_stack"]


def envoy_binary():
    return Path(os.environ.get("TOKENBRAKE_ENVOY") or find_envoy())


def http_manager(config):
    """The HTTP connection manager in an Envoy config, which holds `http_filters` and `route_config`."""
    return config["static_resources"]["listeners"][0]["filter_chains"][0]["filters"][0]["typed_config"]


def eventually(condition, seconds=20):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


class RunningStack(Stack):
    @property
    def policy_path(self):
        return self.settings.policy

    @property
    def sidecar(self):
        """The first sidecar's process: `pid`, `signal`, `wait`, `kill`, `output`. `sidecars[0].start()` revives it."""
        return self.sidecars[0].process

    @property
    def admin_headers(self):
        return {"authorization": f"Bearer {self.token}"}

    def log(self):
        """Every JSON line that the sidecars have written."""
        lines = [line for sidecar in self.sidecars for line in sidecar.process.output().splitlines(keepends=True)]
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}\n")]


@contextmanager
def running_stack(upstream, policy=None, *, wait_for_calls=True, **settings):
    """`upstream` is a URL, or a dict of them by path prefix.

    `settings` are those of `Settings`: redis_url, workers, replicas, envoy, env, serve_options, edit_envoy.
    """
    if isinstance(upstream, str):
        routing = Upstream.parse(upstream)
    else:
        routing = {prefix: Upstream.parse(url) for prefix, url in upstream.items()}
    with tempfile.TemporaryDirectory() as folder:
        policy_path = Path(folder, "policy.yaml")
        policy_path.write_text(json.dumps(policy or {}))
        stack = RunningStack(Settings(routing=routing, policy=policy_path, **{"envoy": envoy_binary(), **settings}))
        stack.start(wait_for_calls=wait_for_calls)
        try:
            yield stack
        except BaseException:
            for process in stack.processes:
                print(f"--- {process.name}\n{process.output()[-4000:]}")
            raise
        finally:
            stack.kill()
