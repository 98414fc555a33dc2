"""Probes a proxy from outside. The sidecar answers a probe itself, so none reaches a provider that it guards."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from ssl import SSLCertVerificationError
from typing import Any

from tokenbrake.local.upstreams import Upstream
from tokenbrake.model import PROBE_PATH

_MEGABYTE = 1024 * 1024
_MODES = {"request_body_mode": "BUFFERED", "response_body_mode": "STREAMED"}


class ProbeError(Exception):
    """The sidecar did not answer. The message says what did, and what to look at."""


@dataclass(frozen=True)
class Finding:
    text: str
    ok: bool = True
    fatal: bool = True
    """Whether calls are at risk if this is not ok."""


def fetch(
    target: Upstream, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, str | None, bytes]:
    """Status, x-tokenbrake-action and body. It goes straight to the target, with no proxy and no redirect."""
    connection = (HTTPSConnection if target.tls else HTTPConnection)(target.host, target.port, timeout=40)
    with closing(connection):
        connection.request("GET" if body is None else "POST", target.path + path, body, dict(headers or {}))
        reply = connection.getresponse()
        return reply.status, reply.getheader("x-tokenbrake-action"), reply.read(65536)


def probe(proxy: Upstream, size: int = 2, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
    """The sidecar's report on a request with a body of `size` bytes."""
    try:
        status, action, body = fetch(
            proxy, PROBE_PATH, b"{}".ljust(size), {"content-type": "application/json", **(headers or {})}
        )
    except (OSError, HTTPException, UnicodeError) as error:
        raise ProbeError(f"no answer from {proxy.authority}: {error}") from error
    if (status, action) != (200, "probe"):
        raise ProbeError(f"the reply was {status} and not the sidecar's: {_likely_cause(status)}")
    report: dict[str, Any] = json.loads(body)
    return report


def examine(proxy: Upstream, megabytes: int, headers: Mapping[str, str]) -> Iterator[Finding]:
    try:
        report = probe(proxy, headers=headers)
    except ProbeError as error:
        yield Finding(str(error), ok=False)
        return
    yield Finding(f"the filter is attached, and tokenbrake {report['version']} answers")
    for key, needed in _MODES.items():
        yield _mode(key, report[key], needed)
    yield _buffers(proxy, megabytes, headers)
    if report["store"]:
        yield Finding("the sidecar reaches Redis")
    else:
        yield Finding("the sidecar cannot reach Redis: its log names the cause", ok=False)
    if report["mode"] == "enforce":
        yield Finding("the policy is enforced")
    else:
        yield Finding("the policy is in shadow mode: calls are metered, and none is stopped", ok=False, fatal=False)
    if not report["vocabulary"]:
        text = "the sidecar has no tokenizer vocabulary and estimates from bytes: run `tokenbrake vocabulary` there"
        yield Finding(text, ok=False, fatal=False)


def examine_blocked(target: Upstream) -> Iterator[Finding]:
    problem = target.connection_problem()
    # A certificate that we do not trust still came from the other end.
    if problem and not isinstance(problem, SSLCertVerificationError):
        yield Finding(f"no connection gets through ({problem})")
    else:
        yield Finding("it takes connections, so a caller can go round the filter", ok=False)


def _mode(key: str, found: str | None, needed: str) -> Finding:
    if found == needed:
        return Finding(f"{key} is {needed}")
    if not found:
        return Finding(f"this Envoy does not report {key} (1.34 and later do): check that it is {needed}", False, False)
    return Finding(f"{key} is {found}: set it to {needed} in the filter's processing_mode", ok=False)


def _buffers(proxy: Upstream, megabytes: int, headers: Mapping[str, str]) -> Finding:
    size = megabytes * _MEGABYTE
    try:
        seen = probe(proxy, size, headers)["body_bytes"]
    except ProbeError as error:
        advice = "raise the listener's per_connection_buffer_limit_bytes (Envoy Gateway: connection.bufferLimit)"
        return Finding(f"a request of {megabytes} MB failed, so long conversations will: {advice}; {error}", ok=False)
    if seen != size:
        return Finding(f"the sidecar saw {seen:,} of a request's {size:,} bytes: it needs the whole body", ok=False)
    return Finding(f"a request of {megabytes} MB arrives whole")


def _likely_cause(status: int) -> str:
    if status == 413:
        return "the proxy finds the request too large"
    if status in (500, 504):
        return "the filter probably cannot reach the sidecar; check the cluster's address, HTTP/2 and network policies"
    bypassed = "the filter is not on this route, or it fails open and no sidecar answers, so calls are not metered"
    if status in (401, 403):
        return f"either the proxy wants credentials first (pass --header), or {bypassed}"
    return bypassed
