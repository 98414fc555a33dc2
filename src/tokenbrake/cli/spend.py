"""`tokenbrake spend`: what was spent, and by whom."""

import sys
from datetime import datetime

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api, usd

_DAY = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--by", default="agent", help="One or more of user, team, agent, api_key, model, tenant and day.")
@click.option("--from", "first", type=_DAY, metavar="YYYY-MM-DD", show_default="a week up to --to", help="First day.")
@click.option("--to", "last", type=_DAY, metavar="YYYY-MM-DD", show_default="today", help="Last day.")
@click.option("--limit", type=click.IntRange(1, 10_000), default=50, help="Rows to show; CSV has them all.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe to open in a spreadsheet.")
@remote.tenant_option
@remote.json_option
@remote.with_api
def command(
    api: Api, first: datetime | None, last: datetime | None, as_csv: bool, as_json: bool, **query: object
) -> None:
    """Show spend, the largest first. Days are those of the policy's time zone."""
    if as_csv and as_json:
        raise click.UsageError("choose one of --csv and --json")
    query |= {"from": first and first.date(), "to": last and last.date()}
    if as_csv:
        content = api.read("/spend", format="csv", **query)
        if sys.stdout.isatty():
            content = "".join(f"{remote.inert(line)}\n" for line in content.decode("utf-8-sig").splitlines()).encode()
        return click.echo(content, nl=False)
    spend = api.get("/spend", **query)
    if as_json:
        return remote.print_json(spend)
    span = f"from {spend['from']} to {spend['to']} ({spend['timezone']})"
    rows = ([*map(row.get, (*spend["by"], "calls", "input", "output")), usd(row["usd"])] for row in spend["rows"])
    remote.print_table((*spend["by"], ">calls", ">input", ">output", ">cost"), rows, f"Nothing was spent {span}.")
    if spend["rows"]:
        unlisted = spend["row_count"] - len(spend["rows"])
        more = f", with {unlisted:,} more rows than are shown" if unlisted else ""
        click.echo(f"\nIn all {usd(spend['total']['usd'])} {span}{more}.")
    return None
