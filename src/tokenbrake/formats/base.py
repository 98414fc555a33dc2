"""The interface that every wire format implements."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence

from msgspec import Raw

from tokenbrake.config.degrade import ModelTarget
from tokenbrake.model import Refusal, Turn, Usage


class Meter(ABC):
    """Reads one successful reply as its bytes go by. It never raises: an unreadable reply passes whole."""

    is_stream: bool
    usage: Usage | None
    """The provider's own report so far."""
    usage_is_final: bool
    """False while the report may still grow, as after Anthropic's `message_start`."""
    model: str
    """The model that really served; empty if the reply has not named one."""
    response_id: str
    """Set by formats whose replies can be chained or fetched again."""
    pending: bool
    """The provider accepted a background job; its usage comes with a later fetch."""
    finished: bool
    """The event after which a client stops reading has gone by."""
    failed: bool
    """The provider sent an error under status 200."""
    signed: bool
    """The reply holds thinking whose signature covers the history before it."""

    @abstractmethod
    def feed(self, chunk: bytes, last: bool) -> bytes | None:
        """The bytes to forward, or None for the chunk as it came. A stream is forwarded in whole events."""

    @abstractmethod
    def take_output(self) -> str:
        """Text, reasoning and tool arguments generated since the last take."""

    @abstractmethod
    def turn(self) -> Turn:
        """The reply as `Request.read` would see it in the next request."""

    @abstractmethod
    def cut(self, refusal: Refusal) -> bytes:
        """Bytes that follow what `feed` has forwarded and make the format's SDK raise the refusal's message."""


class Request(ABC):
    """One request, parsed no deeper than needed. Edits name positions in `items` and apply in `encode`."""

    path: str
    model: str
    stream: bool
    output_cap: int | None
    """None when the client set none; 0 when the call generates nothing."""
    min_output_cap: int
    """The lowest cap that `set_output_cap` can write validly."""
    can_cap_output: bool
    choices: int
    items: Sequence[Raw]
    """The history, one unparsed entry each."""
    preamble: Sequence[Raw]
    """Billed input outside the history: system prompt, tool schemas, response schema."""
    has_tools: bool
    server_tools: int
    """How many provider-side tools are offered."""
    reasons: bool | None
    """Whether the request turns thinking on or off; None leaves it to the model."""
    writes_cache: bool
    service_tier: str
    previous_response_id: str
    conversation_id: str
    hides_input: bool
    """Part of the input is kept by the provider: a chain, a conversation, cached content, a stored prompt."""
    client_session: str
    """A session id that a known client put in the body."""

    @abstractmethod
    def read(self, item: Raw) -> Turn: ...

    @abstractmethod
    def read_preamble(self, part: Raw) -> Turn: ...

    @abstractmethod
    def field(self, path: Sequence[str]) -> str | None:
        """A scalar from the body, as text."""

    @abstractmethod
    def meter(self, headers: Mapping[str, str]) -> Meter:
        """A meter for the reply with these headers."""

    @abstractmethod
    def ask_for_usage(self) -> None:
        """Have a stream report its usage, where it must be asked to; the meter then hides the extra event."""

    @abstractmethod
    def set_output_cap(self, tokens: int) -> None: ...

    @abstractmethod
    def add_notice(self, text: str, after: int) -> bool:
        """Add user text after the first `after` items, in the same way whatever follows them. False if invalid."""

    @abstractmethod
    def can_disable_tools(self) -> bool: ...

    @abstractmethod
    def disable_tools(self) -> None: ...

    @abstractmethod
    def describe_tools(self, names: Collection[str], sentence: str) -> None:
        """Append a sentence to the descriptions of these tools."""

    @abstractmethod
    def can_switch_model(self) -> bool: ...

    @abstractmethod
    def switch_model(self, target: ModelTarget) -> None:
        """Name another model in the body or the path, and drop, rename or clamp what it rejects."""

    @abstractmethod
    def can_trim(self) -> bool: ...

    @abstractmethod
    def trim(self, start: int, stop: int, summary: str) -> None:
        """Put a summary in place of `items[start:stop]`; both ends are the first item of an assistant's turn."""

    @abstractmethod
    def drop_thinking(self, before: int) -> None:
        """Remove thinking that is signed over its prefix from `items[:before]`."""

    @abstractmethod
    def encode(self) -> bytes | None:
        """The edited body, or None if no edit changed it."""


class Format(ABC):
    name: str

    @abstractmethod
    def parse(self, path: str, body: bytes, content_encoding: str = "") -> Request:
        """Raises RefusedError for a body that is malformed or past a limit."""

    @abstractmethod
    def refuse(self, refusal: Refusal) -> tuple[dict[str, str], bytes]:
        """The headers and body of an error in this format's own shape."""
