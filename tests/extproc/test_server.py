from grpc._cython import cygrpc

import tokenbrake.extproc.server  # noqa: F401


def test_a_status_that_envoy_did_not_wait_for_is_the_only_grpc_error_left_out_of_the_log(caplog):
    status = cygrpc.SendStatusFromServerOperation((), 0, b"", 0)
    for operation in (status, cygrpc.ReceiveMessageOperation(0)):
        cygrpc._LOGGER.error(type(operation).__name__, exc_info=cygrpc.ExecuteBatchError(f"Failed: {(operation,)}"))
    assert caplog.messages == ["ReceiveMessageOperation"]
