"""The interface that every wire format implements."""

from abc import ABC, abstractmethod

from tokenbrake.formats.meter import Meter
from tokenbrake.formats.request import Request
from tokenbrake.model import Refusal
from tokenbrake.wire import json
from tokenbrake.wire.document import Document

__all__ = ["Format", "Meter", "Request"]


class Format(ABC):
    name: str

    def parse(self, path: str, body: bytes, content_encoding: str = "") -> Request:
        """Raises RefusedError for a body that is malformed or past a limit."""
        return self._request(path, Document(body, content_encoding))

    def refuse(self, refusal: Refusal) -> tuple[dict[str, str], bytes]:
        """The headers and body of an error in this format's own shape."""
        return {"content-type": "application/json"}, json.encode(self._error(refusal))

    @abstractmethod
    def meters(self, path: str) -> bool:
        """Whether this format's billed calls go to a path, given clean and in lower case."""

    @abstractmethod
    def path_for(self, document: Document) -> str | None:
        """A path that suits a saved body, if the body bears this format's marks."""

    @abstractmethod
    def _request(self, path: str, document: Document) -> Request: ...

    @abstractmethod
    def _error(self, refusal: Refusal) -> json.Object: ...
