"""`tokenbrake sessions`: list, show, stop, resume or fund sessions."""

from urllib.parse import quote

import click

from tokenbrake.cli import remote
from tokenbrake.cli.remote import Api, Json, inert, moment, print_table, usd

_LONGEST_PAGE = 1000
_STATES = ("active", "idle", "blocked", "stopped", "flagged", "shadow")
_id = click.argument("session", metavar="ID")


@click.group()
def command() -> None:
    """List, show, stop, resume or fund sessions. An ID is the x-tokenbrake-session header of a reply."""


@command.command("list")
@click.option("--state", type=click.Choice(_STATES, case_sensitive=False), help="`shadow`: would have been stopped.")
@click.option("--agent", help="Only those that this agent began.")
@click.option("--user", help="Only this user's.")
@click.option("--team", help="Only this team's.")
@click.option("--model", help="Only those whose last call this model served.")
@click.option("--search", metavar="TEXT", help="Part of an id, agent, user, team or model, in any letter case.")
@click.option("--min-usd", type=click.FloatRange(0), help="Only those that have cost this much.")
@click.option("--limit", type=click.IntRange(1), default=20, help="How many to list.")
@remote.tenant_option
@remote.json_option
@remote.with_api
def list_sessions(api: Api, limit: int, as_json: bool, **filters: object) -> None:
    """List sessions, the latest first."""
    found: list[Json] = []
    cursor = None
    while len(found) < limit:
        page = api.get("/sessions", limit=min(_LONGEST_PAGE, limit - len(found)), cursor=cursor, **filters)
        found += page["sessions"]
        if not (cursor := page["next"]):
            break
    if as_json:
        return remote.print_json({"sessions": found, "next": cursor})
    headings = ("id", "state", "agent", "user", ">calls", ">tokens", ">cost", "last call", "flagged")
    return print_table(headings, map(_row, found), "No session matches.")


@command.command()
@_id
@click.option("--calls", type=click.IntRange(1), default=20, help="How many of the latest calls to list.")
@remote.json_option
@remote.with_api
def show(api: Api, session: str, calls: int, as_json: bool) -> None:
    """Show a session, its budgets, its loops and its latest calls."""
    found, timeline = api.get(_path(session)), api.get(f"{_path(session)}/timeline")
    if as_json:
        return remote.print_json(found | {"timeline": timeline})
    click.echo("\n".join(map(inert, _summary(found, timeline))) + "\n")
    if found["budgets"]:
        remote.print_budgets(found["budgets"])
        click.echo()
    onsets = {loop["onset"] for loop in timeline["loops"]}
    rows = (_call_row(call, call["step"] in onsets) for call in timeline["calls"][-calls:])
    headings = (">step", "time", "agent", "model", "tools", ">input", ">output", ">cost", "decision")
    return print_table(headings, rows, "No call has ended yet.")


@command.command()
@_id
@remote.with_api
def stop(api: Api, session: str) -> None:
    """Refuse the session's next calls, and cut its live streams on every replica."""
    found = api.post(f"{_path(session)}/stop")
    click.echo(f"Stopped {found['id']} after {found['calls']:,} calls and {usd(found['usd'])}.")
    if found["mode"] == "shadow":
        click.echo("Warning: the policy is in shadow mode, so the stop is recorded and calls still pass.", err=True)


@command.command()
@_id
@remote.with_api
def resume(api: Api, session: str) -> None:
    """Lift a stop, a loop verdict and any degrading. A spent budget needs `grant`."""
    click.echo(f"Resumed {api.post(f'{_path(session)}/resume')['id']}.")


@command.command()
@_id
@remote.grant_options
@remote.with_api
def grant(api: Api, session: str, **amount: object) -> None:
    """Raise this session's own budget."""
    remote.print_budgets(api.post(f"{_path(session)}/grant", **amount)["budgets"])


def _path(session: str) -> str:
    # With its tenant spelt out, even as empty, no id reads as a dot segment.
    return f"/sessions/{':' * (':' not in session)}{quote(session, safe='%:', errors='replace')}"


def _row(session: Json) -> list[object]:
    known = (session[name] for name in ("id", "state", "agent", "user", "calls"))
    tokens = session["usage"]["input"] + session["usage"]["output"]
    return [*known, tokens, usd(session["usd"]), moment(session["last"]), session["flagged"]]


def _summary(session: Json, timeline: Json) -> list[str]:
    usage = session["usage"]
    cause = f" by {session['stopped_by']}" if session["stopped_by"] else ""
    cause = f" ({session['reason']})" if session["state"] == "blocked" else cause
    who = (f"{scope} {session[scope]}" for scope in ("agent", "user", "team", "tenant") if session[scope])
    lines = [
        f"Session  {session['id']}",
        f"State    {session['state']}{cause}",
        f"Who      {', '.join(who) or 'not named'}",
        f"Time     {moment(session['started'])} to {moment(session['last'])}",
        f"Spent    {usd(session['usd'])} in {session['calls']:,} calls: {usage['input']:,} input tokens "
        f"({usage['cache_read']:,} cached) and {usage['output']:,} output",
    ]
    for loop in timeline["loops"]:
        cause = "".join(f", {each}" for each in (loop["reason"], *loop["tools"]) if each)
        lines.append(f"Loop     began at step {loop['onset']} and cost {usd(loop['usd'])}{cause}")
    circle = [f"{edge['parent']} > {edge['node']}" for edge in timeline["graph"]["edges"] if edge["in_cycle"]]
    return lines + [f"Cycle    {', '.join(circle)}"] * bool(circle)


def _call_row(call: Json, is_onset: bool) -> list[object]:
    notes = ["loop begins"] * is_onset + [call["ending"]] * (call["ending"] not in ("complete", "refused"))
    notes += [f"{call['action']} ({call['reason']})"] * (call["action"] != "allow")
    notes += [f"would {call['shadow_action']} ({call['shadow_reason']})"] * (call["shadow_action"] != "allow")
    names = call["node"], call["model_served"] or call["model_asked"], ",".join(call["tools"])
    figures = call["input"], call["output"], usd(call["usd"])
    return [call["step"], moment(call["at"])[-8:], *names, *figures, ", ".join(notes)]
