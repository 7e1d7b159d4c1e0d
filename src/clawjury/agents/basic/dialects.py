"""How each API writes a conversation."""

import json
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from clawjury.agents.basic.tools import Result, Toolbox

Json = dict[str, Any]
# Anthropic's API wants a limit. `max_tokens` in models.yaml replaces it.
_MAX_TOKENS = 16_384


class Call(NamedTuple):
    id: str
    name: str
    arguments: str


@dataclass
class Turn:
    said: list[Json]  # As it came: providers want their signed reasoning back unchanged.
    text: str
    calls: list[Call]
    results: list[tuple[Call, Result]] = field(default_factory=list)


class Dialect(Protocol):
    path: str

    def request(self, system: str, task: str, turns: list[Turn], toolbox: Toolbox) -> Json: ...

    def turn(self, reply: Json) -> Turn: ...


def _data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{b64encode(jpeg).decode()}"


class Chat:
    path = "/chat/completions"

    def request(self, system: str, task: str, turns: list[Turn], toolbox: Toolbox) -> Json:
        messages: list[Json] = [{"role": "system", "content": system}, {"role": "user", "content": task}]
        for turn in turns:
            messages += turn.said
            messages += [
                {"role": "tool", "tool_call_id": call.id, "content": got.text} for call, got in turn.results
            ]
            # A tool's message cannot hold a picture.
            messages += [
                {
                    "role": "user",
                    "content": [{"type": "image_url", "image_url": {"url": _data_url(got.jpeg)}}],
                }
                for _, got in turn.results
                if got.jpeg
            ]
        tools = [{"type": "function", "function": tool} for tool in toolbox.describe("parameters")]
        return {"messages": messages, "tools": tools}

    def turn(self, reply: Json) -> Turn:
        message = reply["choices"][0]["message"]
        calls = [
            Call(call.get("id", ""), call["function"]["name"], call["function"].get("arguments", ""))
            for call in message.get("tool_calls") or []
        ]
        return Turn([message], str(message.get("content") or ""), calls)


class Responses:
    path = "/responses"

    def request(self, system: str, task: str, turns: list[Turn], toolbox: Toolbox) -> Json:
        items: list[Json] = [{"role": "user", "content": task}]
        for turn in turns:
            items += turn.said
            for call, got in turn.results:
                picture = {"type": "input_image", "image_url": _data_url(got.jpeg)}
                output = [{"type": "input_text", "text": got.text}, picture] if got.jpeg else got.text
                items.append({"type": "function_call_output", "call_id": call.id, "output": output})
        tools = [{"type": "function", "strict": False, **tool} for tool in toolbox.describe("parameters")]
        return {"instructions": system, "input": items, "tools": tools}

    def turn(self, reply: Json) -> Turn:
        items = reply["output"]
        parts = (part for item in items if item["type"] == "message" for part in item["content"])
        calls = [
            Call(it["call_id"], it["name"], it["arguments"]) for it in items if it["type"] == "function_call"
        ]
        return Turn(items, "".join(part.get("text", "") for part in parts), calls)


class Messages:
    path = "/v1/messages"

    def request(self, system: str, task: str, turns: list[Turn], toolbox: Toolbox) -> Json:
        messages: list[Json] = [{"role": "user", "content": [{"type": "text", "text": task}]}]
        for turn in turns:
            messages += [
                *turn.said,
                {"role": "user", "content": [self._result(*each) for each in turn.results]},
            ]
        # This API caches a prompt only when asked.
        messages[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
        tools = toolbox.describe("input_schema")
        return {"system": system, "messages": messages, "tools": tools, "max_tokens": _MAX_TOKENS}

    def _result(self, call: Call, got: Result) -> Json:
        source = {"type": "base64", "media_type": "image/jpeg", "data": b64encode(got.jpeg).decode()}
        content = [
            {"type": "text", "text": got.text},
            *[{"type": "image", "source": source}] * bool(got.jpeg),
        ]
        return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": got.is_error}

    def turn(self, reply: Json) -> Turn:
        blocks = reply["content"]
        calls = [
            Call(it["id"], it["name"], json.dumps(it["input"])) for it in blocks if it["type"] == "tool_use"
        ]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        return Turn([{"role": "assistant", "content": blocks}], text, calls)


DIALECTS: dict[str, Dialect] = {
    "openai-completions": Chat(),
    "openai-responses": Responses(),
    "anthropic-messages": Messages(),
}
