"""Whether a real provider would accept a request. Each format's rules are in its own module."""

import json

from tokenbrake.local.provider.bedrock import Converse, Invoke
from tokenbrake.local.provider.chat import Chat, Embeddings
from tokenbrake.local.provider.dialect import Dialect, Prompt, RejectedError
from tokenbrake.local.provider.gemini import Gemini
from tokenbrake.local.provider.messages import Messages
from tokenbrake.local.provider.responses import Responses
from tokenbrake.local.provider.script import Json

DIALECTS = {
    dialect.name: dialect for dialect in (Chat(), Responses(), Embeddings(), Messages(), Gemini(), Converse(), Invoke())
}


def check(format_name: str, path: str, body: Json | bytes) -> str | None:
    """The reason for a 400, or None if the request is valid."""
    try:
        read(DIALECTS[format_name], path, body)
    except RejectedError as error:
        return str(error)
    return None


def read(dialect: Dialect, path: str, body: Json | bytes) -> tuple[Json, Prompt]:
    try:
        fields = json.loads(body) if isinstance(body, bytes) else body
        return fields, dialect.read(path, fields)
    except KeyError as error:
        raise RejectedError(f"missing required field {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise RejectedError(f"malformed request: {error}") from error
