"""A tool loop in each wire format, which keeps its history as a real client would."""

import json

from tests.support.gateway import CHAT_PATH, new_id
from tokenbrake.local.provider import Answer, ToolUse, prose

SCHEMA = {"type": "object"}


def keep_working(call, thinking=0):
    """A provider's script that always makes progress."""
    if not call.tools_on:
        return Answer(tokens=10, thinking=thinking)
    return Answer(tool_calls=[ToolUse("read", {"topic": prose(4), "page": new_id()})], thinking=thinking)


class ChatAgent:
    model, cheaper = "gpt-4o", "gpt-4o-mini"

    def __init__(self, gateway, session=None, task=None, headers=None, **fields):
        self.gateway, self.session, self.headers, self.fields = gateway, session, headers, fields
        self.history = [self.user(task or prose(20))]

    def turn(self, result=None):
        """One call. After a success, the reply and a result or a user's message join the history."""
        path, body = self.request()
        reply = self.gateway.post({**body, **self.fields}, self.session, path, self.headers)
        if reply.status == 200:
            said, calls = self.read(json.loads(reply.body))
            text = result or prose(30)
            self.history += [*said, self.result(calls[0], text) if calls else self.user(text)]
        return reply

    def request(self):
        tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
        return CHAT_PATH, {"model": self.model, "max_tokens": 100, "messages": self.history, "tools": tools}

    def user(self, text):
        return {"role": "user", "content": text}

    def read(self, reply):
        message = reply["choices"][0]["message"]
        return [message], message.get("tool_calls")

    def result(self, call, text):
        return {"role": "tool", "tool_call_id": call["id"], "content": text}


class ResponsesAgent(ChatAgent):
    model, cheaper = "gpt-5", "gpt-4.1-nano"

    def request(self):
        settings = {"max_output_tokens": 100, "reasoning": {"effort": "low"}}
        tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
        return "/v1/responses", {"model": self.model, "input": self.history, "tools": tools, **settings}

    def read(self, reply):
        return reply["output"], [item for item in reply["output"] if item["type"] == "function_call"]

    def result(self, call, text):
        return {"type": "function_call_output", "call_id": call["call_id"], "output": text}


class ChainedAgent(ResponsesAgent):
    def read(self, reply):
        self.history, self.fields["previous_response_id"] = [], reply["id"]
        return [], super().read(reply)[1]


class AnthropicAgent(ChatAgent):
    model, cheaper = "claude-opus-4-6", "claude-haiku-4-5"

    def request(self):
        return "/v1/messages", {"model": self.model, **self.native()}

    def native(self):
        tools = [{"name": "read", "input_schema": SCHEMA}]
        settings = {"max_tokens": 2000, "thinking": {"type": "adaptive"}}
        return {"system": "Be brief.", "messages": self.history, "tools": tools, **settings}

    def read(self, reply):
        content = reply["content"]
        return [{"role": "assistant", "content": content}], [each for each in content if each["type"] == "tool_use"]

    def result(self, call, text):
        return self.user([{"type": "tool_result", "tool_use_id": call["id"], "content": text}])


class InvokeAgent(AnthropicAgent):
    model, cheaper = "anthropic.claude-opus-4-6-v1", "anthropic.claude-haiku-4-5-20251001-v1:0"

    def request(self):
        return f"/model/{self.model}/invoke", {"anthropic_version": "bedrock-2023-05-31", **self.native()}


class ConverseAgent(InvokeAgent):
    def request(self):
        tools = {"tools": [{"toolSpec": {"name": "read", "inputSchema": {"json": SCHEMA}}}]}
        settings = {"inferenceConfig": {"maxTokens": 2000}, "toolConfig": tools}
        settings["additionalModelRequestFields"] = {"thinking": {"type": "adaptive"}}
        return f"/model/{self.model}/converse", {"messages": self.history, **settings}

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def read(self, reply):
        message = reply["output"]["message"]
        return [message], [block["toolUse"] for block in message["content"] if "toolUse" in block]

    def result(self, call, text):
        result = {"toolUseId": call["toolUseId"], "content": [{"text": text}]}
        return {"role": "user", "content": [{"toolResult": result}]}


class GeminiAgent(ChatAgent):
    model, cheaper = "gemini-3-pro-preview", "gemini-2.5-flash"

    def request(self):
        settings = {"maxOutputTokens": 100, "thinkingConfig": {"thinkingLevel": "low"}}
        tools = [{"functionDeclarations": [{"name": "read"}]}]
        body = {"contents": self.history, "tools": tools, "generationConfig": settings}
        return f"/v1beta/models/{self.model}:generateContent", body

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def read(self, reply):
        content = reply["candidates"][0]["content"]
        return [content], [part["functionCall"] for part in content["parts"] if "functionCall" in part]

    def result(self, call, text):
        return {"role": "user", "parts": [{"functionResponse": {"name": call["name"], "response": {"output": text}}}]}


AGENTS = [ChatAgent, ResponsesAgent, AnthropicAgent, GeminiAgent, ConverseAgent, InvokeAgent]
