"""`tokenbrake audit`: who stopped, resumed or granted what."""

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api, Json


@click.command()
@click.option("--limit", type=click.IntRange(1, 1000), default=20, help="How many entries to list.")
@remote.tenant_option
@remote.json_option
@remote.with_api
def command(api: Api, as_json: bool, **query: object) -> None:
    """Show what operators did, the latest first."""
    found = api.get("/audit", **query)
    if as_json:
        return remote.print_json(found)
    headings = ("time", "by", "action", ">amount", "tenant", "scope", "id")
    return remote.print_table(headings, map(_row, found["entries"]), "No operator has changed anything.")


def _row(entry: Json) -> list[object]:
    amount = remote.usd(entry["usd"]) if "usd" in entry else f"{entry['tokens']:,} tokens" if "tokens" in entry else ""
    whose = entry["tenant"], entry["scope"], entry["id"]
    return [remote.moment(entry["at"]), entry["by"], entry["action"], amount, *whose]
