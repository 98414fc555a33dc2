"""Helper processes: `provider PORT` is the simulated provider, and `noop SOCKET` a processor that does nothing."""

import asyncio
import gc
import sys

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2_grpc

from tests.bench.workloads import script
from tokenbrake.engine.commands import UNCHANGED
from tokenbrake.extproc.ext_proc_pb2 import ProcessingRequest
from tokenbrake.extproc.messages import write_proceed
from tokenbrake.extproc.scheduling import schedule_by_load
from tokenbrake.extproc.server import OPTIONS, SERVICE
from tokenbrake.local.provider import Provider


async def provider(port):
    async with Provider(script, keep_calls=False).serve(int(port)):
        # The provider's own pauses would count against the gateway.
        gc.freeze()
        gc.set_threshold(100_000)
        await asyncio.Event().wait()


async def noop(socket):
    """On tokenbrake's own transport settings, so that it shows what no work on the engine could remove."""

    async def process(_, context):
        while (data := await context.read()) is not grpc.aio.EOF:
            message = ProcessingRequest.FromString(data)
            await context.write(write_proceed(message.WhichOneof("request"), UNCHANGED))
            if message.response_body.end_of_stream:
                return

    gc.freeze()
    server = grpc.aio.server(options=OPTIONS)
    server.add_registered_method_handlers(SERVICE, {"Process": grpc.stream_stream_rpc_method_handler(process)})
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    server.add_insecure_port(f"unix:{socket}")
    await server.start()
    await asyncio.gather(schedule_by_load(), server.wait_for_termination())


if __name__ == "__main__":
    uvloop.run({"provider": provider, "noop": noop}[sys.argv[1]](sys.argv[2]))
