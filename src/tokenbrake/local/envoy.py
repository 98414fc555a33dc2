"""The whole Envoy of a gateway: one upstream, or many providers told apart by path prefix."""

import json
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from tokenbrake.local import ext_proc
from tokenbrake.local.ext_proc import Address, Json, typed
from tokenbrake.local.processes import LaunchError, Process
from tokenbrake.local.upstreams import Upstream, trusted_certificates
from tokenbrake.model import PROBE_PATH

Routing = Upstream | Mapping[str, Upstream]

_CLUSTER = "upstream"
_SIGNED = {"name": "authorization", "string_match": {"prefix": "AWS4-"}}
# Envoy declines a WebSocket with a 403, which Codex retries for seconds. At a 426 it turns to HTTP at once.
_NO_WEBSOCKET = {
    "filter": {"header_filter": {"header": {"name": "upgrade", "present_match": True}}},
    "status_code": 426,
    "body": {"inline_string": "tokenbrake: calls are metered over HTTP only, not WebSocket."},
}

# The sidecar picks prices by host name, and the router's own host rewrite would come too late for it.
_SET_HOST = """
function envoy_on_request(call)
  local route, headers = call:metadata(), call:headers()
  if route:get("signed") then
    call:streamInfo():dynamicMetadata():set("signed", "host", headers:get(":authority"))
  end
  if route:get("host") then
    headers:replace(":authority", route:get("host"))
  end
end
"""
# A SigV4 signature covers the host that the caller wrote.
_RESTORE_HOST = """
function envoy_on_request(call)
  call:headers():replace(":authority", call:streamInfo():dynamicMetadata():get("signed").host)
end
"""
# The system's resolver knows about VPNs and split DNS. With both families, Envoy uses the one that connects.
_DNS = {
    "dns_lookup_family": "ALL",
    "typed_dns_resolver_config": {
        "name": "getaddrinfo",
        "typed_config": typed("extensions.network.dns_resolver.getaddrinfo.v3.GetAddrInfoDnsResolverConfig"),
    },
}
_DNS_CACHE = {"name": "providers", "dns_cache_circuit_breaker": {"max_pending_requests": 100_000}, **_DNS}


def find_envoy() -> Path:
    try:
        return Path(import_module("envoy").get_envoy_path())
    except ImportError:
        raise LaunchError("found no Envoy: install tokenbrake with its `local` extra, or pass --envoy") from None


def envoy_process(config: Json, folder: Path, binary: Path | None = None, threads: int = 1) -> Process:
    file = folder / "envoy.json"
    file.write_text(json.dumps(config, indent=1))
    options = ["--concurrency", str(threads), "--disable-hot-restart", "--log-level", "error"]
    return Process("Envoy", [binary or find_envoy(), "--config-path", file, *options], folder / "envoy.log")


def bootstrap(
    listen: Address, routing: Routing, workers: Sequence[Address], *, fail_open: bool = False, keep_alive: bool = True
) -> Json:
    filters = [_lua("set-host", _SET_HOST), ext_proc.http_filter(fail_open=fail_open, verified_identity=False)]
    if isinstance(routing, Upstream):
        routes, cluster = _single_routes(routing), _single_cluster(routing)
        filters.append({**_lua("restore-host", _RESTORE_HOST), "disabled": True})
    else:
        routes, cluster = _prefix_routes(routing), _providers_cluster()
        resolve = typed("extensions.filters.http.dynamic_forward_proxy.v3.FilterConfig", dns_cache_config=_DNS_CACHE)
        filters.append({"name": "resolve", "typed_config": resolve})
    router = typed("extensions.filters.http.router.v3.Router", suppress_envoy_headers=True, dynamic_stats=False)
    manager = _manager(routes, [*filters, {"name": "router", "typed_config": router}])
    if not keep_alive:
        manager["typed_config"]["common_http_protocol_options"] = {"max_requests_per_connection": 1}
    listener = {
        "name": "gateway",
        "address": ext_proc.envoy_address(listen),
        # Otherwise a second gateway could bind the same port, and take half of the calls.
        "enable_reuse_port": False,
        "per_connection_buffer_limit_bytes": ext_proc.BUFFER_BYTES,
        "filter_chains": [{"filters": [manager]}],
    }
    if len(workers) > 1:
        listener["connection_balance_config"] = {"exact_balance": {}}
    cluster |= {"name": _CLUSTER, "connect_timeout": "10s", "circuit_breakers": ext_proc.CIRCUIT_BREAKERS}
    return {
        "static_resources": {"listeners": [listener], "clusters": [ext_proc.sidecar_cluster(workers), cluster]},
        "stats_config": {"stats_matcher": {"reject_all": True}, "use_all_default_tags": False},
        "stats_flush_on_admin": True,
    }


def _manager(routes: list[Json], filters: list[Json]) -> Json:
    config = typed(
        "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        stat_prefix="gateway",
        stream_idle_timeout="3600s",
        http2_protocol_options={"initial_stream_window_size": ext_proc.BUFFER_BYTES},
        # The caller's address is the connection's, whatever x-forwarded-for says.
        use_remote_address=True,
        # Provider and caller see each other's headers, and none of Envoy's.
        skip_xff_append=True,
        generate_request_id=False,
        server_header_transformation="PASS_THROUGH",
        local_reply_config={"mappers": [_NO_WEBSOCKET]},
        route_config={
            "request_headers_to_remove": ["x-forwarded-proto", "x-envoy-external-address"],
            "virtual_hosts": [{"name": "gateway", "domains": ["*"], "routes": routes}],
        },
        http_filters=filters,
    )
    return {"name": "envoy.filters.network.http_connection_manager", "typed_config": config}


def _lua(name: str, source: str) -> Json:
    config = typed(
        "extensions.filters.http.lua.v3.Lua", default_source_code={"inline_string": source}, clear_route_cache=False
    )
    return {"name": name, "typed_config": config}


def _forward(prefix: str, replacement: str, upstream: Upstream) -> Json:
    rewrite = {} if prefix == replacement else {"prefix_rewrite": replacement}
    return {
        "match": {"prefix": prefix},
        "route": {"cluster": _CLUSTER, "timeout": "0s", **rewrite},
        "metadata": {"filter_metadata": {"set-host": {"host": upstream.authority}}},
    }


def _refuse(match: Json, status: int, message: str) -> Json:
    body = json.dumps({"error": {"type": "invalid_request_error", "message": f"tokenbrake: {message}"}})
    return {
        "match": match,
        "direct_response": {"status": status, "body": {"inline_string": body}},
        "response_headers_to_add": [
            {
                "header": {"key": "content-type", "value": "application/json"},
                "append_action": "OVERWRITE_IF_EXISTS_OR_ADD",
            }
        ],
        "typed_per_filter_config": {ext_proc.FILTER_NAME: typed("config.route.v3.FilterConfig", disabled=True)},
    }


def _single_routes(upstream: Upstream) -> list[Json]:
    signed = _forward("/", "/", upstream)
    signed["match"]["headers"] = [_SIGNED]
    signed["metadata"]["filter_metadata"]["set-host"]["signed"] = True
    signed["typed_per_filter_config"] = {"restore-host": typed("config.route.v3.FilterConfig", config={})}
    # For an upstream at /openai/v1, a base URL may end in /openai/v1, in /v1 or in nothing.
    base = f"{upstream.path}/"
    prefixes = [base[index:] for index, character in enumerate(base) if character == "/"]
    return [signed, *(_forward(prefix, base, upstream) for prefix in prefixes)]


def _prefix_routes(providers: Mapping[str, Upstream]) -> list[Json]:
    signed = "a SigV4 signature covers the path, so it cannot go by prefix; start with --upstream and the AWS endpoint"
    routes = [_refuse({"prefix": "/", "headers": [_SIGNED]}, 400, signed)]
    for name, upstream in providers.items():
        route = _forward(f"/{name}/", "/", upstream)
        route["typed_per_filter_config"] = {
            "resolve": typed(
                "extensions.filters.http.dynamic_forward_proxy.v3.PerRouteConfig",
                host_rewrite_literal=upstream.authority,
            )
        }
        routes.append(route)
    prefixes = ", ".join(f"/{name}" for name in providers)
    return [
        *routes,
        # The sidecar answers this one before the router can.
        {"match": {"path": PROBE_PATH}, "direct_response": {"status": 404}},
        _refuse({"prefix": "/"}, 404, f"the path names no provider; start it with one of {prefixes}"),
    ]


def _single_cluster(upstream: Upstream) -> Json:
    cluster = {
        "type": "LOGICAL_DNS",
        "load_assignment": ext_proc.load_assignment(_CLUSTER, [(upstream.host, upstream.port)]),
        **_DNS,
    }
    return {**cluster, "transport_socket": _tls(upstream.host)} if upstream.tls else cluster


def _providers_cluster() -> Json:
    """Looks a provider up when it is first called. This cluster type checks the certificate against that name."""
    config = typed("extensions.clusters.dynamic_forward_proxy.v3.ClusterConfig", dns_cache_config=_DNS_CACHE)
    return {
        "cluster_type": {"name": "envoy.clusters.dynamic_forward_proxy", "typed_config": config},
        "lb_policy": "CLUSTER_PROVIDED",
        "transport_socket": _tls(None),
    }


def _tls(host: str | None) -> Json:
    validation: Json = {"trusted_ca": {"filename": trusted_certificates()}}
    context = typed(
        "extensions.transport_sockets.tls.v3.UpstreamTlsContext",
        common_tls_context={
            "validation_context": validation,
            "tls_params": {"tls_maximum_protocol_version": "TLSv1_3"},
        },
    )
    if host:
        context["sni"] = host
        validation["match_typed_subject_alt_names"] = [
            {"san_type": kind, "matcher": {"exact": host}} for kind in ("DNS", "IP_ADDRESS")
        ]
    return {"name": "envoy.transport_sockets.tls", "typed_config": context}
