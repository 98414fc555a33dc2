"""AWS's binary event stream: two lengths and their CRC, typed headers, a payload and a CRC of it all."""

import struct
from collections.abc import Mapping
from functools import lru_cache
from zlib import crc32

from tokenbrake.wire.framing import Frame, Framer

EXCEPTION = "exception"
"""The name of a frame that reports an error."""

_PRELUDE = struct.Struct(">III")
_CRC_BYTES = 4
_MAX_HEADER_BYTES = 4096
_BYTES, _STRING = 6, 7
_FIXED_WIDTHS = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def write_frame(headers: Mapping[str, str], payload: bytes) -> bytes:
    packed = b""
    for name, value in headers.items():
        key, text = name.encode(), value.encode()
        packed += bytes([len(key)]) + key + struct.pack(">BH", _STRING, len(text)) + text
    lengths = struct.pack(">II", _PRELUDE.size + len(packed) + len(payload) + _CRC_BYTES, len(packed))
    message = lengths + crc32(lengths).to_bytes(_CRC_BYTES) + packed + payload
    return message + crc32(message).to_bytes(_CRC_BYTES)


@lru_cache(maxsize=64)
def _event_name(packed: bytes) -> str:
    strings: dict[bytes, bytes] = {}
    at = 0
    while at < len(packed) and (kind_at := at + 1 + packed[at]) < len(packed):
        name, kind = packed[at + 1 : kind_at], packed[kind_at]
        if kind in (_BYTES, _STRING):
            at = kind_at + 3 + int.from_bytes(packed[kind_at + 1 : kind_at + 3])
            strings[name] = packed[kind_at + 3 : at]
        else:
            at = kind_at + 1 + _FIXED_WIDTHS.get(kind, len(packed))
    if strings.get(b":message-type") in (b"exception", b"error"):
        return EXCEPTION
    return strings.get(b":event-type", b"").decode(errors="replace")


def _frame_length(data: bytes, start: int) -> int:
    """0 if the prelude is damaged."""
    length: int
    length, header_length, crc = _PRELUDE.unpack_from(data, start)
    sound = crc == crc32(data[start : start + 8]) and length >= _PRELUDE.size + header_length + _CRC_BYTES
    return length if sound else 0


class EventStreamFramer(Framer):
    """After a damaged prelude no later frame can be found, so the rest passes unread."""

    _prelude = b""
    _missing = 0
    _lost = False

    def feed(self, chunk: bytes) -> list[Frame]:
        frames: list[Frame] = []
        data, self._prelude = self._prelude + chunk, b""
        start = 0
        while start < len(data):
            if not self._missing and not self._lost:
                if len(data) - start < _PRELUDE.size:
                    self._prelude = data[start:]
                    break
                self._missing = _frame_length(data, start)
                self._lost = not self._missing
            if self._lost:
                frames.append(Frame(data[start:]))
                break
            piece = data[start : start + self._missing]
            start += len(piece)
            self._missing -= len(piece)
            if self._missing:
                self._extend(piece, frames)
            else:
                self._finish(piece, frames)
        return frames

    def close(self) -> list[Frame]:
        prelude, self._prelude = self._prelude, b""
        return [Frame(prelude)] if prelude else super().close()

    def _frame(self, raw: bytes) -> Frame:
        if crc32(raw[:-_CRC_BYTES]) != int.from_bytes(raw[-_CRC_BYTES:]):
            return Frame(raw)
        payload_at = _PRELUDE.size + int.from_bytes(raw[4:8])
        name = _event_name(raw[_PRELUDE.size : min(payload_at, _MAX_HEADER_BYTES)])
        return Frame(raw, raw[payload_at:-_CRC_BYTES] or b"{}", name)
