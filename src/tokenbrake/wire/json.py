"""JSON as clients and providers really write it, and accessors that take any value for any type."""

import json
import math
import operator
import re
from typing import Any, TypeAlias

import msgspec
from msgspec import Raw

Object: TypeAlias = dict[str, Any]

BOM = b"\xef\xbb\xbf"
UNREADABLE = (ValueError, RecursionError)
"""What decoding raises. msgspec's errors and UnicodeDecodeError are ValueErrors."""

_MAX_COUNT = 10**10
_LONGEST_INTEGER = 4000

# msgspec rejects half a surrogate pair, which JavaScript writes whenever it cuts a string inside an emoji.
# While we work on the text, each half is stood in for by a private-use character from this block.
_STAND_INS = 0x10F000
_STAND_IN = rb"\xf4\x8f[\x80-\x9f][\x80-\xbf]"
_STAND_IN_PATTERN = re.compile(_STAND_IN)
_SURROGATE_HINT = re.compile(rb"\\u[dD][89a-fA-F]")
_ESCAPES = re.compile(
    rb"\\(?:\\|ud(?!bf[cd])[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|u(d[89a-f][0-9a-f]{2}))", re.IGNORECASE
)


class Key(str):
    """Hashed by identity, so that a dict keeps every copy of a repeated key."""

    __slots__ = ()
    __hash__ = object.__hash__


encode = msgspec.json.Encoder().encode
ANY = msgspec.json.Decoder()
pairs = msgspec.json.Decoder(dict[Key, Raw], dec_hook=operator.call).decode
_sorted = msgspec.json.Encoder(order="sorted").encode
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_elements = msgspec.json.Decoder(list[Raw]).decode
_skim = msgspec.json.Decoder(Raw).decode


def mask_surrogates(data: bytes) -> bytes:
    def mask(escape: re.Match[bytes]) -> bytes:
        return chr(_STAND_INS + int(escape[1], 16) - 0xD800).encode() if escape[1] else escape[0]

    if not _SURROGATE_HINT.search(data):
        return data
    # A real character from the block is masked as its two halves, so that unmasking gives it back.
    data = _STAND_IN_PATTERN.sub(lambda found: json.dumps(found[0].decode())[1:-1].encode(), data)
    return _ESCAPES.sub(mask, data)


def unmask_surrogates(data: bytes) -> bytes:
    return _STAND_IN_PATTERN.sub(lambda found: rb"\u%04x" % (ord(found[0].decode()) - _STAND_INS + 0xD800), data)


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < _LONGEST_INTEGER else float(digits)


_LENIENT = json.JSONDecoder(parse_int=_integer, strict=False)


def _as_text(data: bytes | Raw) -> str:
    return mask_surrogates(bytes(data)).decode("utf-8-sig", "replace")


def loads(data: bytes | Raw) -> Any:
    """Also takes lone surrogates, bad UTF-8, NaN and numbers of any size. Raises one of UNREADABLE."""
    try:
        return ANY.decode(data)
    except ValueError:
        return _LENIENT.decode(_as_text(data))


def load_prefix(data: bytes) -> Any:
    """The value that the bytes start with, or None."""
    try:
        return _LENIENT.raw_decode(_as_text(data))[0]
    except UNREADABLE:
        return None


def load_or_none(data: bytes | Raw) -> Any:
    try:
        return loads(data)
    except UNREADABLE:
        return None


def is_json(data: bytes | bytearray) -> bool:
    try:
        _skim(data)
    except UNREADABLE:
        return False
    return True


def shadowed(data: Raw, value: Any) -> list[Any]:
    """The values in `data` that a repeated key kept out of its decoded `value`."""
    text = bytes(data)
    # Every member has a colon, so nothing was dropped if the value still has them all.
    if text.count(b":") == _colons(value) and b"\\u003" not in text:
        return []
    lost: list[Any] = []

    def keep_last(written: list[tuple[str, Any]]) -> Object:
        kept = dict(written)
        lost.extend(member for key, member in written if member is not kept[key])
        return kept

    json.loads(_as_text(text), object_pairs_hook=keep_last, parse_int=_integer)
    return lost


def _colons(value: Any) -> int:
    if type(value) is str:
        return value.count(":")
    if type(value) is dict:
        return len(value) + "".join(value).count(":") + sum(map(_colons, value.values()))
    return sum(map(_colons, value)) if type(value) is list else 0


def dumps(value: Any) -> str:
    """One spelling for equal values: compact, with sorted keys."""
    return _sorted(value).decode()


def to_raw(value: Any) -> Raw:
    return Raw(encode(value))


def members(value: Any) -> Object:
    """An object opened one level deep, so that it can be changed and the rest written back as it came."""
    try:
        return _members(value) if isinstance(value, Raw) else as_object(value)
    except UNREADABLE:
        return {}


def elements(value: Any) -> list[Any]:
    """An array opened one level deep."""
    try:
        return _elements(value) if isinstance(value, Raw) else as_list(value)
    except UNREADABLE:
        return []


def text_member(holder: Object, key: str) -> str:
    """A string from an object that `members` opened."""
    return as_text(load_or_none(encode(holder.get(key))))


def as_object(value: Any) -> Object:
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def objects(value: Any) -> list[Object]:
    """The objects in an array. A lone object counts as an array of one."""
    if type(value) is list:
        return [element for element in value if type(element) is dict]
    return [value] if type(value) is dict else []


def as_number(value: Any) -> float:
    """A number that is not negative, however it is written; otherwise 0."""
    if type(value) not in (int, float, str):
        return 0
    try:
        number = float(value)
    except ValueError:
        return 0
    except OverflowError:
        number = math.inf if value > 0 else 0
    return min(number, 1e18) if number > 0 else 0


def as_count(value: Any) -> int:
    if type(value) is int and 0 <= value <= _MAX_COUNT:
        return value
    return min(math.ceil(as_number(value)), _MAX_COUNT) if value else 0
