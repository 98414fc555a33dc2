"""`tokenbrake doctor`: proves from outside that a proxy sends its calls through the sidecar."""

import re

import click

from tokenbrake.local.doctor import examine, examine_blocked
from tokenbrake.local.upstreams import Upstream


def _header(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w-]+):([ -~]*)", text.strip(), re.ASCII)
    if not match:
        raise ValueError("expected 'name: value'")
    return match[1].lower(), match[2].strip()


@click.command()
@click.argument("urls", metavar="URL...", nargs=-1, required=True, type=Upstream.parse)
@click.option("--header", "-H", "headers", multiple=True, type=_header, metavar="'NAME: VALUE'", help="Send this too.")
@click.option("--megabytes", type=click.IntRange(1, 63), default=8, help="The size of the request that tests buffers.")
@click.option(
    "--blocked", multiple=True, type=Upstream.parse, metavar="URL", help="A way round the proxy that must be closed."
)
def command(
    urls: tuple[Upstream, ...], headers: tuple[tuple[str, str], ...], megabytes: int, blocked: tuple[Upstream, ...]
) -> None:
    """Check each URL, a base URL as an SDK would get it. It needs no API key and spends no tokens."""
    checks = [(proxy, examine(proxy, megabytes, dict(headers))) for proxy in urls]
    checks += [(target, examine_blocked(target)) for target in blocked]
    failed = False
    for target, findings in checks:
        click.echo(target.url)
        for finding in findings:
            label, colour = ("ok", "green") if finding.ok else ("FAIL", "red") if finding.fatal else ("note", "yellow")
            click.echo(f"  {click.style(label.ljust(4), fg=colour)}  {finding.text}")
            failed |= label == "FAIL"
    raise SystemExit(int(failed))
