"""Between Envoy's messages and the engine's events and commands."""

from collections.abc import Iterable
from functools import lru_cache

from google.protobuf.json_format import MessageToDict

from tokenbrake.engine.commands import UNCHANGED, Proceed, Respond
from tokenbrake.engine.gate import NEEDED_MODES
from tokenbrake.extproc import ext_proc_pb2 as pb
from tokenbrake.policy.identity import Peer

_ATTRIBUTES = "envoy.filters.http.ext_proc"
_JWT_METADATA = "envoy.filters.http.jwt_authn"
_BODY_MODES = {number: name for name, number in pb.ProcessingMode.BodySendMode.items()}
_PHASES = [field.name for field in pb.ProcessingRequest.DESCRIPTOR.oneofs_by_name["request"].fields]
_CONTINUE = {phase: pb.ProcessingResponse(**{phase: {}}).SerializeToString() for phase in _PHASES}
_LENGTH_DELIMITED = 2
_BODY_FIELDS = (
    pb.BodyMutation.BODY_FIELD_NUMBER,
    pb.CommonResponse.BODY_MUTATION_FIELD_NUMBER,
    pb.BodyResponse.RESPONSE_FIELD_NUMBER,
)
RESET = pb.ProcessingResponse(
    immediate_response={"status": {"code": 429}, "details": "tokenbrake_cut"}
).SerializeToString()


def read_headers(message: pb.HttpHeaders) -> dict[str, str]:
    """The last of a repeated header wins, which is the one that a trusted proxy would have appended."""
    return {header.key: header.raw_value.decode(errors="backslashreplace") for header in message.headers.headers}


def read_peer(message: pb.ProcessingRequest) -> Peer:
    peer = Peer()
    if _ATTRIBUTES in message.attributes:
        fields = message.attributes[_ATTRIBUTES].fields
        peer.address = fields["source.address"].string_value
        peer.certificate = fields["connection.uri_san_peer_certificate"].string_value
    if message.HasField("metadata_context") and _JWT_METADATA in message.metadata_context.filter_metadata:
        payloads = MessageToDict(message.metadata_context.filter_metadata[_JWT_METADATA]).values()
        peer.claims = tuple(payload for payload in payloads if isinstance(payload, dict))
    return peer


def read_modes(message: pb.ProcessingRequest) -> tuple[str, str]:
    """Envoy tells its body modes from 1.34 on."""
    if not message.HasField("protocol_config"):
        return NEEDED_MODES
    config = message.protocol_config
    return _BODY_MODES.get(config.request_body_mode, "?"), _BODY_MODES.get(config.response_body_mode, "?")


def write_proceed(phase: str, command: Proceed) -> bytes:
    if command is UNCHANGED:
        return _CONTINUE[phase]
    return _write_common(phase, command) if phase == "request_headers" else _write(phase, command)


def _write(phase: str, command: Proceed) -> bytes:
    message = pb.ProcessingResponse()
    common: pb.CommonResponse = getattr(message, phase).response
    common.SetInParent()
    if command.set_headers:
        _set_headers(common.header_mutation, command.set_headers)
    if command.remove_headers:
        common.header_mutation.remove_headers.extend(command.remove_headers)
    if command.reroute:
        common.clear_route_cache = True
    if command.unwatched:
        # The body modes that this leaves out are NONE.
        message.mode_override.response_header_mode = pb.ProcessingMode.SKIP
    data = message.SerializeToString()
    if command.body is None:
        return data
    # Messages written back to back are read as one. Protobuf would copy the body three times, and keep the GIL.
    return b"".join((data, _body_opening(phase, len(command.body)), command.body))


def _body_opening(phase: str, size: int) -> bytes:
    """What comes before the body in a message that holds nothing else: each enclosing field's tag and length."""
    opening = b""
    for number in (*_BODY_FIELDS, pb.ProcessingResponse.DESCRIPTOR.fields_by_name[phase].number):
        opening = _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(opening) + size) + opening
    return opening


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


# Request headers get the same few replies again and again.
_write_common = lru_cache(maxsize=64)(_write)


def write_respond(command: Respond) -> bytes:
    message = pb.ProcessingResponse()
    response = message.immediate_response
    response.status.code, response.body, response.details = command.status, command.body, "tokenbrake"
    _set_headers(response.headers, command.headers)
    return message.SerializeToString()


def _set_headers(mutation: pb.HeaderMutation, headers: Iterable[tuple[str, str]]) -> None:
    add = mutation.set_headers.add
    for name, value in headers:
        header = add(append_action=pb.HeaderValueOption.OVERWRITE_IF_EXISTS_OR_ADD).header
        header.key, header.raw_value = name, value.encode()
