"""A client for each format. It holds a conversation with the simulated provider, with no network between them."""

import json
from dataclasses import dataclass

from tokenbrake.formats.routes import route
from tokenbrake.local.provider import Answer, Call, ToolUse, prose, rules
from tokenbrake.local.provider.dialect import encode
from tokenbrake.local.provider.reply import Reply
from tokenbrake.policy.history import DigestCache, History

SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOL = {"name": "look_up", "description": "Looks something up."}
THINKING = {"type": "enabled", "budget_tokens": 4000}


def parse(path, body, encoding=""):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return route("POST", path).format.parse(path, data, encoding)


def history_of(request):
    history = History(request, "any", DigestCache(0))
    history.digest()
    return history


def cut_up(data, rng, most=30):
    cuts = sorted(rng.sample(range(len(data) + 1), min(rng.randint(0, most), len(data))))
    return [data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def run_meter(meter, chunks):
    """What the client receives, and the output that was counted."""
    received, output = b"", ""
    for number, chunk in enumerate(chunks, start=1):
        forward = meter.feed(chunk, number == len(chunks))
        received += chunk if forward is None else forward
        output += meter.take_output()
    return received, output


def any_answer(rng):
    calls = [ToolUse("look_up", {"query": prose(3), "页": rng.randrange(9)}) for _ in range(rng.choice((0, 1, 1, 3)))]
    text = rng.choice(("", 'He said "好的 🙂" {', "Looking.\n\ndata: [DONE]\n\n"))
    cached = rng.choice((0, 40))
    return Answer(text, rng.randint(0, 6), calls, thinking=rng.choice((0, 5)), cache_read=cached, input_tokens=100)


@dataclass
class Exchange:
    reply: Reply
    headers: dict
    body: bytes
    whole: dict


class Client:
    history_key = "messages"

    def __init__(self, model, cheaper, stream=False):
        self.model, self.cheaper, self.stream = model, cheaper, stream
        self.body = {**self.settings(), self.history_key: []}
        self.history = self.body[self.history_key]
        self.say(prose(8))

    def say(self, text):
        self.history.append({"role": "user", "content": text})

    def request(self):
        return parse(self.path, self.body)

    def ask(self, answer, body=None):
        """`body` is what the provider gets, if that is not the client's own."""
        dialect = rules.DIALECTS[self.format]
        fields, prompt = rules.read(dialect, self.path, body or self.body)
        facts = prompt.model, prompt.stream, prompt.output_cap, prompt.choices, prompt.tools_on
        reply = Reply(Call(self.format, self.path, {}, b"", fields, *facts, 0, "", 100), answer, generates=True)
        whole = dialect.whole(reply)
        data = b"".join(event.data for event in dialect.events(reply)) if self.stream else encode(whole)
        return Exchange(reply, dict(dialect.headers(reply)), data, whole)

    def go_on(self, exchange):
        """Keeps the reply, and answers its calls or speaks again."""
        if not self.keep(exchange.whole):
            self.say(prose(5))


class Chat(Client):
    format, path = "openai-chat", "/v1/chat/completions"

    def settings(self):
        reasoning = {"reasoning_effort": "high"} if self.model == "gpt-5" else {"max_tokens": 9000}
        tools = {"tools": [{"type": "function", "function": {**TOOL, "parameters": SCHEMA}}], "tool_choice": "required"}
        streaming = {"stream": True, "stream_options": {"include_usage": True}} if self.stream else {}
        return {"model": self.model, **reasoning, **tools, **streaming}

    def keep(self, reply):
        message = reply["choices"][0]["message"]
        results = [
            {"role": "tool", "tool_call_id": c["id"], "content": prose(9)} for c in message.get("tool_calls", ())
        ]
        self.history += [message, *results]
        return results


class Responses(Client):
    format, path, history_key = "openai-responses", "/v1/responses", "input"

    def settings(self):
        tools = [{"type": "function", **TOOL, "parameters": SCHEMA}]
        reasoning = {"reasoning": {"effort": "high"}, "include": ["reasoning.encrypted_content"]}
        return {"model": self.model, "instructions": "Be brief.", "tools": tools, "stream": self.stream, **reasoning}

    def keep(self, reply):
        calls = [item["call_id"] for item in reply["output"] if "call_id" in item]
        self.history += reply["output"]
        self.history += [{"type": "function_call_output", "call_id": call, "output": prose(9)} for call in calls]
        return calls


class Messages(Client):
    format, path = "anthropic", "/v1/messages?beta=true"

    def settings(self):
        return {**self.native(), "model": self.model, "stream": self.stream}

    def native(self):
        thinking = {"type": "adaptive"} if "4-6" in self.model else THINKING
        tools = [{**TOOL, "input_schema": SCHEMA}]
        return {"system": "Be brief.", "tools": tools, "max_tokens": 9000, "thinking": thinking}

    def keep(self, reply):
        calls = [block["id"] for block in reply["content"] if block["type"] == "tool_use"]
        self.history.append({"role": "assistant", "content": reply["content"]})
        if calls:
            self.say([{"type": "tool_result", "tool_use_id": call, "content": prose(9)} for call in calls])
        return calls


class Vertex(Messages):
    @property
    def path(self):
        return f"/v1/projects/p/locations/global/publishers/anthropic/models/{self.model}:streamRawPredict"

    def settings(self):
        return {**self.native(), "anthropic_version": "vertex-2023-10-16", "stream": self.stream}


class Invoke(Messages):
    format = "bedrock-invoke"

    @property
    def path(self):
        return f"/model/{self.model.replace(':', '%3A')}/invoke" + "-with-response-stream" * self.stream

    def settings(self):
        return {**self.native(), "anthropic_version": "bedrock-2023-05-31"}


class Gemini(Client):
    format, history_key, query = "gemini", "contents", "?alt=sse"

    @property
    def path(self):
        return f"/v1beta/models/{self.model}:" + (
            f"streamGenerateContent{self.query}" if self.stream else "generateContent"
        )

    def settings(self):
        return {
            "tools": [{"functionDeclarations": [{**TOOL, "parameters": SCHEMA}]}, {"googleSearch": {}}],
            "generationConfig": {"thinkingConfig": {"thinkingLevel": "high", "includeThoughts": True}},
        }

    def say(self, text):
        self.history.append({"role": "user", "parts": [{"text": text}]})

    def keep(self, reply):
        content = reply["candidates"][0]["content"]
        calls = [part["functionCall"]["name"] for part in content["parts"] if "functionCall" in part]
        self.history.append(content)
        if calls:
            results = [{"functionResponse": {"name": name, "response": {"output": prose(9)}}} for name in calls]
            self.history.append({"role": "user", "parts": results})
        return calls


class GeminiInSnakeCase(Gemini):
    query = ""

    def settings(self):
        return {
            "tools": [{"function_declarations": [{**TOOL, "parameters": SCHEMA}]}],
            "tool_config": {"function_calling_config": {"mode": "ANY"}},
            "generation_config": {"max_output_tokens": 9000, "thinking_config": {"thinking_level": "high"}},
        }


class Converse(Client):
    format = "bedrock-converse"

    @property
    def path(self):
        return f"/model/{self.model.replace(':', '%3A')}/converse" + "-stream" * self.stream

    def settings(self):
        return {
            "system": [{"text": "Be brief."}],
            "toolConfig": {"tools": [{"toolSpec": {**TOOL, "inputSchema": {"json": SCHEMA}}}]},
            "additionalModelRequestFields": {"thinking": THINKING},
        }

    def say(self, text):
        self.history.append({"role": "user", "content": [{"text": text}]})

    def keep(self, reply):
        message = reply["output"]["message"]
        calls = [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]
        self.history.append(message)
        if calls:
            results = [
                {"toolResult": {"toolUseId": call, "content": [{"json": {"found": prose(9)}}]}} for call in calls
            ]
            self.history.append({"role": "user", "content": results})
        return calls


_ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "us.anthropic.claude-haiku-4-5-20251001-v1:0"
CLIENTS = {
    "chat": (Chat, "gpt-4o", "gpt-5-mini"),
    "chat with reasoning": (Chat, "gpt-5", "gpt-4o-mini"),
    "responses": (Responses, "gpt-5", "gpt-4o-mini"),
    "responses between reasoners": (Responses, "gpt-5", "gpt-5-mini"),
    "anthropic": (Messages, "claude-sonnet-4-5", "claude-haiku-4-5"),
    "anthropic with adaptive thinking": (Messages, "claude-opus-4-6", "claude-haiku-4-5"),
    "anthropic on vertex": (Vertex, "claude-sonnet-4-5@20250929", "claude-haiku-4-5@20251001"),
    "gemini": (Gemini, "gemini-3-pro-preview", "gemini-3-flash-preview"),
    "gemini in snake case, as an array": (GeminiInSnakeCase, "gemini-3-pro-preview", "gemini-2.5-flash"),
    "converse": (Converse, *_ON_BEDROCK),
    "converse to nova": (Converse, _ON_BEDROCK[0], "us.amazon.nova-lite-v1:0"),
    "invoke": (Invoke, *_ON_BEDROCK),
}


def conversation(name, rng, steps, stream=False):
    kind, *models = CLIENTS[name]
    client = kind(*models, stream)
    for _ in range(steps):
        client.go_on(client.ask(any_answer(rng)))
    return client
