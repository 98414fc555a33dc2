"""`tokenbrake replay`: shows what a policy's loop rules would have done to saved conversations."""

import json
import os
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

import click
from msgspec import to_builtins
from rich.console import Console
from rich.progress import Progress

from tokenbrake.config.load import PolicyError, load_policy
from tokenbrake.engine.rules import Rules
from tokenbrake.local.replay import Replayed, Unreadable, replay_file
from tokenbrake.model import Action, Money, to_usd
from tokenbrake.tokens import load_vocabulary

_STEPS = {Action.NUDGE: "nudged", Action.WRAP_UP: "wrapped up", Action.REFUSE: "stopped"}


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The policy, if not the default.")
@click.option("--model", metavar="NAME", help="Price every conversation as this model.")
@click.option("--json", "as_json", is_flag=True, help="Print every conversation and the totals as JSON.")
def command(file: BufferedReader, config: Path | None, model: str | None, as_json: bool) -> None:
    """Show where a policy's loop rules would have nudged and stopped saved conversations, and the money saved.

    FILE is JSON Lines, plain or gzipped, or - for standard input. Each line is a request body, in any supported
    format, that holds a whole conversation. Budgets, rates and time limits are not replayed.
    """
    try:
        rules = Rules(load_policy(config))
    except PolicyError as error:
        raise click.ClickException(str(error)) from error
    load_vocabulary()
    outcomes = list(_with_progress(file, replay_file(file, rules, model or "")))
    if not outcomes:
        raise click.ClickException(f"{file.name} holds no conversation.")
    conversations = [each for each in outcomes if isinstance(each, Replayed)]
    errors = [each for each in outcomes if isinstance(each, Unreadable)]
    if as_json:
        listed = [_as_json(each) for each in conversations]
        click.echo(json.dumps({"conversations": listed, "errors": to_builtins(errors), **_totals(conversations)}))
    elif conversations:
        click.echo("\n".join([*(line for each in conversations for line in _story(each)), *_summary(conversations)]))
    if errors:
        raise click.ClickException("\n".join(f"{file.name}, line {each.line}: {each.cause}" for each in errors))


def _with_progress(file: BufferedReader, outcomes: Iterator[Replayed | Unreadable]) -> Iterator[Replayed | Unreadable]:
    console = Console(stderr=True)
    size = os.fstat(file.fileno()).st_size if console.is_terminal and file.seekable() else None
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Replaying", total=size)
        for outcome in outcomes:
            progress.update(bar, description=f"Replaying line {outcome.line:,}", completed=file.tell() if size else 0)
            yield outcome


def _as_json(replayed: Replayed) -> dict[str, object]:
    fields: dict[str, object] = to_builtins(replayed)
    del fields["cost"], fields["saved"]
    return {**fields, "usd": to_usd(replayed.cost), "saved_usd": to_usd(replayed.saved)}


def _count(conversations: list[Replayed], action: Action) -> int:
    return sum(each.first(action) is not None for each in conversations)


def _totals(conversations: list[Replayed]) -> dict[str, float]:
    return {
        "nudged": _count(conversations, Action.NUDGE),
        "wrapped_up": _count(conversations, Action.WRAP_UP),
        "stopped": _count(conversations, Action.REFUSE),
        "usd": to_usd(sum(each.cost for each in conversations)),
        "saved_usd": to_usd(sum(each.saved for each in conversations)),
    }


def _story(replayed: Replayed) -> list[str]:
    steps = [step for action in _STEPS if (step := replayed.first(action))]
    if not steps:
        return []
    name = f" ({replayed.id})" if replayed.id else ""
    saved = f"; saves {_dollars(replayed.saved)} of {_dollars(replayed.cost)}" if replayed.saved else ""
    where = ", ".join(f"{_STEPS[step.action]} at turn {step.turn}" for step in steps)
    # Every message is an opening, what happened, and advice.
    what = steps[-1].message.partition(": ")[2].partition(". ")[0]
    return [f"line {replayed.line}{name}, {replayed.turns} turns: {where}{saved}", f"    {steps[-1].reason}: {what}"]


def _summary(conversations: list[Replayed]) -> list[str]:
    counts = ", ".join(f"{_count(conversations, action):,} {done}" for action, done in _STEPS.items())
    cost, saved = sum(each.cost for each in conversations), sum(each.saved for each in conversations)
    lines = [
        f"Conversations: {len(conversations):,} replayed, {counts}.",
        f"Saved: {_dollars(saved)} of {_dollars(cost)}, estimated at list prices with no cache discount.",
    ]
    if unpriced := sum(not each.is_priced for each in conversations):
        lines.append(f"{unpriced:,} named no model with a known price and got the fallback price; see --model.")
    return lines


def _dollars(money: Money) -> str:
    usd = to_usd(money)
    return f"${usd:,.2f}" if usd >= 0.1 or not usd else f"${usd:.4f}"
