"""A request body, split two levels deep and written back with the rest untouched."""

import operator
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw

from tokenbrake.model import Refusal, RefusedError
from tokenbrake.wire import json
from tokenbrake.wire.compression import CorruptError, Decompressor, TooLargeError, UnknownEncodingError
from tokenbrake.wire.json import Key, Object
from tokenbrake.wire.limits import MAX_BODY_BYTES, MAX_COMMAS, MAX_NESTING, MB
from tokenbrake.wire.piecewise import is_long_text

Path: TypeAlias = Sequence[str]

# Past this size a second pass is worth it, to leave a huge prompt at the top level undecoded.
_SPLIT_AT_ONCE_BYTES = 4 * MB

_Value: TypeAlias = list[Raw] | dict[Key, Raw] | str | int | float | bool | None
_split = msgspec.json.Decoder(dict[Key, _Value], dec_hook=operator.call).decode
_split_value = msgspec.json.Decoder(_Value, dec_hook=operator.call).decode


def malformed(cause: str) -> RefusedError:
    return RefusedError(Refusal("malformed_request", f"tokenbrake cannot read the request: {cause}.", 400))


def too_large(cause: str) -> RefusedError:
    return RefusedError(Refusal("request_too_large", f"The request is too large for tokenbrake: {cause}.", 413))


def _plain_body(body: bytes, content_encoding: str) -> bytes:
    try:
        if len(body) > MAX_BODY_BYTES:
            raise TooLargeError
        if content_encoding:
            body = b"".join(Decompressor(content_encoding, MAX_BODY_BYTES).feed(body))
    except TooLargeError:
        raise too_large(f"the limit is {MAX_BODY_BYTES // MB} MB, compressed or not") from None
    except CorruptError:
        raise malformed("the body does not match its content-encoding") from None
    except UnknownEncodingError:
        message = "tokenbrake cannot read this content-encoding. Send the body plain, or as gzip, deflate or zstd."
        raise RefusedError(Refusal("unsupported_encoding", message, 415)) from None
    if len(body) > MAX_COMMAS and body.count(b",") > MAX_COMMAS:
        raise too_large(f"the limit is {MAX_COMMAS:,} commas")
    return body.removeprefix(json.BOM)


def _split_fields(body: bytes) -> dict[Key, Any]:
    if len(body) <= _SPLIT_AT_ONCE_BYTES:
        with suppress(msgspec.ValidationError):
            return _split(body)
    return {key: _split_or_keep(value) for key, value in json.pairs(body).items()}


def _split_or_keep(value: Raw) -> Any:
    try:
        return value if is_long_text(value) else _split_value(value)
    except msgspec.ValidationError:  # a number too large for Python
        return value


def _without_repeats(pairs: dict[Key, Any]) -> Object:
    """Parsers disagree on which copy of a key counts, so copies must be equal."""
    fields: Object = {}
    for key, value in pairs.items():
        if type(value) is dict:
            value = _without_repeats(value)
        first = fields.setdefault(str(key), value)
        if first is not value and json.encode(first) != json.encode(value):
            raise malformed(f"the key {key[:64]!r} appears twice, with different values")
    return fields


@lru_cache(maxsize=256)
def _other_case(name: str) -> str:
    if "_" in name:
        return re.sub(r"_([a-z])", lambda found: found[1].upper(), name)
    return re.sub(r"[A-Z]", lambda found: "_" + found[0].lower(), name)


class Document:
    """`fields` holds the top level. Arrays and objects in it hold unparsed values, and a long text may be one."""

    edited = False
    _masked = False
    _either_case = False

    def __init__(self, body: bytes, content_encoding: str = "") -> None:
        self.body = _plain_body(body, content_encoding)
        try:
            self.fields = _without_repeats(self._split())
        except RecursionError:
            raise malformed(f"its JSON is nested more than {MAX_NESTING} levels deep") from None
        except msgspec.ValidationError:
            raise malformed("the body is not a JSON object") from None
        except ValueError as error:
            raise malformed(f"the body is not valid JSON in UTF-8 ({error})") from None

    def _split(self) -> dict[Key, Any]:
        try:
            return _split_fields(self.body)
        except msgspec.DecodeError:
            self._masked = True
            return _split_fields(json.mask_surrogates(self.body))

    def refuse_other_capitals(self, names: Collection[str]) -> None:
        """Servers written in Go read `Model` as `model`, and others ignore it."""
        for key in self.fields:
            if key not in names and key.casefold() in names:
                raise malformed(f"the key {key!r} must be written {key.casefold()!r}")

    def accept_either_case(self, *sections: str) -> None:
        """Find keys in camelCase or snake_case, as protobuf does. At the top and in `sections`, not both at once."""
        self._either_case = True
        for holder in (self.fields, *(json.as_object(self.find(name)) for name in sections)):
            for key in holder:
                if "_" in key and len(key) < 64 and (twin := _other_case(key)) != key and twin in holder:
                    raise malformed(f"both {key!r} and {twin!r} are given")

    def spelling(self, holder: Object, name: str) -> str:
        if self._either_case and name not in holder and _other_case(name) in holder:
            return _other_case(name)
        return name

    def find(self, *path: str) -> Any:
        """The value as it is held, with unparsed parts. None if it is missing."""
        value: Any = self.fields
        for name in path:
            holder = value if type(value) is dict else json.members(value)
            value = holder.get(self.spelling(holder, name) if self._either_case else name)
            if value is None:
                break
        return value

    def get(self, *path: str) -> Any:
        """The value, fully parsed."""
        value = self.find(*path)
        if type(value) is Raw:
            return json.load_or_none(value)
        return json.load_or_none(json.encode(value)) if type(value) in (dict, list) else value

    def set(self, path: Path, value: Any) -> None:
        holder = self._open(path[:-1])
        holder[self.spelling(holder, path[-1])] = value
        self.edited = True

    def pop(self, *path: str) -> Any:
        """Remove a value and return it; an object that this leaves empty goes too."""
        value = self.find(*path)
        if value is not None:
            holder = self._open(path[:-1])
            del holder[self.spelling(holder, path[-1])]
            self.edited = True
            if not holder and len(path) > 1:
                self.pop(*path[:-1])
        return value

    def _open(self, path: Path) -> Object:
        holder = self.fields
        for name in path:
            key = self.spelling(holder, name)
            holder[key] = json.members(holder.get(key))
            holder = holder[key]
        return holder

    def encode(self) -> bytes:
        body = json.encode(self.fields)
        return json.unmask_surrogates(body) if self._masked else body
