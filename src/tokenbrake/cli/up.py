"""`tokenbrake up`: a whole gateway on this machine."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import click

from tokenbrake.config.load import PolicyError, load_policy
from tokenbrake.local.processes import LaunchError
from tokenbrake.local.stack import Settings, Stack
from tokenbrake.local.upstreams import Upstream, known_providers

_PORT = click.IntRange(1, 65535)


@click.command()
@click.option(
    "--upstream", type=Upstream.parse, metavar="URL", help="Send every call here, not to a provider by prefix."
)
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The policy. Edits apply at once.")
@click.option("--port", type=_PORT, default=8080, help="Where SDKs connect.")
@click.option("--admin-port", type=_PORT, default=9090, help="The console, the admin API and metrics.")
@click.option("--redis", envvar="TOKENBRAKE_REDIS_URL", metavar="URL", help="Use this Redis rather than start one.")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    show_default="one per --port, in your application folder",
    help="Where the ledger is kept, without --redis.",
)
@click.option("--workers", type=click.IntRange(1, 64), default=1, help="Sidecar processes; each can use one core.")
@click.option("--envoy", envvar="TOKENBRAKE_ENVOY", metavar="BINARY", help="Run this Envoy, not the packaged one.")
def command(
    upstream: Upstream | None,
    config: Path | None,
    port: int,
    admin_port: int,
    redis: str | None,
    data_dir: Path | None,
    workers: int,
    envoy: str | None,
) -> None:
    """Run Envoy, the sidecar and Redis on loopback, until Ctrl-C or SIGTERM."""
    if port == admin_port:
        raise click.UsageError(f"--port and --admin-port are both {port}")
    settings = Settings(
        routing=upstream or known_providers(),
        policy=config,
        port=port,
        admin_port=admin_port,
        redis_url=redis,
        data_dir=data_dir or Path(click.get_app_dir("tokenbrake"), f"ledger-{port}"),
        workers=workers,
        envoy=Path(envoy) if envoy else None,
        show_log=True,
    )
    # The first signal stops the stack in order, and a second one cuts that short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        load_policy(config)
        with suppress(KeyboardInterrupt), Stack(settings) as stack:
            signal.signal(signal.SIGHUP, lambda *_: stack.sidecars[0].process.signal(signal.SIGHUP))
            _announce(stack)
            while True:
                time.sleep(0.5)
                stack.require_running()
    except (PolicyError, LaunchError) as error:
        raise click.ClickException(str(error)) from error


def _announce(stack: Stack) -> None:
    """On stderr, which leaves stdout to the call log."""
    routing = stack.settings.routing
    if isinstance(routing, Upstream):
        urls = {routing.authority: stack.url + routing.path}
        if not routing.path:
            urls["(OpenAI SDKs)"] = f"{stack.url}/v1"
    else:
        urls = {name: f"{stack.url}/{name}{provider.path}" for name, provider in routing.items()}
    width = max(map(len, urls))
    lines = [
        "tokenbrake is up. Give your SDK its base URL, and keep your own API key:",
        *(f"  {name:{width}}  {url}" for name, url in urls.items()),
        # A token that the user chose may be in use elsewhere, so it stays out of logs.
        f"Console: {stack.admin_url if os.environ.get('TOKENBRAKE_ADMIN_TOKEN') else stack.console_url}",
    ]
    if stack.redis:
        lines.append(f"Ledger:  {stack.redis.folder}")
    click.echo("\n".join(lines), err=True)
    if isinstance(routing, Upstream) and (problem := routing.connection_problem()):
        click.echo(f"Warning: cannot reach {routing.authority}, so calls get a 503 for now: {problem}", err=True)
