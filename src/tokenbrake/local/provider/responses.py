"""OpenAI Responses, and what the provider remembers between them."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from cachetools import LRUCache

from tokenbrake.local.provider.dialect import (
    Dialect,
    Entry,
    Event,
    Prompt,
    checked_cap,
    content_entries,
    dump,
    require,
    sse,
    text_of,
)
from tokenbrake.local.provider.models import is_openai_non_reasoner
from tokenbrake.local.provider.reply import Part, Reply
from tokenbrake.local.provider.script import Json

# An item's id says whether reasoning came before it, so that the rule on the two needs no stored state.
_REASONED_ITEM = re.compile(r"(?:fc|ctc|msg)_([0-9a-f]{24})r\d+")
_ECHOED = ("instructions", "max_output_tokens", "previous_response_id")


class Responses(Dialect):
    name = "openai-responses"
    path = re.compile(r"/responses(/input_tokens)?$")

    def read(self, path: str, body: Json) -> Prompt:
        model, given = body["model"], body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        entries = [entry for number, item in enumerate(items) for entry in _entries(number, item)]
        require(items or _chain_key(body), "input is required")
        require(
            not (body.get("previous_response_id") and body.get("conversation")),
            "previous_response_id and conversation exclude each other",
        )
        require(
            "include_usage" not in (body.get("stream_options") or {}), "unknown parameter stream_options.include_usage"
        )
        has_tools = bool(body.get("tools")) or any(item.get("type") == "additional_tools" for item in items)
        require(has_tools or body.get("tool_choice") in (None, "auto", "none"), "tool_choice needs tools")
        if is_openai_non_reasoner(model):
            require(
                not (body.get("reasoning") or {}).get("effort"), "reasoning.effort is not supported with this model"
            )
        _check_reasoning(items)
        # The calls that a chain left open are known only to the store.
        _check_outputs(entries, _ids(entries, "result") - _ids(entries, "call") if _chain_key(body) else set())
        return Prompt(
            model,
            entries,
            stream=bool(body.get("stream")),
            output_cap=checked_cap("max_output_tokens", body.get("max_output_tokens"), model, minimum=16),
            tools_on=has_tools and body.get("tool_choice") != "none",
            preamble=[body.get("instructions"), body.get("tools")],
        )

    def whole(self, reply: Reply) -> Json:
        usage = {
            "input_tokens": reply.input,
            "input_tokens_details": {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write},
            "output_tokens": reply.output,
            "output_tokens_details": {"reasoning_tokens": reply.thinking},
            "total_tokens": reply.input + reply.output,
        }
        return {
            **unfinished(reply, "incomplete" if reply.is_cut else "completed"),
            "incomplete_details": {"reason": "max_output_tokens"} if reply.is_cut else None,
            "output": [_item(reply, index, part) for index, part in enumerate(reply.parts)],
            **reply.report(usage=usage),
        }

    def events(self, reply: Reply) -> Iterator[Event]:
        for number, (kind, fields, tokens) in enumerate(self._steps(reply)):
            yield sse({"type": f"response.{kind}", "sequence_number": number, **fields}, tokens, named=True)

    def _steps(self, reply: Reply) -> Iterator[tuple[str, Json, int]]:
        for kind in ("created", "in_progress"):
            yield kind, {"response": unfinished(reply, "in_progress")}, 0
        final = self.whole(reply)
        for index, (part, item) in enumerate(zip(reply.parts, final["output"], strict=True)):
            yield from _item_steps(index, part, item)
            yield "output_item.done", {"output_index": index, "item": item}, 0
        yield final["status"], {"response": final}, 0

    def token_count(self, path: str, tokens: int) -> Json | None:
        return {"object": "response.input_tokens", "input_tokens": tokens} if "/input_tokens" in path else None


@dataclass(frozen=True)
class Chain:
    """The history that a response or a conversation brings into the next call."""

    tokens: int = 0
    turns: int = 0
    open_calls: frozenset[str] = frozenset()


class Store:
    def __init__(self) -> None:
        self._chains: LRUCache[str, Chain] = LRUCache(100_000)
        self._replies: LRUCache[str, tuple[Reply, float]] = LRUCache(256)

    def chain(self, body: Json, prompt: Prompt) -> Chain:
        previous = body.get("previous_response_id")
        require(not previous or previous in self._chains, f"previous response {previous} was not found")
        chain = self._chains.get(_chain_key(body), Chain())
        _check_outputs(prompt.entries, set(chain.open_calls))
        return chain

    def keep(self, reply: Reply, preamble_tokens: int) -> None:
        """Instructions and tools are not carried into the next call."""
        body = reply.call.body
        open_calls = frozenset(f"call_{part.id}" for part in reply.of_kind("tool"))
        chain = Chain(max(reply.input - preamble_tokens, 0) + reply.output, reply.call.turns + 1, open_calls)
        if body.get("conversation"):
            self._chains[_chain_key(body)] = chain
        if body.get("store") is not False:
            self._chains[f"resp_{reply.key}"] = chain
            self._replies[f"resp_{reply.key}"] = reply, time.monotonic() + reply.answer.latency

    def fetch(self, response_id: str) -> Json | None:
        if response_id not in self._replies:
            return None
        reply, ready_at = self._replies[response_id]
        return Responses().whole(reply) if time.monotonic() >= ready_at else unfinished(reply, "in_progress")


def unfinished(reply: Reply, status: str) -> Json:
    body = reply.call.body
    return {
        "id": f"resp_{reply.key}",
        "object": "response",
        "created_at": int(time.time()),
        "status": status,
        "background": bool(body.get("background")),
        "error": None,
        "model": reply.model,
        "output": [],
        "parallel_tool_calls": body.get("parallel_tool_calls", True),
        "tool_choice": body.get("tool_choice", "auto"),
        "tools": body.get("tools", []),
        "conversation": {"id": _chain_key(body)} if body.get("conversation") else None,
        "usage": None,
        **{name: body.get(name) for name in _ECHOED},
    }


def _chain_key(body: Json) -> str:
    key = body.get("previous_response_id") or body.get("conversation") or ""
    return str(key["id"] if isinstance(key, dict) else key)


def _entries(number: int, item: Json) -> list[Entry]:
    kind = item.get("type") or "message"
    if kind == "message":
        return content_entries(number, item["role"], item["content"])
    if kind in ("function_call", "custom_tool_call"):
        text = f"{item['name']} {item.get('arguments') or item.get('input', '')}"
        return [Entry(number, "assistant", "call", text, item["call_id"])]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [Entry(number, "tool", "result", text_of(item["output"]), item["call_id"])]
    if kind == "reasoning":
        return [Entry(number, "assistant", "thinking", text_of(item.get("summary")))]
    if kind in ("additional_tools", "configuration_update"):
        return [Entry(number, "developer", "text", dump(item))]
    if kind == "agent_message":
        return [Entry(number, "user", "text", dump(item["content"]))]
    return [Entry(number, "tool" if kind.endswith("_output") else "assistant", "text", dump(item))]


def _ids(entries: list[Entry], kind: str) -> set[str]:
    return {entry.id for entry in entries if entry.kind == kind}


def _check_outputs(entries: list[Entry], earlier_calls: set[str]) -> None:
    calls = set(earlier_calls)
    for entry in entries:
        if entry.kind == "call":
            calls.add(entry.id)
        elif entry.kind == "result":
            require(entry.id in calls, f"no tool call found for the output with call_id {entry.id}")
    unanswered = calls - _ids(entries, "result")
    require(not unanswered, f"no tool output found for {', '.join(sorted(unanswered))}")


def _check_reasoning(items: list[Json]) -> None:
    seen = set()
    for item, following in zip(items, [*items[1:], {"role": "user"}], strict=False):
        item_id = item.get("id") or ""
        if item.get("type") == "reasoning":
            seen.add(item_id)
            is_output = following.get("role", "assistant") == "assistant" and "_output" not in following.get("type", "")
            require(is_output, f"reasoning item {item_id} was provided without its required following item")
        elif reasoned := _REASONED_ITEM.fullmatch(item_id):
            require(f"rs_{reasoned[1]}" in seen, f"item {item_id} was provided without its required reasoning item")


def _call_shape(part: Part) -> tuple[str, str]:
    return ("custom_tool_call", "input") if part.is_custom else ("function_call", "arguments")


def _item(reply: Reply, index: int, part: Part) -> Json:
    if part.kind == "thinking":
        return {"id": f"rs_{reply.key}", "type": "reasoning", "summary": [], "encrypted_content": reply.key * 8}
    suffix = f"{reply.key}{'r' if reply.thinking else 'n'}{index}"
    status = "incomplete" if part.is_cut else "completed"
    if part.kind == "tool":
        kind, key = _call_shape(part)
        call = {"call_id": f"call_{part.id}", "name": part.name, key: part.text}
        call |= {"namespace": part.namespace} if part.namespace else {}
        return {"id": f"{'ctc' if part.is_custom else 'fc'}_{suffix}", "type": kind, "status": status, **call}
    content = [{"type": "output_text", "annotations": [], "logprobs": [], "text": part.text}]
    return {"id": f"msg_{suffix}", "type": "message", "status": status, "role": "assistant", "content": content}


def _item_steps(index: int, part: Part, item: Json) -> Iterator[tuple[str, Json, int]]:
    place = {"item_id": item["id"], "output_index": index}
    if part.kind == "thinking":
        yield "output_item.added", {"output_index": index, "item": item}, part.tokens
        return
    kind, key = _call_shape(part)
    empty: Json = {key: ""} if part.kind == "tool" else {"content": []}
    yield "output_item.added", {"output_index": index, "item": {**item, **empty, "status": "in_progress"}}, 0
    if part.kind == "tool":
        for text, tokens in part.pieces:
            yield f"{kind}_{key}.delta", {**place, "delta": text}, tokens
        yield f"{kind}_{key}.done", {**place, "name": part.name, key: part.text}, 0
        return
    place["content_index"] = 0
    yield "content_part.added", {**place, "part": {**item["content"][0], "text": ""}}, 0
    for text, tokens in part.pieces:
        yield "output_text.delta", {**place, "delta": text, "logprobs": []}, tokens
    yield "output_text.done", {**place, "text": part.text, "logprobs": []}, 0
    yield "content_part.done", {**place, "part": item["content"][0]}, 0
