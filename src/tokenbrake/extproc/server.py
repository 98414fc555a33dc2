"""Starts and drains the gRPC server."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from tokenbrake.engine.services import Services
from tokenbrake.extproc.stream import Stream
from tokenbrake.wire.limits import MAX_BODY_BYTES

SERVICE = "envoy.service.ext_proc.v3.ExternalProcessor"
_SECONDS_FOR_ENVOY_TO_NOTICE = 2
OPTIONS = (
    # Room above the limit, so that a body just past it gets our refusal and not a transport error.
    ("grpc.max_receive_message_length", 2 * MAX_BODY_BYTES),
    ("grpc.max_send_message_length", -1),
    # With this on, a second sidecar on the same port would start without a word and take half the connections.
    ("grpc.so_reuseport", 0),
    # gRPC would cancel the calls of a burst above 1,000 at random; the engine sheds load with a clear 503 instead.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
    ("grpc.enable_channelz", 0),
    ("grpc.minimal_stack", 1),
    # A fixed, wide window, in place of the pings that would measure one all through every stream.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 4 << 20),
)


def _is_news(record: logging.LogRecord) -> bool:
    """Envoy may drop a finished RPC just as gRPC sends its status, which gRPC then reports as an error of ours."""
    return not (record.exc_info and "SendStatusFromServerOperation" in str(record.exc_info[1]))


logging.getLogger("grpc._cython.cygrpc").addFilter(_is_news)


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path
    client_ca: Path | None = None


class Server:
    def __init__(self, services: Services, address: str, tls: Tls | None) -> None:
        """Raises OSError when the address cannot be bound."""
        self._services = services
        self._is_draining = False
        self._server = grpc.aio.server(options=OPTIONS)
        self._health = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        # With no serialisers, messages come and go as bytes, so that common replies are built only once.
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Process": grpc.stream_stream_rpc_method_handler(self._process)
        }
        self._server.add_registered_method_handlers(SERVICE, handlers)
        try:
            if tls:
                self._server.add_secure_port(address, _credentials(tls))
            else:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            cause = "it is in use or not an address of this machine" + (
                ", or the TLS files are unusable" if tls else ""
            )
            raise OSError(f"cannot listen on {address}: {cause}") from error

    async def start(self) -> None:
        await self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def drain(self, seconds: float) -> None:
        self._is_draining = True
        await self._health.enter_graceful_shutdown()
        await asyncio.sleep(min(seconds, _SECONDS_FOR_ENVOY_TO_NOTICE))
        await self._server.stop(seconds)

    async def stop(self) -> None:
        await self._server.stop(None)

    async def _process(self, _: AsyncIterator[bytes], context: grpc.aio.ServicerContext[bytes, bytes]) -> None:
        await Stream(self._services, context).run()
        if self._is_draining:
            # The last RPC takes the connection with it, and Envoy drops unread replies once a write to that fails.
            await asyncio.sleep(_SECONDS_FOR_ENVOY_TO_NOTICE)


def _credentials(tls: Tls) -> grpc.ServerCredentials:
    client_ca = tls.client_ca.read_bytes() if tls.client_ca else None
    pair = tls.key.read_bytes(), tls.certificate.read_bytes()
    return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=bool(client_ca))
