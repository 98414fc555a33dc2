"""`tokenbrake alerts`: what the sidecars have raised lately."""

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api

_SEVERITY = click.Choice(["info", "p3", "p2", "p1"], case_sensitive=False)


@click.command()
@click.option("--severity", type=_SEVERITY, default="p3", help="This and anything graver.")
@click.option("--limit", type=click.IntRange(1, 500), default=20, help="How many to list.")
@remote.tenant_option
@remote.json_option
@remote.with_api
def command(api: Api, as_json: bool, **query: object) -> None:
    """Show recent alerts, the latest first."""
    found = api.get("/alerts", **query)
    if as_json:
        return remote.print_json(found)
    rows = (
        [remote.moment(alert["at"]), alert["severity"].upper(), alert["title"], alert["agent"], alert["session"]]
        for alert in found["alerts"]
    )
    return remote.print_table(("time", "severity", "alert", "agent", "session"), rows, "No alerts.")
