"""The first look at a request, by its headers: meter it, let it pass, or refuse it."""

from collections.abc import Callable
from importlib.metadata import version

import msgspec

from tokenbrake.engine import refusals
from tokenbrake.engine.call import Call
from tokenbrake.engine.commands import UNCHANGED, Cut, Exchange, Proceed, Respond
from tokenbrake.engine.jobs import Fetch
from tokenbrake.engine.proposal import Arrival
from tokenbrake.engine.services import Services
from tokenbrake.formats.routes import Kind, Route, route
from tokenbrake.model import PROBE_PATH, Refusal
from tokenbrake.policy.identity import OWN_HEADERS, Peer
from tokenbrake.policy.signing import signed_headers
from tokenbrake.telemetry import logs, metrics
from tokenbrake.wire.limits import MAX_BODY_BYTES

NEEDED_MODES = ("BUFFERED", "STREAMED")
_READABLE_ENCODINGS = ("gzip", "deflate", "zstd", "identity")


class Passing:
    """An exchange that we have no interest in, under a proxy that shows it to us all the same."""

    async def on_request_body(self, body: bytes) -> Proceed | Respond:
        return UNCHANGED

    async def on_response_headers(self, headers: dict[str, str], last: bool) -> Proceed:
        return UNCHANGED

    async def on_response_body(self, chunk: bytes, last: bool) -> Proceed | Cut:
        return UNCHANGED

    def close(self) -> None:
        pass


PASSING = Passing()


class Probe(Passing):
    """`tokenbrake doctor` asks, through the proxy, how we are attached."""

    def __init__(self, services: Services, modes: tuple[str, str]) -> None:
        self._services, self._modes = services, modes

    async def on_request_body(self, body: bytes) -> Respond:
        report = {
            "version": version("tokenbrake"),
            "mode": self._services.rules.policy.mode,
            "store": await self._services.ledger.is_reachable(),
            "request_body_mode": self._modes[0],
            "response_body_mode": self._modes[1],
            "body_bytes": len(body),
            "vocabulary": self._services.has_vocabulary,
        }
        headers = (("content-type", "application/json"), ("x-tokenbrake-action", "probe"))
        return Respond(200, headers, msgspec.json.encode(report))


async def open_exchange(
    services: Services,
    headers: dict[str, str],
    peer: Peer,
    has_body: bool,
    modes: tuple[str, str],
    abort: Callable[[Respond], None],
) -> tuple[Proceed | Respond, Exchange]:
    """`modes` are the proxy's body modes; `abort` answers at a moment when the proxy has asked nothing."""
    path = headers.get(":path", "")
    if path.endswith(PROBE_PATH):
        probe = Probe(services, modes)
        waits_for_body = has_body and modes[0] == "BUFFERED"
        return UNCHANGED if waits_for_body else await probe.on_request_body(b""), probe

    found, signed = route("POST" if has_body else headers.get(":method", ""), path), signed_headers(headers)
    ours = tuple(name for name in headers if name in OWN_HEADERS or name.startswith("x-tokenbrake-"))
    removed = tuple(name for name in ours if name not in signed) if signed else ours
    refusal = _objection(services, headers, found, has_body, modes)
    if found.kind is Kind.UNMETERED:
        metrics.count_unmetered(found.label, denied=bool(refusal) and not services.rules.shadow)
    elif refusal:
        logs.note_rejected(refusal.reason)
    if refusal and not services.rules.shadow:
        return refusals.respond(found.format, refusal), PASSING
    if refusal or found.kind not in (Kind.METERED, Kind.FETCH):
        return Proceed(remove_headers=removed, unwatched=True), PASSING

    arrival = Arrival(services.rules, headers, peer, found, editable=signed is None and not services.rules.shadow)
    exchange = Call(services, arrival, abort) if found.kind is Kind.METERED else Fetch(services, arrival)
    encoding = None if signed and "accept-encoding" in signed else _encoding_to_ask(headers, services.rules.shadow)
    return Proceed((("accept-encoding", encoding),) if encoding else (), removed), exchange


def _objection(
    services: Services, headers: dict[str, str], found: Route, has_body: bool, modes: tuple[str, str]
) -> Refusal | None:
    if found.metered_path and "upgrade" in headers:
        return refusals.NO_UPGRADE
    if found.kind is Kind.UNMETERED:
        return refusals.UNMETERED if services.rules.policy.unmetered == "deny" else None
    if found.kind is not Kind.METERED:
        return None
    length = headers.get("content-length", "")
    if not has_body:
        return refusals.NO_BODY
    if length.isdecimal() and int(length) > MAX_BODY_BYTES:
        return refusals.TOO_LARGE
    if modes != NEEDED_MODES:
        return refusals.WRONG_MODES
    return refusals.OVERLOADED if services.open_calls >= services.max_calls else None


def _encoding_to_ask(headers: dict[str, str], shadow: bool) -> str | None:
    """Plain replies are the cheapest to meter. In shadow mode, only encodings that we cannot read are withdrawn."""
    accepted = headers.get("accept-encoding", "identity")
    if not shadow:
        return None if accepted == "identity" else "identity"
    offered = [each.strip() for each in accepted.split(",")]
    readable = [each for each in offered if each.lower().startswith(_READABLE_ENCODINGS)]
    return None if readable == offered else ", ".join(readable) or "identity"
