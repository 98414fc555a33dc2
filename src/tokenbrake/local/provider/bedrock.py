"""Bedrock Converse, and InvokeModel for Claude."""

import base64
import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from urllib.parse import unquote

from tokenbrake.local.provider import thinking
from tokenbrake.local.provider.dialect import (
    Dialect,
    Entry,
    Event,
    Prompt,
    check_pairs,
    checked_cap,
    dump,
    encode,
    require,
    text_of,
)
from tokenbrake.local.provider.messages import Messages, read_messages, stop_reason
from tokenbrake.local.provider.reply import Part, Reply
from tokenbrake.local.provider.script import Json
from tokenbrake.wire.eventstream import write_frame

_EXCEPTIONS = {400: "Validation", 403: "AccessDenied", 429: "Throttling", 503: "ServiceUnavailable"}


class _Bedrock(Dialect):
    def headers(self, reply: Reply) -> Mapping[str, str]:
        return {"content-type": "application/vnd.amazon.eventstream" if reply.call.stream else "application/json"}

    def error(self, status: int, message: str) -> tuple[Mapping[str, str], Json]:
        return {"x-amzn-errortype": f"{_EXCEPTIONS.get(status, 'InternalServer')}Exception"}, {"message": message}


class Converse(_Bedrock):
    name = "bedrock-converse"
    path = re.compile(r"/model/.+/converse(-stream)?$")

    def read(self, path: str, body: Json) -> Prompt:
        model, stream = _target(path)
        messages, tools = body["messages"], _tools(body)
        roles = [message["role"] for message in messages]
        require(roles[:1] == ["user"], "a conversation must start with a user message")
        require(all({*pair} == {"user", "assistant"} for pair in pairwise(roles)), "user and assistant must alternate")
        entries = [entry for number, message in enumerate(messages) for entry in _entries(number, message)]
        check_pairs(entries)
        if "toolConfig" in body:
            require(tools, "toolConfig.tools must not be empty")
            require(body["toolConfig"].get("toolChoice", {}).keys() <= {"auto", "any", "tool"}, "unknown toolChoice")
        else:
            require(all(entry.kind != "call" for entry in entries), "toolConfig must be defined with toolUse blocks")
        cap = checked_cap("maxTokens", body.get("inferenceConfig", {}).get("maxTokens"), model)
        if "claude" in model:
            setting = (body.get("additionalModelRequestFields") or {}).get("thinking", {})
            thinking.check_setting(setting, model, cap)
            thinking.check_signatures(body.get("system"), tools, messages, setting)
        return Prompt(model, entries, stream, cap, tools_on=bool(tools), preamble=[text_of(body.get("system")), tools])

    def whole(self, reply: Reply) -> Json:
        message = {"role": "assistant", "content": [_block(reply, part) for part in reply.parts]}
        return {"output": {"message": message}, "stopReason": stop_reason(reply), **_metadata(reply)}

    def events(self, reply: Reply) -> Iterator[Event]:
        yield _frame("messageStart", {"role": "assistant"})
        for index, part in enumerate(reply.parts):
            place = {"contentBlockIndex": index}
            if part.kind == "tool":
                yield _frame("contentBlockStart", {**place, "start": {"toolUse": _tool(part)}})
            for text, tokens in part.pieces:
                yield _frame("contentBlockDelta", {**place, "delta": _delta(part, text)}, tokens)
            if part.kind == "thinking":
                signature = {"reasoningContent": {"signature": _sign(reply, part)}}
                yield _frame("contentBlockDelta", {**place, "delta": signature})
            yield _frame("contentBlockStop", place)
        yield _frame("messageStop", {"stopReason": stop_reason(reply)})
        yield _frame("metadata", _metadata(reply))


class Invoke(_Bedrock):
    name = "bedrock-invoke"
    path = re.compile(r"/model/.+/invoke(-with-response-stream)?$")

    def read(self, path: str, body: Json) -> Prompt:
        model, stream = _target(path)
        require(body.keys() >= {"anthropic_version", "max_tokens"}, "anthropic_version and max_tokens are required")
        require(not body.keys() & {"model", "stream"}, "model and stream belong in the path")
        return read_messages(model, body, stream=stream)

    def whole(self, reply: Reply) -> Json:
        return Messages().whole(reply)

    def events(self, reply: Reply) -> Iterator[Event]:
        metrics = {
            "inputTokenCount": reply.uncached,
            "outputTokenCount": reply.output,
            "cacheReadInputTokenCount": reply.cache_read,
            "cacheWriteInputTokenCount": reply.cache_write,
        }
        for event, tokens in Messages().steps(reply):
            if event["type"] == "message_stop":
                event |= reply.report(**{"amazon-bedrock-invocationMetrics": metrics})
            yield _frame("chunk", {"bytes": base64.b64encode(encode(event)).decode()}, tokens)

    def headers(self, reply: Reply) -> Mapping[str, str]:
        headers = dict(super().headers(reply))
        if not (reply.call.stream or reply.answer.omit_usage):
            counts = {
                "input": reply.uncached,
                "output": reply.output,
                "cache-read-input": reply.cache_read,
                "cache-write-input": reply.cache_write,
            }
            headers |= {f"x-amzn-bedrock-{name}-token-count": str(count) for name, count in counts.items()}
        return headers


def _target(path: str) -> tuple[str, bool]:
    model, _, action = path.partition("?")[0].partition("/model/")[2].rpartition("/")
    return unquote(model), action.endswith("stream")


def _frame(kind: str, payload: Json, tokens: int = 0) -> Event:
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    return Event(write_frame(headers, encode(payload)), tokens)


def _tools(body: Json) -> list[Json]:
    return list(body.get("toolConfig", {}).get("tools", ()))


def _entries(number: int, message: Json) -> Iterator[Entry]:
    role = message["role"]
    require(message["content"], f"the content of messages.{number} is empty")
    for block in message["content"]:
        if call := block.get("toolUse"):
            yield Entry(number, role, "call", f"{call['name']} {dump(call['input'])}", call["toolUseId"])
        elif result := block.get("toolResult"):
            text = "".join(dump(item["json"]) if "json" in item else item.get("text", "") for item in result["content"])
            yield Entry(number, role, "result", text, result["toolUseId"])
        elif "text" in block:
            require(block["text"].strip(), f"a text block of messages.{number} is blank")
            yield Entry(number, role, "text", block["text"])
        elif reasoning := block.get("reasoningContent"):
            yield Entry(number, role, "thinking", reasoning.get("reasoningText", {}).get("text", ""))
        elif "cachePoint" not in block:
            yield Entry(number, role, "media")


def _tool(part: Part) -> Json:
    return {"toolUseId": f"tooluse_{part.id}", "name": part.name}


def _sign(reply: Reply, part: Part) -> str:
    body = reply.call.body
    return thinking.sign(body.get("system"), _tools(body), body["messages"], part.text)


def _block(reply: Reply, part: Part) -> Json:
    if part.kind == "thinking":
        return {"reasoningContent": {"reasoningText": {"text": part.text, "signature": _sign(reply, part)}}}
    return {"toolUse": {**_tool(part), "input": part.arguments}} if part.kind == "tool" else {"text": part.text}


def _delta(part: Part, text: str) -> Json:
    if part.kind == "thinking":
        return {"reasoningContent": {"text": text}}
    return {"toolUse": {"input": text}} if part.kind == "tool" else {"text": text}


def _metadata(reply: Reply) -> Json:
    usage = {
        "inputTokens": reply.uncached,
        "outputTokens": reply.output,
        "cacheReadInputTokens": reply.cache_read,
        "cacheWriteInputTokens": reply.cache_write,
        "totalTokens": reply.input + reply.output,
    }
    return {**reply.report(usage=usage), "metrics": {"latencyMs": round(reply.answer.latency * 1000)}}
