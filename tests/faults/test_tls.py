"""TLS on both sides of the sidecar."""

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.faults.traffic import Traffic
from tests.support.gateway import running_gateway
from tests.support.redis import PASSWORD, Standalone
from tokenbrake.local.ext_proc import typed


def test_envoy_and_redis_over_mutual_tls(tmp_path):
    with Standalone(tmp_path, tls=True) as store:
        tls = store.tls

        def speak_tls(config):
            context = {
                "alpn_protocols": ["h2"],
                "tls_certificates": [
                    {"certificate_chain": {"filename": str(tls.certificate)}, "private_key": {"filename": str(tls.key)}}
                ],
                "validation_context": {"trusted_ca": {"filename": str(tls.ca)}},
            }
            config["static_resources"]["clusters"][0]["transport_socket"] = {
                "name": "envoy.transport_sockets.tls",
                "typed_config": typed(
                    "extensions.transport_sockets.tls.v3.UpstreamTlsContext", common_tls_context=context
                ),
            }

        with running_gateway(
            redis_url=store.url.replace(f":{PASSWORD}@", ""),
            env={"TOKENBRAKE_REDIS_PASSWORD": PASSWORD},
            serve_options=[f"--tls-cert={tls.certificate}", f"--tls-key={tls.key}", f"--tls-client-ca={tls.ca}"],
            edit_envoy=speak_tls,
        ) as gateway:
            with Traffic(gateway) as traffic:
                pass

            def check_health(*key_and_certificate):
                credentials = grpc.ssl_channel_credentials(
                    *(each.read_bytes() for each in (tls.ca, *key_and_certificate))
                )
                options = [("grpc.ssl_target_name_override", "localhost")]
                with grpc.secure_channel(
                    f"unix:{gateway.stack.sidecars[0].sockets[0]}", credentials, options
                ) as channel:
                    HealthStub(channel).Check(HealthCheckRequest(), timeout=5)

            check_health(tls.key, tls.certificate)
            with pytest.raises(grpc.RpcError):
                check_health()
            traffic.assert_whole_and_billed()
