"""What every simulated format provides, and the rules that they share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from tokenbrake.local.provider.models import output_limit
from tokenbrake.local.provider.reply import Reply
from tokenbrake.local.provider.script import Json


class RejectedError(Exception):
    """A request that the real provider answers with a 400."""


class Entry(NamedTuple):
    """One block of a history."""

    message: int
    role: str
    kind: Literal["text", "call", "result", "thinking", "media"]
    text: str = ""
    id: str = ""


@dataclass
class Prompt:
    model: str
    entries: list[Entry]
    stream: bool = False
    output_cap: int | None = None
    choices: int = 1
    tools_on: bool = False
    preamble: list[Any] = field(default_factory=list)
    """Billed beside the history: the system prompt and tool schemas."""


class Event(NamedTuple):
    data: bytes
    tokens: int = 0
    """The output that is billed once this event is sent."""


class Dialect(ABC):
    name: str
    path: re.Pattern[str]
    generates = True

    @abstractmethod
    def read(self, path: str, body: Json) -> Prompt:
        """Raises RejectedError. It depends on nothing but its arguments."""

    @abstractmethod
    def whole(self, reply: Reply) -> Json: ...

    def events(self, reply: Reply) -> Iterator[Event]:
        raise NotImplementedError(f"{self.name} does not stream")

    def headers(self, reply: Reply) -> Mapping[str, str]:
        return {"content-type": "text/event-stream" if reply.call.stream else "application/json"}

    def error(self, status: int, message: str) -> tuple[Mapping[str, str], Json]:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {}, {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def token_count(self, path: str, tokens: int) -> Json | None:
        """The reply, if the path only asks for a count."""
        return None


def dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def encode(value: Any) -> bytes:
    return dump(value).encode(errors="replace")


def sse(data: Json, tokens: int = 0, *, named: bool = False) -> Event:
    name = f"event: {data['type']}\n".encode() if named else b""
    return Event(name + b"data: " + encode(data) + b"\n\n", tokens)


def blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def text_of(content: str | list[Json] | None) -> str:
    return "".join(block.get("text", "") for block in blocks(content))


def content_entries(message: int, role: str, content: str | list[Json] | None) -> list[Entry]:
    return [
        Entry(message, role, "text" if "text" in block else "media", block.get("text", "")) for block in blocks(content)
    ]


def require(condition: object, message: str) -> None:
    if not condition:
        raise RejectedError(message)


def checked_cap(name: str, cap: Any, model: str, minimum: int = 1) -> int | None:
    if cap is None:
        return None
    require(type(cap) is int and cap >= minimum, f"{name} must be an integer of at least {minimum}, not {cap}")
    limit = output_limit(model)
    require(cap <= limit, f"{name} is too large: {cap}. {model} supports at most {limit} output tokens")
    return int(cap)


def check_pairs(entries: list[Entry]) -> None:
    """The results of a message's calls come straight after it, all of them and no others."""
    waiting: list[str] = []
    caller = -1
    for entry in entries:
        if entry.kind == "result":
            require(entry.id in waiting, f"the tool result {entry.id} has no call in the message before it")
            waiting.remove(entry.id)
        elif waiting and entry.message != caller:
            break
        elif entry.kind == "call":
            waiting.append(entry.id)
            caller = entry.message
    require(not waiting, f"tool calls have no results immediately after them: {', '.join(waiting)}")
