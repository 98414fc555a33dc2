"""What the commands that talk to a running sidecar share: its options, its API, and printing what clients wrote."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from functools import wraps
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode

import click
from rich.cells import cell_len

from tokenbrake.local.upstreams import Upstream

Json = dict[str, Any]
Command = Callable[..., None]

_TIMEOUT_SECONDS = 300
_LONGEST_CELL = 80

json_option = click.option("--json", "as_json", is_flag=True, help="Print the API's own JSON.")
tenant_option = click.option("--tenant", help="Only this tenant.")


class Api:
    def __init__(self, address: Upstream) -> None:
        self._address = address
        # Not an option, which every user of the machine could read in the list of processes.
        self._token = os.environ.get("TOKENBRAKE_ADMIN_TOKEN", "").strip()
        if not (self._token and self._token.isascii() and self._token.isprintable()):
            raise click.ClickException("set TOKENBRAKE_ADMIN_TOKEN; `tokenbrake up` prints one in its console link")

    def get(self, path: str, **query: object) -> Any:
        return json.loads(self.read(path, **query))

    def read(self, path: str, **query: object) -> bytes:
        return self._send("GET", f"{path}?{urlencode(_given(query), errors='replace')}", None)

    def post(self, path: str, **body: object) -> Any:
        return json.loads(self._send("POST", path, json.dumps(_given(body))))

    def _send(self, method: str, path: str, body: str | None) -> bytes:
        """Straight to the sidecar: neither a proxy nor a redirect gets the token."""
        address, headers = self._address, {"authorization": f"Bearer {self._token}", "content-type": "application/json"}
        connect = HTTPSConnection if address.tls else HTTPConnection
        try:
            with closing(connect(address.host, address.port, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request(method, f"{address.path}/api{path}", body, headers)
                reply = connection.getresponse()
                content = reply.read()
        except (OSError, HTTPException) as error:
            raise click.ClickException(f"no answer from {address.url}: {error}") from error
        if reply.status != 200:
            raise click.ClickException(
                _cause(content) or f"{address.url} answered {reply.status}; is it the admin port?"
            )
        return content


def with_api(command: Command) -> Command:
    """Adds `--url`, and passes the API as the first argument."""

    @click.option(
        "--url",
        envvar="TOKENBRAKE_ADMIN_URL",
        show_envvar=True,
        default="http://127.0.0.1:9090",
        type=Upstream.parse,
        metavar="URL",
        help="The admin port. TOKENBRAKE_ADMIN_TOKEN gives the token.",
    )
    @wraps(command)
    def run(url: Upstream, **given: object) -> None:
        command(Api(url), **given)

    return run


def grant_options(command: Command) -> Command:
    periods = click.Choice(["hour", "day", "week", "month", "life"], case_sensitive=False)
    command = click.option("--per", type=periods, help="Only the budget of this period.")(command)
    command = click.option("--tokens", type=click.IntRange(1), help="Tokens to add.")(command)
    return click.option("--usd", type=click.FloatRange(0, min_open=True), help="US dollars to add.")(command)


def inert(text: object) -> str:
    """One line, with nothing in it that a terminal would act on."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """A heading that starts with `>` is aligned right. The first and last columns are never cut short."""
    cells = [[_cell(value, 0 < at < len(row) - 1) for at, value in enumerate(row)] for row in rows]
    if not cells:
        click.echo(empty)
        return
    cells.insert(0, [heading.lstrip(">").upper() for heading in headings])
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = []
        for heading, width, cell in zip(headings, widths, row, strict=True):
            space = " " * (width - cell_len(cell))
            padded.append(space + cell if heading.startswith(">") else cell + space)
        click.echo("  ".join(padded).rstrip())


def print_budgets(budgets: Sequence[Json]) -> None:
    def row(budget: Json) -> list[object]:
        spell = usd if budget["unit"] == "usd" else "{:,} tokens".format
        owner = "/".join(filter(None, (budget["tenant"] * (budget["scope"] != "tenant"), budget["id"])))
        amounts = (spell(budget[name]) for name in ("spent", "limit"))
        resets = moment(budget["resets"]) if budget["resets"] else "never"
        return [budget["scope"], owner, budget["per"] or "life", *amounts, f"{budget['share']:.0%}", resets]

    headings = ("scope", "id", "per", ">spent", ">limit", ">full", "resets")
    print_table(headings, map(row, budgets), "No budget has been drawn on.")


def usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}"


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def _cause(content: bytes) -> str:
    """Empty for an error that is not in our shape, such as a provider's."""
    with suppress(ValueError, LookupError, TypeError):
        error = json.loads(content)["error"]
        if set(error) == {"code", "message"}:
            return inert(error["message"])
    return ""


def _cell(value: object, may_cut: bool) -> str:
    text = f"{value:,}" if isinstance(value, int) else inert(value) or "-"
    return text[: _LONGEST_CELL - 1] + "…" if may_cut and len(text) > _LONGEST_CELL else text


def _given(arguments: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in arguments.items() if value is not None}
