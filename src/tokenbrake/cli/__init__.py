"""The command line. Each command is a module, imported only when it runs, so that `--help` is instant."""

from importlib import import_module

import click

COMMANDS = {
    "up": "Run Envoy, the sidecar and Redis on this machine.",
    "demo": "Watch runaway agents being stopped, with no API key.",
    "serve": "Run the sidecar alone.",
    "check": "Validate a policy file.",
    "schema": "Print the policy's JSON Schema.",
    "replay": "Run a policy over saved conversations.",
    "tune": "Suggest limits from the past week's sessions.",
    "sessions": "List, show, stop, resume or fund sessions.",
    "spend": "Show spend by user, team, agent, key or model.",
    "budgets": "Show how full shared budgets are, or grant more.",
    "alerts": "Show recent alerts.",
    "audit": "Show what operators did.",
    "doctor": "Prove that a proxy sends its calls through tokenbrake.",
    "envoy-config": "Print the filter and the cluster for plain Envoy.",
    "vocabulary": "Fetch the tokenizer's vocabulary.",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="tokenbrake")
def main() -> None:
    """Keep LLM agents from burning money."""
