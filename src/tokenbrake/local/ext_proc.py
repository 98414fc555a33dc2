"""The Envoy filter and cluster that attach tokenbrake to any proxy.

envoy/envoy.yaml explains each setting. Tests hold that file and the chart equal to what is built here.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Address = Path | tuple[str, int]

FILTER_NAME = "tokenbrake"
CLUSTER_NAME = "tokenbrake"
BUFFER_BYTES = 64 * 1024 * 1024
CIRCUIT_BREAKERS = {
    "thresholds": [{"max_connections": 100_000, "max_pending_requests": 100_000, "max_requests": 100_000}]
}


def typed(name: str, /, **fields: Any) -> Json:
    return {"@type": f"type.googleapis.com/envoy.{name}", **fields}


def http_filter(*, fail_open: bool = False, verified_identity: bool = True) -> Json:
    """`verified_identity` forwards the mTLS peer and JWT claims, at some CPU on every call."""
    config = typed(
        "extensions.filters.http.ext_proc.v3.ExternalProcessor",
        grpc_service={"envoy_grpc": {"cluster_name": CLUSTER_NAME, "authority": "tokenbrake"}},
        failure_mode_allow=fail_open,
        message_timeout="30s",
        allow_mode_override=True,
        processing_mode={
            "request_header_mode": "SEND",
            "request_body_mode": "BUFFERED",
            "request_trailer_mode": "SKIP",
            "response_header_mode": "SEND",
            "response_body_mode": "STREAMED",
            "response_trailer_mode": "SKIP",
        },
        request_attributes=["source.address"],
    )
    if verified_identity:
        config["request_attributes"].append("connection.uri_san_peer_certificate")
        config["metadata_options"] = {"forwarding_namespaces": {"untyped": ["envoy.filters.http.jwt_authn"]}}
    return {"name": FILTER_NAME, "typed_config": config}


def worker_addresses(listen: Address, workers: int) -> list[Address]:
    """Where `tokenbrake serve` puts its workers."""
    if isinstance(listen, Path):
        return [listen] if workers == 1 else [Path(f"{listen}.{index}") for index in range(workers)]
    return [(listen[0], listen[1] + index) for index in range(workers)]


def sidecar_cluster(workers: Sequence[Address]) -> Json:
    """Each worker is an endpoint of its own, since Envoy spreads calls over endpoints and not within one."""
    return {
        "name": CLUSTER_NAME,
        "type": "STATIC" if isinstance(workers[0], Path) else "STRICT_DNS",
        "dns_lookup_family": "V4_PREFERRED",
        "connect_timeout": "5s",
        "load_assignment": load_assignment(CLUSTER_NAME, workers),
        "typed_extension_protocol_options": protocol_options(explicit_http_config={"http2_protocol_options": {}}),
        "circuit_breakers": CIRCUIT_BREAKERS,
        "health_checks": [
            {
                "grpc_health_check": {},
                "interval": "1s",
                "no_traffic_interval": "1s",
                "timeout": "10s",
                "healthy_threshold": 1,
                "unhealthy_threshold": 1,
            }
        ],
        "common_lb_config": {"healthy_panic_threshold": {"value": 1}},
        "ignore_health_on_host_removal": True,
    }


def protocol_options(**fields: Any) -> Json:
    name = "extensions.upstreams.http.v3.HttpProtocolOptions"
    return {f"envoy.{name}": typed(name, **fields)}


def load_assignment(cluster: str, addresses: Sequence[Address]) -> Json:
    endpoints = [{"endpoint": {"address": envoy_address(address)}} for address in addresses]
    return {"cluster_name": cluster, "endpoints": [{"lb_endpoints": endpoints}]}


def envoy_address(address: Address) -> Json:
    if isinstance(address, Path):
        return {"pipe": {"path": str(address)}}
    host, port = address
    return {"socket_address": {"address": host, "port_value": port}}
