"""The trimmed definition, field by field against the independent one in envoy-data-plane."""

import dataclasses
from pathlib import Path

import pytest
from envoy_data_plane.envoy.config.core import v3 as core
from envoy_data_plane.envoy.extensions.filters.http.ext_proc import v3 as http_filter
from envoy_data_plane.envoy.service.ext_proc import v3 as service
from envoy_data_plane.envoy.type import v3 as types
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet
from grpc_tools import protoc

from tokenbrake.extproc.ext_proc_pb2 import DESCRIPTOR

# An enum is an int32 on the wire, which spares us the list of statuses.
SAME_ON_THE_WIRE = {("HttpStatus", "code"): "enum"}


def theirs(name):
    return next(getattr(module, name) for module in (service, core, http_filter, types) if hasattr(module, name))


def kind_of(field):
    if field.message_type and field.message_type.GetOptions().map_entry:
        return "map"
    own = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    return SAME_ON_THE_WIRE.get((field.containing_type.name, field.name), own)


@pytest.mark.parametrize("message", DESCRIPTOR.message_types_by_name.values(), ids=lambda message: message.name)
def test_every_field_matches_envoys(message):
    known = {field.name: field for field in dataclasses.fields(theirs(message.name))}
    for field in message.fields:
        other = known[field.name].metadata["betterproto"]
        assert (field.number, kind_of(field)) == (other.number, other.proto_type), field.name
        assert (field.containing_oneof and field.containing_oneof.name) == other.group, field.name
        if other.proto_type != "map":
            assert field.is_repeated == other.repeated, field.name
        if other.proto_type == "message":
            assert field.message_type.name in known[field.name].type, field.name
    for enum in message.enum_types:
        for value in enum.values:
            assert theirs(message.name + enum.name)[value.name] == value.number


def test_the_generated_module_is_current(tmp_path):
    includes = [f"-I{Path(protoc.__file__).parent / '_proto'}", f"-I{Path(__file__).parents[2] / 'proto'}"]
    assert protoc.main(["protoc", *includes, f"-o{tmp_path / 'set'}", "ext_proc.proto"]) == 0
    (fresh,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    compiled = type(fresh).FromString(DESCRIPTOR.serialized_pb)
    assert shape(fresh) == shape(compiled)


def shape(file):
    return [(message.name, [(f.name, f.number, f.type) for f in message.field]) for message in file.message_type]
