"""`tokenbrake envoy-config`: what a plain Envoy needs in order to call the sidecar."""

from pathlib import Path
from typing import TextIO
from urllib.parse import urlsplit

import click
import yaml

from tokenbrake.local import ext_proc
from tokenbrake.local.envoy import bootstrap
from tokenbrake.local.ext_proc import Address
from tokenbrake.local.upstreams import Upstream, known_providers

_STEPS = f"""\
# Add the filter just before the router, and the cluster to static_resources. Then, for LLM traffic:
#   listener                 per_connection_buffer_limit_bytes: {ext_proc.BUFFER_BYTES}
#   HTTP connection manager  stream_idle_timeout: 3600s
#                            http2_protocol_options: {{initial_stream_window_size: {ext_proc.BUFFER_BYTES}}}
#   route                    timeout: 0s
# `tokenbrake doctor URL` checks the result.
"""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """People copy parts of the output, and a part must stand alone."""
        return True


def _address(text: str) -> Address:
    if text.startswith("unix:"):
        return Path(text.removeprefix("unix:"))
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port:
        raise ValueError("expected HOST:PORT or unix:PATH")
    return parts.hostname, parts.port


@click.command()
@click.option("--sidecar", type=_address, default="127.0.0.1:9002", metavar="HOST:PORT|unix:PATH", help="Its address.")
@click.option("--workers", type=click.IntRange(1, 64), default=1, help="As given to `tokenbrake serve`.")
@click.option("--fail-open", is_flag=True, help="Let calls through, unmetered, when no sidecar answers.")
@click.option("--gateway", type=_address, metavar="IP:PORT", help="Print a whole config that listens here instead.")
@click.option("--upstream", type=Upstream.parse, metavar="URL", help="With --gateway: as for `tokenbrake up`.")
@click.option("--output", type=click.File("w"), default="-", help="The file to write.")
def command(
    sidecar: Address, workers: int, fail_open: bool, gateway: Address | None, upstream: Upstream | None, output: TextIO
) -> None:
    """Print the filter and the cluster for a plain Envoy, or a whole gateway that routes as `tokenbrake up` does."""
    if upstream and not gateway:
        raise click.UsageError("--upstream needs --gateway")
    endpoints = ext_proc.worker_addresses(sidecar, workers)
    if gateway:
        # A kept connection would go on bringing calls to a replica that is draining.
        config = bootstrap(gateway, upstream or known_providers(), endpoints, fail_open=fail_open, keep_alive=False)
    else:
        output.write(_STEPS)
        config = {
            "http_filters": [ext_proc.http_filter(fail_open=fail_open)],
            "clusters": [ext_proc.sidecar_cluster(endpoints)],
        }
    yaml.dump(config, output, _Dumper, sort_keys=False, width=120)
