"""Anthropic Messages, direct and on Vertex."""

import re
from collections.abc import Iterator, Mapping

from tokenbrake.local.provider import thinking
from tokenbrake.local.provider.dialect import (
    Dialect,
    Entry,
    Event,
    Prompt,
    blocks,
    check_pairs,
    checked_cap,
    dump,
    require,
    sse,
    text_of,
)
from tokenbrake.local.provider.reply import Part, Reply
from tokenbrake.local.provider.script import Json

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_DELTAS = {
    "thinking": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "tool": ("input_json_delta", "partial_json"),
}
_NO_SYSTEM_ROLE = re.compile(r"claude-(3|\w+-4-[0-7])")
_COUNTS_ONLY = re.compile(r"/count[_-]tokens")


class Messages(Dialect):
    name = "anthropic"
    path = re.compile(r"/messages(/count_tokens)?$|:(rawPredict|streamRawPredict)$")

    def read(self, path: str, body: Json) -> Prompt:
        on_vertex = re.search(r"/models/([^/]+):", path)
        if _COUNTS_ONLY.search(path):
            return read_messages(body["model"], body, stream=False)
        require(body.get("max_tokens") is not None, "max_tokens: field required")
        return read_messages(on_vertex[1] if on_vertex else body["model"], body, stream=bool(body.get("stream")))

    def whole(self, reply: Reply) -> Json:
        return {
            "id": f"msg_{reply.key}",
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": [_block(reply, part) for part in reply.parts],
            "stop_reason": stop_reason(reply),
            "stop_sequence": None,
            **reply.report(usage=_usage(reply, reply.output)),
        }

    def events(self, reply: Reply) -> Iterator[Event]:
        for event, tokens in self.steps(reply):
            yield sse(event, tokens, named=True)

    def steps(self, reply: Reply) -> Iterator[tuple[Json, int]]:
        message = self.whole(reply)
        opening = {"content": [], "stop_reason": None, **reply.report(usage=_usage(reply, min(reply.output, 1)))}
        yield {"type": "message_start", "message": {**message, **opening}}, 0
        for index, (part, block) in enumerate(zip(reply.parts, message["content"], strict=True)):
            emptied = {key: type(block[key])() for key in block.keys() & {"text", "thinking", "signature", "input"}}
            yield {"type": "content_block_start", "index": index, "content_block": {**block, **emptied}}, 0
            kind, key = _DELTAS[part.kind]
            for text, tokens in part.pieces:
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, key: text}}, tokens
            if part.kind == "thinking":
                signature = {"type": "signature_delta", "signature": block["signature"]}
                yield {"type": "content_block_delta", "index": index, "delta": signature}, 0
            yield {"type": "content_block_stop", "index": index}, 0
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": delta, **reply.report(usage=_usage(reply, reply.output))}, 0
        yield {"type": "message_stop"}, 0

    def error(self, status: int, message: str) -> tuple[Mapping[str, str], Json]:
        return {}, {"type": "error", "error": {"type": _ERROR_TYPES.get(status, "api_error"), "message": message}}

    def token_count(self, path: str, tokens: int) -> Json | None:
        return {"input_tokens": tokens} if _COUNTS_ONLY.search(path) else None


def read_messages(model: str, body: Json, *, stream: bool) -> Prompt:
    require(body["messages"], "messages: at least one message is required")
    require("stream_options" not in body, "stream_options: extra inputs are not permitted")
    entries: list[Entry] = []
    for number, message in enumerate(body["messages"]):
        role = message["role"]
        require(role in ("user", "assistant") or (role == "system" and number), f"messages.{number}: unexpected role")
        require(role != "system" or not _NO_SYSTEM_ROLE.search(model), "role 'system' is not supported on this model")
        after_system = number and body["messages"][number - 1]["role"] == "system"
        require(role != "user" or not after_system, f"messages.{number}: only a reply may follow a system message")
        is_prefill = role == "assistant" and number == len(body["messages"]) - 1
        require(message["content"] or is_prefill, f"messages.{number}: content must not be empty")
        # Neighbours with the same role are one message.
        merged = entries[-1].message if entries and entries[-1].role == role else number
        entries += [_entry(merged, role, block) for block in blocks(message["content"] or None)]
    check_pairs(entries)

    cap = checked_cap("max_tokens", body.get("max_tokens"), model, minimum=0)
    setting, choice = body.get("thinking") or {}, (body.get("tool_choice") or {}).get("type")
    require(body.get("tools") or not choice, "tool_choice may only be specified while providing tools")
    require(setting.get("type") != "enabled" or choice not in ("any", "tool"), "thinking forbids a forced tool_choice")
    thinking.check_setting(setting, model, cap)
    thinking.check_signatures(body.get("system"), body.get("tools"), body["messages"], setting)
    tools_on = bool(body.get("tools")) and choice != "none"
    return Prompt(
        model, entries, stream, cap, tools_on=tools_on, preamble=[text_of(body.get("system")), body.get("tools")]
    )


def stop_reason(reply: Reply) -> str:
    return reply.ending(done="end_turn", tools="tool_use", cut="max_tokens")


def _entry(number: int, role: str, block: Json) -> Entry:
    match block["type"]:
        case "text":
            require(block["text"].strip(), f"messages.{number}: text content blocks must not be blank")
            return Entry(number, role, "text", block["text"])
        case "tool_use":
            return Entry(number, role, "call", f"{block['name']} {dump(block['input'])}", block["id"])
        case "tool_result":
            return Entry(number, role, "result", text_of(block.get("content")), block["tool_use_id"])
        case "thinking" | "redacted_thinking":
            return Entry(number, role, "thinking", block.get("thinking", ""))
        case _:
            return Entry(number, role, "media")


def _block(reply: Reply, part: Part) -> Json:
    if part.kind == "tool":
        return {"type": "tool_use", "id": f"toolu_{part.id}", "name": part.name, "input": part.arguments}
    if part.kind == "text":
        return {"type": "text", "text": part.text}
    body = reply.call.body
    signature = thinking.sign(body.get("system"), body.get("tools"), body["messages"], part.text)
    return {"type": "thinking", "thinking": part.text, "signature": signature}


def _usage(reply: Reply, output: int) -> Json:
    return {
        "input_tokens": reply.uncached,
        "cache_creation_input_tokens": reply.cache_write,
        "cache_read_input_tokens": reply.cache_read,
        "output_tokens": output,
    }
