"""The part of reading and editing a request that no format changes."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Raw

from tokenbrake.config.degrade import ModelTarget
from tokenbrake.formats.draft import Draft
from tokenbrake.formats.history import HistoryEdits
from tokenbrake.formats.meter import MeterFactory
from tokenbrake.formats.paths import ModelInPath
from tokenbrake.formats.tools import described, unshown_tokens
from tokenbrake.model import Turn
from tokenbrake.wire import json
from tokenbrake.wire.document import Document, Path, malformed, too_large
from tokenbrake.wire.json import Object
from tokenbrake.wire.limits import MAX_HISTORY_ITEMS, MAX_ID_CHARS
from tokenbrake.wire.piecewise import Loader, Pause, no_pause

MIN_THINKING_BUDGET = 1024
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction")

_IMAGE_URL = re.compile(rb'"image_url"\s*:\s*["{]')
_LOW_DETAIL = re.compile(rb'"detail"\s*:\s*"low"')


def identifier(value: Any) -> str:
    """A model name or an id from a request."""
    if type(value) in (str, Raw) and len(value) > MAX_ID_CHARS:
        raise malformed(f"a model name or an id is longer than {MAX_ID_CHARS:,} characters")
    return json.as_text(value)


def is_on(flag: Any) -> bool:
    """Lenient servers take 1 and "true" for true."""
    return flag is True or (bool(flag) and str(flag).lower() in ("true", "1", "1.0", "yes", "on", "t", "y"))


class Request(ABC):
    """One request, parsed no deeper than needed. Edits name positions in `items` and apply in `encode`."""

    path: str
    model = ""
    stream = False
    output_cap: int | None
    """None when the client set none, or one that a provider may ignore; 0 when the call generates nothing."""
    can_cap_output = True
    choices = 1
    items: Sequence[Raw]
    """The history, one unparsed entry each."""
    has_tools = False
    tools_off_rewrites_history = False
    switch_rewrote_history = False
    service_tier = ""
    previous_response_id = ""
    conversation_id = ""
    client_session = ""
    """A session id that a known client put in the body."""

    _history_key = "messages"
    _model_in_path: ClassVar[ModelInPath | None] = None
    _preamble_paths: ClassVar[tuple[Path, ...]] = ()
    _schema_prompt_tokens = 0
    _cap_paths: tuple[Path, ...] = ()
    """Every field that may hold the output cap. The first is written when the client used none."""
    _budget_paths: ClassVar[tuple[Path, ...]] = ()
    """Thinking budgets, which must stay below the cap."""
    _lowest_cap = 1
    _cache_marks: ClassVar[tuple[bytes, ...]] = ()
    _tools_path: ClassVar[Path] = ("tools",)
    _is_dialogue = True
    """False where the input is no conversation, so that its history cannot be edited."""

    def __init__(self, path: str, document: Document) -> None:
        self.path = path
        self._document = document
        self.items = self._split_history(document.find(self._history_key))
        if len(self.items) > MAX_HISTORY_ITEMS:
            raise too_large(f"the limit is {MAX_HISTORY_ITEMS:,} entries in a history")
        self.model = identifier(self._path_model() or document.fields.get("model"))
        self.has_tools = bool(self._tools)
        self._read_settings(document.fields)
        self.output_cap = self._read_cap()

    @property
    def size(self) -> int:
        """The bytes of the body, decompressed."""
        return len(self._document.body)

    @cached_property
    def preamble(self) -> Sequence[Raw]:
        """Billed input outside the history: system prompt, tool schemas, response schema."""
        found = ((path[-1], self._document.find(*path)) for path in self._preamble_paths)
        return [json.to_raw({key: value}) for key, value in found if value]

    @property
    def min_output_cap(self) -> int:
        """The lowest cap that `set_output_cap` can write validly."""
        thinks = any(json.as_count(self._document.get(*path)) for path in self._budget_paths)
        return MIN_THINKING_BUDGET + 1 if thinks else self._lowest_cap

    @cached_property
    def server_tools(self) -> int:
        """How many provider-side tools are offered."""
        return 0

    @cached_property
    def images(self) -> float:
        """How many images are given by `image_url`. One in low detail is the twelfth of a usual one."""
        body = self._document.body
        if b'"image_url"' not in body:
            return 0
        count = len(_IMAGE_URL.findall(body))
        return count - min(len(_LOW_DETAIL.findall(body)), count) * 11 / 12

    @property
    def reasons(self) -> bool | None:
        """Whether the request turns thinking on or off; None leaves it to the model."""
        return None

    @cached_property
    def writes_cache(self) -> bool:
        return any(self._document.body.rfind(mark) >= 0 for mark in self._cache_marks)

    @property
    def hides_input(self) -> bool:
        """Part of the input is kept by the provider: a chain, a conversation, cached content, a stored prompt."""
        return False

    @property
    def variant(self) -> str:
        """Tells apart requests that have the same history and still ask for different things."""
        return f"{self.field(('seed',))} {self.field(('temperature',))}"

    def read(self, item: Raw, pause: Pause = no_pause) -> Turn:
        draft, loader = Draft("user"), Loader(pause)
        try:
            self._read_item(draft, loader.load(item))
            # A provider may read the other copy of a repeated key, so the estimate covers both.
            draft.note(draft.flatten(loader.shadowed))
            return draft.turn(loader.left_out)
        except RecursionError:
            return Turn("user", bytes(item).decode(errors="replace"))

    def read_preamble(self, part: Raw, pause: Pause = no_pause) -> Turn:
        draft, loader = Draft("system"), Loader(pause)
        try:
            ((key, value),) = loader.load(part).items()
            if key in _SYSTEM_KEYS:
                self._read_system(draft, value)
            else:
                draft.note(draft.data(value))
                draft.media_tokens += unshown_tokens(value) if key == "tools" else self._schema_prompt_tokens
            return draft.turn(loader.left_out)
        except RecursionError:
            return Turn("system", aside=bytes(part).decode(errors="replace"))

    def field(self, path: Sequence[str]) -> str | None:
        """A scalar from the body, as text."""
        value = self._document.get(*path)
        if type(value) is str:
            return value
        return json.dumps(value) if type(value) in (int, float, bool) else None

    @property
    @abstractmethod
    def meter(self) -> MeterFactory:
        """Makes the meter from the reply's headers. It does not keep the request alive."""

    def ask_for_usage(self) -> None:  # noqa: B027 - most formats always report it
        """Have a stream report its usage, where it must be asked to; the meter then hides the extra event."""

    def set_output_cap(self, tokens: int) -> None:
        """Lower the cap. One that the client set lower stays."""
        if not self.can_cap_output:
            return
        document = self._document
        tokens = max(tokens, self.min_output_cap)
        for path in self._given_caps() or {self._new_cap_path(): None}:
            document.set(path, min(tokens, json.as_count(document.get(*path)) or tokens))
        self.output_cap = self._read_cap()
        self._fit_thinking_budget()

    def add_notice(self, text: str, after: int) -> bool:
        """Add user text after the first `after` items, in the same way whatever follows them. False if invalid."""
        if not self._is_dialogue or not 0 < after <= len(self.items) or not self._takes_user_text(after):
            return False
        self._edits.notices.setdefault(after, []).append(text)
        return True

    def can_disable_tools(self) -> bool:
        return self.has_tools

    def disable_tools(self) -> None:
        if self.can_disable_tools():
            self._turn_tools_off()

    def describe_tools(self, names: Collection[str], sentence: str) -> None:
        """Append a sentence to the descriptions of these tools."""
        tools = [described(tool, names, sentence) for tool in self._tools]
        if tools != self._tools:
            self._document.set(self._tools_path, tools)

    def can_switch_model(self) -> bool:
        return bool(self.model)

    def switch_model(self, target: ModelTarget) -> None:
        """Name another model in the body or the path, and drop, rename or clamp what it rejects."""
        document = self._document
        self._name_model(target.model)
        self.model = target.model
        for old, new in target.rename.items():
            self._rename(old.split("."), new.split("."))
        self._suit_model()
        self._drop(*target.drop)
        for name, highest in target.clamp.items():
            if json.as_number(document.get(*name.split("."))) > highest:
                document.set(name.split("."), highest)
        self.output_cap = self._read_cap()
        self._fit_thinking_budget()

    def can_trim(self) -> bool:
        """The start of a chained request answers calls that only the provider has."""
        return self._is_dialogue and not (self.previous_response_id or self.conversation_id)

    def trim(self, start: int, stop: int, summary: str) -> None:
        """Put a summary in place of `items[start:stop]`; both ends are the first item of an assistant's turn."""
        self._edits.trimmed = range(start, stop)
        self._edits.summary = summary

    def drop_thinking(self, before: int) -> None:
        """Remove thinking that is signed over its prefix from `items[:before]`."""
        self._edits.rewrites.append((self._without_thinking, before))

    def encode(self) -> bytes | None:
        """The edited body, or None if no edit changed it."""
        if self._edits and (history := self._edits.apply(self.items, self)) != self.items:
            self._write_history(history)
        return self._document.encode() if self._document.edited else None

    def append_user_text(self, history: list[Raw], text: str) -> None:
        history.append(json.to_raw({"role": "user", "content": text}))

    @property
    def _tools(self) -> list[Any]:
        tools = self._document.find(*self._tools_path)
        return [tools] if type(tools) is dict else json.elements(tools)

    @cached_property
    def _edits(self) -> HistoryEdits:
        return HistoryEdits()

    @abstractmethod
    def _read_settings(self, fields: Object) -> None:
        """Set the attributes that differ from their defaults."""

    @abstractmethod
    def _read_item(self, draft: Draft, item: Any) -> None: ...

    def _read_system(self, draft: Draft, system: Any) -> None:
        draft.say(draft.flatten(system))

    def _split_history(self, history: Any) -> list[Raw]:
        if type(history) is list:
            return history
        return [] if history is None else [json.to_raw(history)]

    def _write_history(self, history: list[Raw]) -> None:
        self._document.set((self._history_key,), history)

    def _takes_user_text(self, after: int) -> bool:
        """Not after a reply that the model is to continue, nor between calls and their results."""
        if self.read(self.items[after - 1]).role == "assistant":
            return False
        return after == len(self.items) or not self.read(self.items[after]).results

    @staticmethod
    def _without_thinking(item: Raw) -> Raw:
        """Static, since an edit that held its request would keep the body in memory until the next collection."""
        return item

    def _turn_tools_off(self) -> None:
        self._document.set(("tool_choice",), "none")

    def _path_model(self) -> str:
        return self._model_in_path.read(self.path) if self._model_in_path else ""

    def _name_model(self, model: str) -> None:
        if not self._path_model() or "model" in self._document.fields:
            self._document.set(("model",), model)
        if self._model_in_path:
            self.path = self._model_in_path.replace(self.path, model)

    def _drop(self, *names: str) -> None:
        for name in names:
            self._document.pop(*name.split("."))

    def _suit_model(self) -> None:  # noqa: B027 - not every format knows of anything
        """Remove what `self.model` is known to reject."""

    def _rename(self, old: Path, new: Path) -> None:
        if (value := self._document.pop(*old)) is not None:
            self._document.set(new, value)

    def _given_caps(self) -> dict[Path, Any]:
        return {path: cap for path in self._cap_paths if (cap := self._document.get(*path)) is not None}

    def _read_cap(self) -> int | None:
        """Servers read 0, -1 or "5" as no cap at all, and differ on which of two fields wins."""
        highest = 0
        for cap in self._given_caps().values():
            if type(cap) is not int or cap < 1:
                return None
            highest = max(highest, json.as_count(cap))
        return highest or None

    def _new_cap_path(self) -> Path:
        return self._cap_paths[0]

    def _fit_thinking_budget(self) -> None:
        cap = self.output_cap
        for path in self._budget_paths:
            if cap and json.as_count(self._document.get(*path)) >= cap > MIN_THINKING_BUDGET:
                self._document.set(path, max(MIN_THINKING_BUDGET, cap * 3 // 4))
