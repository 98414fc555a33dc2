"""Gemini, direct and on Vertex."""

import base64
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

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
)
from tokenbrake.local.provider.reply import Part, Reply
from tokenbrake.local.provider.script import Json

_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


class Gemini(Dialect):
    name = "gemini"
    path = re.compile(r":(generateContent|streamGenerateContent|countTokens)$")

    def read(self, path: str, body: Json) -> Prompt:
        body = _camel(body)
        model = path.partition("?")[0].rpartition("/")[2].partition(":")[0]
        contents = _listed(body["contents"])
        require(contents, "contents is not specified")
        entries = [entry for number, content in enumerate(contents) for entry in _entries(number, content)]
        check_pairs(entries)
        _check_order(entries)
        if re.match(r"gemini-[3-9]", model):
            _check_signatures(contents, entries)
        if body.get("cachedContent"):
            beside = body.keys() & {"tools", "toolConfig", "systemInstruction"}
            require(not beside, "cachedContent cannot be used with systemInstruction, tools or toolConfig")
        mode = _camel(_camel(body.get("toolConfig")).get("functionCallingConfig")).get("mode")
        require(body.get("tools") or mode != "ANY", "function calling config is set without function declarations")
        config = _camel(body.get("generationConfig"))
        if "thinkingLevel" in _camel(config.get("thinkingConfig")):
            require(not model.startswith("gemini-2"), "thinking level is not supported for this model")
        system = _listed(_camel(body.get("systemInstruction")).get("parts"))
        return Prompt(
            model,
            entries,
            stream=":streamGenerateContent" in path,
            output_cap=checked_cap("maxOutputTokens", config.get("maxOutputTokens"), model),
            choices=config.get("candidateCount") or 1,
            tools_on=bool(body.get("tools")) and mode != "NONE",
            preamble=[*(part.get("text") for part in system), body.get("tools")],
        )

    def whole(self, reply: Reply) -> Json:
        return _chunk(reply, [_part(reply, part, part.text) for part in _shown(reply)], reply.output, is_last=True)

    def events(self, reply: Reply) -> Iterator[Event]:
        steps: list[tuple[list[Json], int]] = []
        for part in _shown(reply):
            pieces = [(part.text, part.tokens)] if part.kind == "tool" else part.pieces
            steps += [([_part(reply, part, text)], tokens * reply.call.choices) for text, tokens in pieces]
        hidden = reply.output - sum(tokens for _, tokens in steps)
        sent = 0
        for number, (parts, shown) in enumerate(steps or [([], 0)], start=1):
            tokens = shown + (hidden if number == 1 else 0)
            sent += tokens
            is_last = number >= len(steps)
            data = encode(_chunk(reply, parts, sent, is_last=is_last))
            if _is_sse(reply):
                yield Event(b"data: " + data + b"\r\n\r\n", tokens)
            else:
                yield Event((b"[" if number == 1 else b",\r\n") + data + (b"]" if is_last else b""), tokens)

    def headers(self, reply: Reply) -> Mapping[str, str]:
        return super().headers(reply) if _is_sse(reply) else {"content-type": "application/json"}

    def error(self, status: int, message: str) -> tuple[Mapping[str, str], Json]:
        return {}, {"error": {"code": status, "message": message, "status": _STATUSES.get(status, "INTERNAL")}}

    def token_count(self, path: str, tokens: int) -> Json | None:
        return {"totalTokens": tokens} if ":countTokens" in path else None


def _camel(fields: Json | None) -> Json:
    """Google's APIs take each key in either spelling."""
    return {
        re.sub(r"_(.)", lambda match: match[1].upper(), key): value
        for key, value in (fields or {}).items()
        if value is not None
    }


def _listed(value: Any) -> list[Json]:
    return [value] if isinstance(value, dict) else list(value or ())


def _entries(number: int, content: Json) -> Iterator[Entry]:
    given = content.get("role") or "user"
    require(given in ("user", "model", "function"), "please use a valid role: user, model")
    require(content.get("parts"), f"contents[{number}].parts must not be empty")
    role = "assistant" if given == "model" else "user"
    for part in map(_camel, _listed(content["parts"])):
        if call := part.get("functionCall"):
            yield Entry(number, role, "call", f"{call['name']} {dump(call.get('args', {}))}", call["name"])
        elif result := part.get("functionResponse"):
            yield Entry(number, role, "result", dump(result.get("response")), result["name"])
        else:
            yield Entry(number, role, "text" if "text" in part else "media", part.get("text", ""))


def _check_order(entries: list[Entry]) -> None:
    roles = {entry.message: entry.role for entry in entries}
    calls = Counter(entry.message for entry in entries if entry.kind == "call")
    results = Counter(entry.message for entry in entries if entry.kind == "result")
    for number, count in calls.items():
        require(roles.get(number - 1) == "user", "a function call turn must follow a user or function response turn")
        require(results[number + 1] == count, "a function call turn needs as many responses in the next turn")


def _check_signatures(contents: list[Json], entries: list[Entry]) -> None:
    """Only the calls since the user last spoke need one."""
    spoke = max((entry.message for entry in entries if (entry.role, entry.kind) == ("user", "text")), default=0)
    for content in contents[spoke:]:
        calls = [part for part in map(_camel, _listed(content["parts"])) if "functionCall" in part]
        require(not calls or calls[0].get("thoughtSignature"), "a function call is missing its thought_signature")


def _is_sse(reply: Reply) -> bool:
    return "alt=sse" in reply.call.path


def _shown(reply: Reply) -> list[Part]:
    config = _camel(_camel(reply.call.body).get("generationConfig"))
    shows_thoughts = _camel(config.get("thinkingConfig")).get("includeThoughts")
    return [part for part in reply.parts if shows_thoughts or part.kind != "thinking"]


def _part(reply: Reply, part: Part, text: str) -> Json:
    if part.kind != "tool":
        return {"text": text, "thought": True} if part.kind == "thinking" else {"text": text}
    call: Json = {"functionCall": {"name": part.name, "args": part.arguments}}
    if part is reply.of_kind("tool")[0]:
        call["thoughtSignature"] = base64.b64encode(reply.key.encode()).decode()
    return call


def _chunk(reply: Reply, parts: list[Json], output: int, *, is_last: bool) -> Json:
    candidate: Json = {"content": {"role": "model", "parts": parts}}
    if is_last:
        candidate["finishReason"] = reply.ending(done="STOP", tools="STOP", cut="MAX_TOKENS")
    thoughts = min(output, reply.thinking)
    counts = {
        "promptTokenCount": reply.input,
        "cachedContentTokenCount": reply.cache_read,
        "candidatesTokenCount": output - thoughts,
        "thoughtsTokenCount": thoughts,
        "totalTokenCount": reply.input + output,
    }
    return {
        "candidates": [{**candidate, "index": index} for index in range(reply.call.choices)],
        **reply.report(usageMetadata={name: count for name, count in counts.items() if count}),
        "modelVersion": reply.model,
        "responseId": reply.key,
    }
