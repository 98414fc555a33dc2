"""One of two sidecars is stopped or killed with streams open."""

import signal
from contextlib import ExitStack
from queue import Queue

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.faults.traffic import STREAM_END, Traffic, assert_books_equal_bill, events, metric, open_stream
from tests.support.gateway import new_id, question, running_gateway
from tests.support.stack import eventually
from tokenbrake.config.policy import Policy
from tokenbrake.extproc.ext_proc_pb2 import ProcessingRequest
from tokenbrake.extproc.server import SERVICE
from tokenbrake.local.provider import Answer
from tokenbrake.model import PROBE_PATH


@pytest.fixture(scope="module")
def module_gateway():
    with running_gateway(replicas=2) as gateway:
        yield gateway


@pytest.fixture
def victim(gateway):
    """The second sidecar, once Envoy sends it calls. The first serves the admin API."""
    sidecar, session = gateway.stack.sidecars[1], new_id()
    eventually(lambda: gateway.post(question(), session) and session in sidecar.process.output())
    gateway.reset()
    yield sidecar
    if not sidecar.process.running:
        sidecar.start()


def health(sidecar):
    with grpc.insecure_channel(f"unix:{sidecar.sockets[0]}") as channel:
        return HealthStub(channel).Check(HealthCheckRequest(), timeout=5).status


def test_sigterm_lets_streams_finish_and_no_client_sees_an_error(gateway, victim):
    with Traffic(gateway) as traffic, ExitStack() as stack:
        short = gateway.provider.script
        gateway.provider.script = lambda call: Answer(tokens=80, gap=0.05) if call.output_cap == 99 else short(call)
        streams = [stack.enter_context(open_stream(gateway, traffic.session, max_tokens=99)) for _ in range(12)]

        victim.process.signal(signal.SIGTERM)

        eventually(lambda: health(victim) == HealthCheckResponse.NOT_SERVING)
        assert not victim.ready()
        assert all(stream.read().endswith(STREAM_END) for stream in streams)
        assert victim.process.wait(20) == 0
        traffic.go_on()

    assert events(gateway, "draining")[-1]["calls"]
    assert {reply.status for reply in traffic.replies} == {200}
    assert_books_equal_bill(gateway, traffic.session)


def test_a_draining_sidecar_keeps_the_connection_until_its_last_reply_can_be_read(victim):
    messages, probe = Queue(), {"key": ":path", "raw_value": PROBE_PATH.encode()}
    last = ProcessingRequest(request_headers={"headers": {"headers": [probe]}, "end_of_stream": True})
    with grpc.insecure_channel(f"unix:{victim.sockets[0]}") as channel:
        rpc = channel.stream_stream(f"/{SERVICE}/Process")(iter(messages.get, None))
        victim.process.signal(signal.SIGTERM)
        eventually(lambda: health(victim) == HealthCheckResponse.NOT_SERVING)

        messages.put(last.SerializeToString())
        messages.put(None)

        assert b"probe" in next(rpc)
        with pytest.raises(grpc.FutureTimeoutError):
            rpc.exception(timeout=0.2)
    assert victim.process.wait(20) == 0


def test_after_sigkill_holds_lapse_into_estimates_and_the_other_sidecars_holds_stay(gateway, victim):
    gateway.use_policy({"holds": {"lease": 2}})
    gateway.answer_with(tokens=200, stall_after=100)
    session, lapsed = new_id(), metric(gateway, "lapsed_holds_total")

    with ExitStack() as stack:
        streams = [stack.enter_context(open_stream(gateway, session, max_tokens=1000)) for _ in range(8)]
        held = gateway.record(session)["held_tokens"]
        # Longer than a lease, so that every hold has been renewed with the output so far.
        assert victim.process.wait(2.5) is None
        assert gateway.record(session)["held_tokens"] == held
        surviving = metric(gateway, "calls_in_flight")
        assert 0 < surviving < len(streams)

        victim.process.kill()

        eventually(lambda: metric(gateway, "lapsed_holds_total") == lapsed + len(streams) - surviving)
        assert gateway.record(session)["held_tokens"] == pytest.approx(held * surviving / len(streams), rel=0.01)

    record, bill = gateway.ledger(session, calls=8), gateway.provider.bill
    assert record["calls"] == bill.calls
    assert record["usage"]["input"] == pytest.approx(bill.input, rel=0.1)
    assert record["usage"]["output"] == pytest.approx(bill.output, rel=0.02)


@pytest.mark.full
def test_with_the_default_lease_a_killed_sidecars_holds_lapse_within_two_minutes(gateway, victim):
    gateway.answer_with(tokens=200, stall_after=100)
    session = new_id()
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(open_stream(gateway, session))
        assert victim.process.wait(Policy().holds.lease / 6 + 2) is None
        victim.process.kill()

    assert gateway.record(session)["held_tokens"]
    eventually(lambda: not gateway.record(session)["held_tokens"], seconds=120)
    assert gateway.record(session)["usage"]["output"] == pytest.approx(gateway.provider.bill.output, rel=0.02)
