import pytest

from tokenbrake.engine.commands import Proceed
from tokenbrake.extproc.ext_proc_pb2 import ProcessingResponse
from tokenbrake.extproc.messages import write_proceed


@pytest.mark.parametrize("phase", ["request_body", "response_body"])
def test_a_new_body_of_any_length_arrives_with_the_other_edits(phase):
    for size in (*range(140), *range(16_370, 16_390), 2**21):
        command = Proceed(remove_headers=("content-md5",), body=b"x" * size, reroute=True)
        edits = {
            "header_mutation": {"remove_headers": ["content-md5"]},
            "body_mutation": {"body": command.body},
            "clear_route_cache": True,
        }
        expected = ProcessingResponse(**{phase: {"response": edits}})
        assert ProcessingResponse.FromString(write_proceed(phase, command)) == expected
