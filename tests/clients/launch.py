"""How each real client is started, and how a model asks it to read a file."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tokenbrake.local.provider import ToolUse

INSTALLED = Path(__file__).parents[2] / ".cache/clients"
PROGRAMS = Path(__file__).parent / "programs"
MODULES = INSTALLED / "node_modules"
PYTHON = INSTALLED / "venv/bin/python"
KEY = "dummy-key"
SECONDS_TO_END = 90


@dataclass(frozen=True)
class Client:
    name: str
    command: Callable[[str], list]
    """From the gateway's URL. The task is added at the end."""
    settings: Callable[[str], dict]
    reads: Callable[[Path], ToolUse]
    streams: bool = True

    def run(self, url, arguments, home, folder):
        """The exit status, and all that the user saw. Nothing of this process's environment is passed on."""
        path = os.pathsep.join([str(Path(shutil.which("node")).parent), os.defpath])
        scratch = home / "tmp"
        scratch.mkdir(exist_ok=True)
        with subprocess.Popen(
            [*self.command(url), *arguments],
            env={"HOME": str(home), "TMPDIR": str(scratch), "PATH": path, **self.settings(url)},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                shown, _ = process.communicate(timeout=SECONDS_TO_END)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return process.returncode, shown


def _codex_reads(file):
    script = f"text(await tools.exec_command({json.dumps({'cmd': f'cat {file.name}'})}));"
    return ToolUse("exec", script)


def _program(name, command, **settings):
    return [
        Client(
            f"{name}-{mode}",
            lambda _, mode=mode: [*command, mode],
            lambda url: {"OPENAI_BASE_URL": f"{url}/openai/v1", "OPENAI_API_KEY": KEY, **settings},
            lambda file: ToolUse("read_file", {"path": file.name}),
            streams=mode == "stream",
        )
        for mode in ("stream", "whole")
    ]


CLAUDE_CODE = Client(
    "claude-code",
    lambda _: [MODULES / ".bin/claude", "--print"],
    lambda url: {"ANTHROPIC_BASE_URL": f"{url}/anthropic", "ANTHROPIC_API_KEY": KEY},
    lambda file: ToolUse("Read", {"file_path": str(file)}),
)
CODEX = Client(
    "codex",
    lambda url: [MODULES / ".bin/codex", "exec", "--skip-git-repo-check", "-c", f'openai_base_url="{url}/openai/v1"'],
    lambda _: {"CODEX_API_KEY": KEY},
    _codex_reads,
)
CLIENTS = [
    CLAUDE_CODE,
    CODEX,
    *_program("agents-sdk", [PYTHON, PROGRAMS / "agents_sdk.py"], OPENAI_AGENTS_DISABLE_TRACING="1"),
    *_program("langgraph", [PYTHON, PROGRAMS / "langgraph_agent.py"]),
    *_program("node-sdk", ["node", PROGRAMS / "node_sdk.cjs"], NODE_PATH=str(MODULES)),
]
