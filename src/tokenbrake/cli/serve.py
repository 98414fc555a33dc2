"""`tokenbrake serve`: the sidecar alone."""

from pathlib import Path

import click

from tokenbrake.local.workers import Options, StartError, serve

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{address!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def _listen_address(address: str) -> Path | tuple[str, int]:
    return Path(address.removeprefix("unix:")) if address.startswith("unix:") else _host_and_port(address)


@click.command()
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="The policy. Edits apply at once.")
@click.option(
    "--redis",
    envvar="TOKENBRAKE_REDIS_URL",
    show_envvar=True,
    default="redis://127.0.0.1:6379",
    metavar="URL",
    help="Also rediss://, redis+sentinel:// and redis+cluster://. TOKENBRAKE_REDIS_PASSWORD gives the password.",
)
@click.option(
    "--listen", type=_listen_address, default="127.0.0.1:9002", metavar="ADDRESS", help="gRPC: HOST:PORT or unix:PATH."
)
@click.option("--admin", type=_host_and_port, default="127.0.0.1:9090", metavar="HOST:PORT", help="API and metrics.")
@click.option("--workers", type=click.IntRange(1, 64), default=1, help="Worker i listens on PORT+i, or on PATH.i.")
@click.option("--max-calls", type=click.IntRange(1), default=4000, help="Calls in flight per worker before a 503.")
@click.option("--drain-timeout", type=click.FloatRange(0), default=600, help="Seconds that SIGTERM waits for calls.")
@click.option("--tls-cert", type=_FILE, help="Serve gRPC over TLS with this certificate chain.")
@click.option("--tls-key", type=_FILE, help="The certificate's key.")
@click.option("--tls-client-ca", type=_FILE, help="Require client certificates from this authority.")
@click.option("--ready-url", metavar="URL", help="Be ready only once this proxy sends calls to a sidecar.")
def command(**given: object) -> None:
    """Run the ext_proc sidecar and its admin port, until SIGTERM."""
    options = Options(**given)  # type: ignore[arg-type]
    if bool(options.tls_cert) != bool(options.tls_key) or (options.tls_client_ca and not options.tls_cert):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    try:
        serve(options)
    except StartError as error:
        raise click.ClickException(str(error)) from error
