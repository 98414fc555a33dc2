"""Who pays for a call, from what the call shows."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs, unquote

from msgspec import Struct

from tokenbrake.config.identity import Identity, Source
from tokenbrake.formats.base import Request
from tokenbrake.model import Refusal, RefusedError

MAX_ID_LENGTH = 256
OWN_HEADERS = frozenset({"x-user-id", "x-team-id", "x-agent-id", "x-parent-agent-id", "x-agent-version"})
"""Meant for us, and kept from the provider."""

# Claude Code, then Codex (new and old), then opencode.
_CLIENT_SESSION_HEADERS = (
    "x-claude-code-session-id",
    "session-id",
    "session_id",
    "conversation_id",
    "x-session-affinity",
)
_ROOT_AGENT = "main"
# The header that the provider itself reads comes first, so that a decoy in another does not move the bill.
_CREDENTIAL_HEADERS = {
    "anthropic": ("x-api-key", "authorization", "api-key"),
    "gemini": ("x-goog-api-key", "authorization"),
}
_OTHER_CREDENTIAL_HEADERS = ("authorization", "api-key", "x-api-key")
_ACCESS_KEY = re.compile(r"Credential=([^/,\s]+)", re.IGNORECASE)
_BAGGAGE_SESSION = re.compile(r"(?:^|,)\s*session\.id\s*=\s*([^,;\s]+)")
_TRACE_ID = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-")


class Peer(Struct):
    """What Envoy itself knows about the caller."""

    address: str = ""
    certificate: str = ""
    claims: tuple[Mapping[str, Any], ...] = ()
    """The payload of each verified JWT."""


class Caller(Struct):
    """Each id is empty when the call shows none."""

    tenant: str
    session: str
    user: str
    team: str
    agent: str
    agent_version: str
    api_key: str
    """A hash."""
    ip: str
    node: str
    """The caller in the delegation graph. Unlike `agent`, it may be a client's one-off id for a subagent."""
    parent: str
    parent_session: str
    """Set by clients whose subagents have sessions of their own, which then count as their parent's."""
    trace_id: str

    def id_for(self, scope: str) -> str:
        owner: str = getattr(self, scope)
        return owner


def identify(rules: Identity, headers: Mapping[str, str], peer: Peer, request: Request, format_name: str) -> Caller:
    def read(sources: tuple[Source, ...], default: str) -> str:
        return _first(sources, default, headers, peer, request) if sources else default

    agent = read(rules.agent, headers.get("x-agent-id", ""))
    session = read(rules.session, _client_session(headers, request))
    node, parent = _delegation(headers, agent)
    trace = _TRACE_ID.match(headers.get("traceparent", ""))
    caller = Caller(
        tenant=read(rules.tenant, ""),
        session=session,
        user=read(rules.user, headers.get("x-user-id", "")),
        team=read(rules.team, headers.get("x-team-id", "")),
        agent=agent,
        agent_version=headers.get("x-agent-version", ""),
        api_key=_hashed(read(rules.api_key, _credential(headers, format_name))),
        ip=read(rules.ip, peer.address.rpartition(":")[0].strip("[]")),
        node=node,
        parent=parent,
        parent_session=_parent_session(headers) if session and not rules.is_verified("session") else "",
        trace_id=trace[1] if trace else "",
    )
    for name in caller.__struct_fields__:
        if len(getattr(caller, name)) > MAX_ID_LENGTH:
            message = f"tokenbrake: the {name.replace('_', ' ')} id is longer than {MAX_ID_LENGTH} characters."
            raise RefusedError(Refusal("id_too_long", message, 400))
    return caller


def tenant_of(rules: Identity, headers: Mapping[str, str], peer: Peer) -> str:
    """For a request that has no body."""
    return _first(rules.tenant, "", headers, peer, None)[:MAX_ID_LENGTH]


def _first(
    sources: tuple[Source, ...], default: str, headers: Mapping[str, str], peer: Peer, request: Request | None
) -> str:
    verified = [source for source in sources if source.verified]
    values = (_read(source, headers, peer, request) for source in verified or sources)
    return next(filter(None, values), "" if verified else default)


def _read(source: Source, headers: Mapping[str, str], peer: Peer, request: Request | None) -> str:
    if source.header:
        return headers.get(source.header, "")
    if source.body:
        return (request and request.field(source.body.split("."))) or ""
    if source.jwt_claim:
        return next(filter(None, (_claim(claims, source.jwt_claim) for claims in peer.claims)), "")
    return peer.certificate


def _claim(claims: Mapping[str, Any], path: str) -> str:
    # A claim's own name may hold dots, as namespaced ones do.
    value: Any = claims.get(path)
    if value is None:
        head, _, rest = path.partition(".")
        return _claim(claims[head], rest) if isinstance(claims.get(head), Mapping) else ""
    if isinstance(value, list):
        value = value[0] if value else ""
    # Envoy hands over every number as a double.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else ""


def _client_session(headers: Mapping[str, str], request: Request) -> str:
    if session := headers.get("x-session-id"):
        return session
    for name in _CLIENT_SESSION_HEADERS:
        if session := headers.get(name):
            return session
    if session := request.client_session or headers.get("thread-id"):
        return session
    baggage = _BAGGAGE_SESSION.search(headers.get("baggage", ""))
    return unquote(baggage[1]) if baggage else ""


def _parent_session(headers: Mapping[str, str]) -> str:
    if parent := headers.get("x-parent-session-id"):
        return parent
    # Codex names a root session after its thread, and some versions give each subagent a session of its own.
    own_session = "" if "x-session-id" in headers else headers.get("session-id", headers.get("session_id", ""))
    has_own_session = own_session and own_session == headers.get("thread-id", own_session)
    return headers.get("x-codex-parent-thread-id", "") if has_own_session else ""


def _delegation(headers: Mapping[str, str], agent: str) -> tuple[str, str]:
    if agent and "x-parent-agent-id" in headers:
        return agent, headers["x-parent-agent-id"]
    if subagent := headers.get("x-claude-code-agent-id"):
        return subagent, headers.get("x-claude-code-parent-agent-id") or agent or _ROOT_AGENT
    if parent := headers.get("x-codex-parent-thread-id"):
        return headers.get("thread-id") or headers.get("session-id") or headers.get("session_id", ""), parent
    if parent := headers.get("x-parent-session-id"):
        return headers.get("x-session-id") or headers.get("x-session-affinity", ""), parent
    return agent or headers.get("thread-id") or _ROOT_AGENT, ""


def _credential(headers: Mapping[str, str], format_name: str) -> str:
    for name in _CREDENTIAL_HEADERS.get(format_name, _OTHER_CREDENTIAL_HEADERS):
        if value := headers.get(name):
            # A SigV4 signature differs on every call; the access key does not.
            access_key = value.startswith("AWS4-") and _ACCESS_KEY.search(value)
            return access_key[1] if access_key else value.rpartition(" ")[2]
    query = parse_qs(headers.get(":path", "").partition("?")[2])
    return (query.get("key") or query.get("X-Amz-Credential") or [""])[0].partition("/")[0]


def _hashed(credential: str) -> str:
    return hashlib.sha256(credential.encode()).hexdigest()[:16] if credential else ""
