"""One reply, made of texts and calls, as each API sends it: whole, and as a stream of events."""

import json
from typing import NamedTuple


class Usage(NamedTuple):
    input: int  # Neither read from the cache nor written to it.
    output: int
    cached: int = 0
    cache_write: int = 0

    @property
    def prompt(self):
        return self.input + self.cached + self.cache_write


def _pieces(text):
    size = max(1, len(text) // 3)
    return [text[start : start + size] for start in range(0, len(text), size)]


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def chat(body, parts, usage, number):
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": _arguments(call)},
        }
        for index, call in enumerate(part for part in parts if not isinstance(part, str))
    ]
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
    finish = "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": body.get("model")}
    used = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.output,
        "total_tokens": usage.prompt + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached},
    }
    choice = {"index": 0, "message": message, "finish_reason": finish}
    whole = head | {"object": "chat.completion", "choices": [choice], "usage": used}

    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text))]
    for index, call in enumerate(calls):
        opening = call | {"index": index, "function": call["function"] | {"arguments": ""}}
        rest = (
            {"index": index, "function": {"arguments": p}} for p in _pieces(call["function"]["arguments"])
        )
        deltas += [{"tool_calls": [piece]} for piece in (opening, *rest)]
    chunks = [{"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": used})
    return whole, [*(head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks), "[DONE]"]


def responses(body, parts, usage, number):
    custom = {tool.get("name") for tool in body.get("tools") or [] if tool["type"] == "custom"}
    items, events = [], []
    for index, part in enumerate(parts):
        item = {"id": f"item_{number}_{index}", "status": "completed"}
        at = {"item_id": item["id"], "output_index": index}
        if isinstance(part, str):
            content = {"type": "output_text", "text": part, "annotations": []}
            item |= {"type": "message", "role": "assistant", "content": [content]}
            empty, at = {"content": []}, at | {"content_index": 0}
            inner = [
                ("content_part.added", {"part": content | {"text": ""}}),
                *(("output_text.delta", {"delta": piece, "logprobs": []}) for piece in _pieces(part)),
                ("output_text.done", {"text": part, "logprobs": []}),
                ("content_part.done", {"part": content}),
            ]
        else:
            kind, field = (
                ("custom_tool_call", "input") if part.name in custom else ("function_call", "arguments")
            )
            item |= {"type": kind, "call_id": f"call_{number}_{index}", "name": part.name}
            item |= {field: _arguments(part)} | ({"namespace": part.namespace} if part.namespace else {})
            empty = {field: ""}
            inner = [
                *((f"{kind}_{field}.delta", {"delta": piece}) for piece in _pieces(item[field])),
                (f"{kind}_{field}.done", {"name": part.name, field: item[field]}),
            ]
        items.append(item)
        events += [
            ("output_item.added", {"output_index": index, "item": item | empty | {"status": "in_progress"}}),
            *((name, at | event) for name, event in inner),
            ("output_item.done", {"output_index": index, "item": item}),
        ]
    used = {
        "input_tokens": usage.prompt,
        "input_tokens_details": {"cached_tokens": usage.cached},
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.prompt + usage.output,
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": body.get("model")}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": None}
    started = {"response": head | {"status": "in_progress", "output": [], "usage": None}}
    whole = head | {"status": "completed", "output": items, "usage": used}
    events = [("created", started), ("in_progress", started), *events, ("completed", {"response": whole})]
    return whole, [
        {"type": f"response.{name}", "sequence_number": sequence, **event}
        for sequence, (name, event) in enumerate(events)
    ]


def messages(body, parts, usage, number):
    blocks, events = [], []
    for index, part in enumerate(parts):
        if isinstance(part, str):
            block, empty = {"type": "text", "text": part}, {"text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(part)]
        else:
            block = {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": part.name}
            block, empty = block | {"input": part.arguments}, {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(_arguments(part))]
        blocks.append(block)
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
            {"type": "content_block_stop", "index": index},
        ]
    used = {
        "input_tokens": usage.input,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
    }
    stop = {"stop_reason": "end_turn" if isinstance(parts[-1], str) else "tool_use", "stop_sequence": None}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body.get("model")}
    started = head | dict.fromkeys(stop) | {"content": [], "usage": used | {"output_tokens": 1}}
    return head | stop | {"content": blocks, "usage": used}, [
        {"type": "message_start", "message": started},
        {"type": "ping"},
        *events,
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage.output}},
        {"type": "message_stop"},
    ]


BUILDERS = {"openai-completions": chat, "openai-responses": responses, "anthropic-messages": messages}
