"""`tokenbrake check`: validates a policy file."""

from pathlib import Path

import click

from tokenbrake.config.load import PolicyError, load_policy
from tokenbrake.config.policy import Policy


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print every key's value, the preset's included.")
def command(file: Path, as_json: bool) -> None:
    """Validate a policy, and show the limits that it sets."""
    try:
        policy = load_policy(file)
    except PolicyError as error:
        raise click.ClickException(str(error)) from error
    # Alert URLs are credentials.
    click.echo(policy.model_dump_json(indent=2, exclude={"alerts"}) if as_json else "\n".join(_summary(policy)))


def _summary(policy: Policy) -> list[str]:
    lines = [f"The policy is valid: preset {policy.preset}, mode {policy.mode}."]
    for budget in policy.budgets:
        period = f"per {budget.per} ({policy.timezone})" if budget.per else "for life"
        lines.append(f"  each {budget.scope}: {budget.spell(budget.limit)} {period}{_shadow(budget.mode)}")
    lines += [f"  each {rate.scope}: {rate.spell()}{_shadow(rate.mode)}" for rate in policy.rates]
    if not any(budget.scope == "session" for budget in policy.budgets):
        lines.append("  no session budget: a `budgets` list replaces the preset's")
    return lines


def _shadow(mode: str) -> str:
    return ", in shadow" if mode == "shadow" else ""
