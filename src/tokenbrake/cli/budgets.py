"""`tokenbrake budgets`: the budgets that sessions share."""

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api

_SCOPE = click.Choice(["user", "team", "agent", "api_key", "ip", "tenant"], case_sensitive=False)


@click.group()
def command() -> None:
    """Show how full shared budgets are, or grant more. For one session's, see `tokenbrake sessions`."""


@command.command("list")
@click.option("--scope", type=_SCOPE, help="Only budgets of this scope.")
@click.option("--id", help="Only those of this user, team and so on.")
@click.option("--limit", type=click.IntRange(1, 1000), default=20, help="How many to list.")
@remote.tenant_option
@remote.json_option
@remote.with_api
def list_budgets(api: Api, as_json: bool, **query: object) -> None:
    """List the budgets of the current periods, the fullest first."""
    found = api.get("/budgets", **query)
    return remote.print_json(found) if as_json else remote.print_budgets(found["budgets"])


@command.command()
@click.argument("scope", type=_SCOPE)
@click.argument("id")
@click.option("--tenant", help="The tenant that ID belongs to.")
@remote.grant_options
@remote.with_api
def grant(api: Api, **body: object) -> None:
    """Raise the budget of one user, team and so on, until its period ends."""
    remote.print_budgets(api.post("/budgets/grant", **body)["budgets"])
