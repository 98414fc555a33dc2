"""Content decoding that never expands much at once."""

import zlib
from collections.abc import Iterator
from typing import Any

import zstandard

from tokenbrake.wire.limits import KB

# Input goes in by slices that expand to 8 MB at most: deflate reaches 1,032 to 1, and zstd 32,768 to 1.
_SLICE_BYTES = {"gzip": 8 * KB, "x-gzip": 8 * KB, "deflate": 8 * KB, "zstd": 256}
# Starting a gzip member takes time although it may yield nothing, so it counts against the limit.
_MEMBER_COST = KB


class CorruptError(Exception):
    pass


class TooLargeError(Exception):
    pass


class UnknownEncodingError(Exception):
    pass


class Decompressor:
    """Decodes one body, however it is cut."""

    def __init__(self, content_encoding: str, limit: int) -> None:
        names = [name for part in content_encoding.lower().split(",") if (name := part.strip()) not in ("", "identity")]
        self.encoding = ",".join(names)
        """Empty for a body that is not encoded."""
        if self.encoding and self.encoding not in _SLICE_BYTES:
            raise UnknownEncodingError
        self._room = limit
        self._stream: Any = None

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        if not self.encoding:
            yield chunk
            return
        step = _SLICE_BYTES[self.encoding]
        for start in range(0, len(chunk), step):
            rest = chunk[start : start + step]
            while rest:
                piece, rest = self._expand(rest)
                self._room -= len(piece) + _MEMBER_COST * bool(rest)
                if self._room < 0:
                    raise TooLargeError
                yield piece

    def _expand(self, data: bytes) -> tuple[bytes, bytes]:
        """What the data decodes to, and the part of it that belongs to the next member."""
        if self._stream is None or self._stream.eof:
            self._stream = self._start(data[0])
        try:
            return self._stream.decompress(data), self._stream.unused_data
        except (zlib.error, zstandard.ZstdError) as error:
            raise CorruptError from error

    def _start(self, first_byte: int) -> Any:
        if self.encoding == "zstd":
            return zstandard.ZstdDecompressor().decompressobj()
        if self.encoding != "deflate":
            return zlib.decompressobj(zlib.MAX_WBITS | 16)
        # HTTP's "deflate" is sent both with and without its zlib header.
        return zlib.decompressobj(zlib.MAX_WBITS if first_byte & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)
