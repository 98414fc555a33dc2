"""OpenAI Chat Completions and embeddings."""

import base64
import re
import struct
import time
from collections.abc import Iterator

from tokenbrake.local.provider.dialect import (
    Dialect,
    Entry,
    Event,
    Prompt,
    check_pairs,
    checked_cap,
    content_entries,
    require,
    sse,
    text_of,
)
from tokenbrake.local.provider.models import is_openai_non_reasoner, is_openai_reasoner
from tokenbrake.local.provider.reply import Part, Reply
from tokenbrake.local.provider.script import Json, prose

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


class Chat(Dialect):
    name = "openai-chat"
    path = re.compile(r"/chat/completions$")

    def read(self, path: str, body: Json) -> Prompt:
        model = _model(path, body)
        require(body["messages"], "messages must not be empty")
        entries = [entry for number, message in enumerate(body["messages"]) for entry in _entries(number, message)]
        check_pairs(entries)
        _check_parameters(model, body)
        cap_name = "max_tokens" if body.get("max_completion_tokens") is None else "max_completion_tokens"
        return Prompt(
            model,
            entries,
            stream=bool(body.get("stream")),
            output_cap=checked_cap(cap_name, body.get(cap_name), model),
            choices=body.get("n") or 1,
            tools_on=bool(body.get("tools")) and body.get("tool_choice") != "none",
            preamble=[body.get("tools"), body.get("response_format")],
        )

    def whole(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": None, "refusal": None}
        for part in reply.parts:
            if part.kind == "tool":
                message.setdefault("tool_calls", []).append(_tool_call(part, part.text))
            elif key := _text_key(reply, part):
                message[key] = part.text
        choice = {"message": message, "logprobs": None, "finish_reason": _finish_reason(reply)}
        choices = [{"index": index, **choice} for index in range(reply.call.choices)]
        return {**_head(reply, "chat.completion"), "choices": choices, **reply.report(usage=_usage(reply))}

    def events(self, reply: Reply) -> Iterator[Event]:
        head = _head(reply, "chat.completion.chunk")
        asked = (reply.call.body.get("stream_options") or {}).get("include_usage")
        no_usage = {"usage": None} if asked else {}

        def chunks(delta: Json, tokens: int = 0, finish_reason: str | None = None) -> Iterator[Event]:
            for index in range(reply.call.choices):
                choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
                yield sse({**head, "choices": [choice], **no_usage}, tokens)

        hidden = sum(part.tokens for part in reply.of_kind("thinking") if not _text_key(reply, part))
        yield from chunks({"role": "assistant", "content": "", "refusal": None}, hidden)
        for part in reply.parts:
            if part.kind != "tool" and (key := _text_key(reply, part)):
                for text, tokens in part.pieces:
                    yield from chunks({key: text}, tokens)
        for index, part in enumerate(reply.of_kind("tool")):
            yield from chunks({"tool_calls": [{"index": index, **_tool_call(part, "")}]})
            for text, tokens in part.pieces:
                yield from chunks({"tool_calls": [{"index": index, "function": {"arguments": text}}]}, tokens)
        yield from chunks({}, finish_reason=_finish_reason(reply))
        if asked and not reply.answer.omit_usage:
            yield sse({**head, "choices": [], "usage": _usage(reply)})
        yield Event(b"data: [DONE]\n\n")


class Embeddings(Dialect):
    name = "openai-embeddings"
    path = re.compile(r"/embeddings$")
    generates = False

    def read(self, path: str, body: Json) -> Prompt:
        require(body["input"], "input must not be empty")
        texts = [item if isinstance(item, str) else prose(len(item)) for item in _inputs(body)]
        return Prompt(_model(path, body), [], preamble=texts)

    def whole(self, reply: Reply) -> Json:
        body = reply.call.body
        vector = [0.25] * (body.get("dimensions") or 16)
        packed = base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
        embedding = packed if body.get("encoding_format") == "base64" else vector
        data = [{"object": "embedding", "index": index, "embedding": embedding} for index in range(len(_inputs(body)))]
        usage = {"prompt_tokens": reply.input, "total_tokens": reply.input}
        return {"object": "list", "data": data, "model": reply.model, **reply.report(usage=usage)}


def _inputs(body: Json) -> list[str | list[int]]:
    given = body["input"]
    return [given] if isinstance(given, str) or isinstance(given[0], int) else list(given)


def _model(path: str, body: Json) -> str:
    deployment = re.search(r"/deployments/([^/]+)/", path)
    return deployment[1] if deployment else str(body["model"])


def _entries(number: int, message: Json) -> list[Entry]:
    role = message["role"]
    require(role in _ROLES, f"messages[{number}].role is not one of {_ROLES}")
    if role == "tool":
        return [Entry(number, role, "result", text_of(message["content"]), message["tool_call_id"])]
    entries = content_entries(number, role, message.get("content"))
    for call in message.get("tool_calls") or ():
        tool = call.get("function") or call["custom"]
        entries.append(Entry(number, role, "call", f"{tool['name']} {tool.get('arguments', '')}", call["id"]))
    return entries or [Entry(number, role, "text")]


def _check_parameters(model: str, body: Json) -> None:
    given = {name for name, value in body.items() if value is not None}
    if is_openai_reasoner(model):
        require("max_tokens" not in given, "max_tokens is not supported with this model; use max_completion_tokens")
    if is_openai_non_reasoner(model):
        require("reasoning_effort" not in given, "reasoning_effort is not supported with this model")
    require(not {"max_tokens", "max_completion_tokens"} <= given, "set max_tokens or max_completion_tokens, not both")
    for name in given & {"tool_choice", "parallel_tool_calls"}:
        require(body.get("tools"), f"{name} is only allowed when tools are specified")
    if "stream_options" in given:
        require(body.get("stream"), "stream_options is only allowed when stream is true")
        require(not re.match(r"[a-z]+stral-", model), "stream_options: extra inputs are not permitted")
    require("n" not in given or (type(body["n"]) is int and 1 <= body["n"] <= 128), "n must be from 1 to 128")


def _text_key(reply: Reply, part: Part) -> str | None:
    if part.kind == "text":
        return "content"
    return None if is_openai_reasoner(reply.model) else "reasoning_content"


def _tool_call(part: Part, arguments: str) -> Json:
    return {"id": f"call_{part.id}", "type": "function", "function": {"name": part.name, "arguments": arguments}}


def _head(reply: Reply, kind: str) -> Json:
    return {"id": f"chatcmpl-{reply.key}", "object": kind, "created": int(time.time()), "model": reply.model}


def _finish_reason(reply: Reply) -> str:
    return reply.ending(done="stop", tools="tool_calls", cut="length")


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.input,
        "completion_tokens": reply.output,
        "total_tokens": reply.input + reply.output,
        "prompt_tokens_details": {"cached_tokens": reply.cache_read, "cache_write_tokens": reply.cache_write},
        "completion_tokens_details": {"reasoning_tokens": reply.thinking},
    }
