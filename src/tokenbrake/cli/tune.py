"""`tokenbrake tune`: prints a policy whose limits fit the sessions seen."""

import json

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api, Json


@click.command()
@click.option("--days", type=click.IntRange(1, 8), default=7, help="How far back to read.")
@click.option("--agent", help="Learn from the sessions that this agent began, and print an override for it.")
@click.option("--tenant", help="The same for a tenant.")
@remote.json_option
@remote.with_api
def command(api: Api, days: int, agent: str | None, tenant: str | None, as_json: bool) -> None:
    """Suggest a token rate and a turn cap from past sessions, as a policy to paste."""
    found = api.get("/tune", days=days, agent=agent, tenant=tenant)
    if as_json:
        return remote.print_json(found)
    seen = f"{found['sessions']:,} sessions of the past {days} days"
    if not (found["tokens_per_minute"] or found["max_turns"]):
        raise click.ClickException(f"found {seen}, and a suggestion needs {found['sessions_needed']} healthy ones")
    when = {scope: name for scope, name in (("agent", agent), ("tenant", tenant)) if name}
    lines = _rates(found["tokens_per_minute"], [] if when else found["other_rates"]) + _turns(found)
    if when:
        lines = ["overrides:", f"  - when: {_flow(when)}", *(f"    {line}" for line in lines)]
    heading = f"# Learned from {seen}. Those that looped or were stopped do not raise a limit."
    return click.echo("\n".join([heading, *lines]))


def _rates(suggestion: Json | None, others: list[Json]) -> list[str]:
    if not suggestion:
        return []
    lines = [
        "rates:",
        *_reasons(suggestion, "peak at {:,} tokens a minute or less"),
        f"  - {{scope: session, tokens: {suggestion['limit']}, per: minute}}",
    ]
    if others:
        lines.append("  # The rates already in force, since a list replaces the one before it.")
    return lines + [f"  - {_flow(rate)}" for rate in others]


def _turns(found: Json) -> list[str]:
    if not (suggestion := found["max_turns"]):
        return [f"# No turn cap: that needs {found['sessions_needed']} healthy sessions of more than one turn."]
    return [
        "loops:",
        *_reasons(suggestion, "finish each task within {:,} turns"),
        f"  max_turns: {suggestion['limit']}",
    ]


def _reasons(suggestion: Json, claim: str) -> list[str]:
    touched = f"Would have touched {suggestion['touched']:,} session{'s' * (suggestion['touched'] != 1)}"
    if suggestion["touched"]:
        agents = (f"{remote.inert(agent) or 'no agent'} {count:,}" for agent, count in suggestion["touched_agents"])
        touched += f", {suggestion['touched_runaways']:,} of them looping or stopped ({', '.join(agents)})"
    healthy = f"{suggestion['quantile']:.0%} of {suggestion['learned_from']:,} healthy sessions"
    return [f"  # {healthy} {claim.format(suggestion['observed'])}; this is 1.5 times that.", f"  # {touched}."]


def _flow(mapping: Json) -> str:
    return "{" + ", ".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in mapping.items()) + "}"
