"""Edits to a history, gathered in any order and applied together."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Raw

from tokenbrake.model import Turn
from tokenbrake.wire import json

_MAY_BE_SYSTEM = re.compile(rb'"(?:system|developer)"')


class Dialect(Protocol):
    """What the edits need from a format."""

    def read(self, item: Raw) -> Turn: ...

    def append_user_text(self, history: list[Raw], text: str) -> None: ...


class HistoryEdits:
    def __init__(self) -> None:
        self.notices: dict[int, list[str]] = {}
        self.trimmed = range(0)
        self.summary = ""
        self.rewrites: list[tuple[Callable[[Raw], Raw | None], int]] = []
        """Each changes or removes the items before a position."""

    def __bool__(self) -> bool:
        return bool(self.notices or self.trimmed or self.rewrites)

    def apply(self, items: Sequence[Raw], dialect: Dialect) -> list[Raw]:
        history: list[Raw] = []
        for position, item in enumerate(items):
            if position not in self.trimmed:
                if (rewritten := self._rewritten(item, position)) is not None:
                    history.append(rewritten)
                for notice in self.notices.get(position + 1, ()):
                    dialect.append_user_text(history, notice)
                continue
            if position == self.trimmed.start and self.summary:
                dialect.append_user_text(history, self.summary)
            # Instructions outlive the turns around them.
            if contains(item, _MAY_BE_SYSTEM) and dialect.read(item).role == "system":
                history.append(item)
        return history

    def _rewritten(self, item: Raw, position: int) -> Raw | None:
        for rewrite, before in self.rewrites:
            if position < before:
                changed = rewrite(item)
                if changed is None:
                    return None
                item = changed
        return item


def with_blocks(item: Raw, change: Callable[[list[Any]], list[Any]]) -> Raw:
    """A message with its content blocks changed. Those that `change` keeps are written back as they came."""
    message = json.members(item)
    content = message.get("content", Raw(b"[]"))
    blocks = json.elements(content) if bytes(content)[:1] == b"[" else [{"type": "text", "text": content}]
    changed = change(blocks)
    return item if changed == blocks else json.to_raw({**message, "content": changed})


def add_user_block(history: list[Raw], block: json.Object) -> None:
    """For formats whose roles must alternate."""
    if history and json.text_member(json.members(history[-1]), "role") == "user":
        history[-1] = with_blocks(history[-1], lambda blocks: [*blocks, block])
    else:
        history.append(json.to_raw({"role": "user", "content": [block]}))


def contains(item: Any, pattern: re.Pattern[bytes]) -> bool:
    """Searches an unparsed item where it lies, which spares parsing those that an edit leaves alone."""
    return pattern.search(item) is not None
