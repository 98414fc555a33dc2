"""Helper processes: `provider PORT` is the simulated provider, and `noop SOCKET` a processor that does nothing."""

import asyncio
import gc
import sys

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2_grpc

from tests.bench.workloads import script
from tokenbrake.extproc import ext_proc_pb2 as pb
from tokenbrake.local.provider import Provider


async def provider(port):
    async with Provider(script, keep_calls=False).serve(int(port)):
        # The provider's own pauses would count against the gateway.
        gc.freeze()
        gc.set_threshold(100_000)
        await asyncio.Event().wait()


async def noop(socket):
    async def process(_, context):
        while (message := await context.read()) is not grpc.aio.EOF:
            await context.write(pb.ProcessingResponse(**{message.WhichOneof("request"): {}}))

    handler = grpc.stream_stream_rpc_method_handler(
        process, pb.ProcessingRequest.FromString, pb.ProcessingResponse.SerializeToString
    )
    service = grpc.method_handlers_generic_handler("envoy.service.ext_proc.v3.ExternalProcessor", {"Process": handler})
    server = grpc.aio.server(handlers=[service])
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run({"provider": provider, "noop": noop}[sys.argv[1]](sys.argv[2]))
