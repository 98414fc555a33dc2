"""Which format a request belongs to, and what to do with those that belong to none."""

import re
from enum import Enum, auto
from functools import lru_cache

from msgspec import Struct

from tokenbrake.formats.anthropic import Messages
from tokenbrake.formats.base import Format
from tokenbrake.formats.bedrock_converse import Converse
from tokenbrake.formats.bedrock_invoke import Invoke
from tokenbrake.formats.gemini import Gemini
from tokenbrake.formats.openai_chat import Chat
from tokenbrake.formats.openai_embeddings import Embeddings
from tokenbrake.formats.openai_responses import Responses
from tokenbrake.formats.paths import readings
from tokenbrake.wire.document import Document, malformed

_CHAT = Chat()
FORMATS: tuple[Format, ...] = (Gemini(), Converse(), Invoke(), Messages(), Embeddings(), Responses(), _CHAT)
"""A saved body belongs to the first that knows it, so the one with the plainest marks comes last."""

_READING_METHODS = ("GET", "HEAD", "OPTIONS", "DELETE")
_STORED_RESPONSE = re.compile(r"/responses/(?!input_tokens$)([^/]+)(/cancel)?$", re.IGNORECASE)
_FREE = re.compile(
    r"/(?:count[_-]tokens|input_tokens|tokenize|detokenize|moderations|conversations(?:/[^/]+){0,3})$"
    r"|/count-tokens:rawpredict$|:(?:counttokens|computetokens)$"
)
_UNMETERED = {
    "files": r"/(?:files|uploads|vector_stores|containers)\b",
    "images": r"/(?:images|videos)\b|:predict",
    "audio": r"/audio\b",
    "batches": r"/batches\b|:(?:asyncbatch|batchgenerate)",
    "realtime": r"/realtime\b|bidigenerate",
}


class Kind(Enum):
    METERED = auto()
    FETCH = auto()
    """A read of a stored response, which may bring a background job's usage."""
    FREE = auto()
    UNMETERED = auto()


class Route(Struct, frozen=True):
    kind: Kind
    format: Format = _CHAT
    """For a path of no format, the one whose errors most clients can read."""
    metered_path: bool = False
    label: str = ""
    """The kind of endpoint that cannot be metered."""
    response_id: str = ""


def route(method: str, path: str) -> Route:
    return _route(method.upper() in _READING_METHODS, path.partition("?")[0])


def recognise(body: bytes) -> tuple[Format, str]:
    """The format of a saved request body, and a path that suits it. Raises RefusedError."""
    document = Document(body)
    for wire_format in FORMATS:
        if path := wire_format.path_for(document):
            return wire_format, path
    raise malformed("it has no `messages`, `input` or `contents`")


@lru_cache(maxsize=512)
def _route(only_reads: bool, path: str) -> Route:
    """A path is metered if any server could take it for a metered one."""
    spellings = readings(path)
    for spelling in spellings:
        for wire_format in FORMATS:
            if wire_format.meters(spelling.lower()):
                return Route(Kind.FREE if only_reads else Kind.METERED, wire_format, metered_path=True)
    if stored := next(filter(None, map(_STORED_RESPONSE.search, spellings)), None):
        return Route(Kind.FETCH, response_id=stored[1])
    plain = spellings[0].lower()
    if label := next((name for name, pattern in _UNMETERED.items() if re.search(pattern, plain)), ""):
        return Route(Kind.UNMETERED, label=label)
    return Route(Kind.FREE) if only_reads or _FREE.search(plain) else Route(Kind.UNMETERED, label="other")
