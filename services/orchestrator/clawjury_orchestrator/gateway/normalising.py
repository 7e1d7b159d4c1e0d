"""From a trial's messages to the normalised trace, in the words that checkers expect."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from clawjury.traces import Event
from clawjury_orchestrator.gateway.messages import ASSISTANT, TOOL, Message, ToolCall

_PATH = dict.fromkeys(("file_path", "filePath", "file"), "path")
_USUAL_KEYS = {"read": _PATH, "write": _PATH, "edit": _PATH, "exec": {"cmd": "command"}}


def events_of(messages: Sequence[Message], instruction: str, tool_names: Mapping[str, str]) -> list[Event]:
    """`seq` is the message's line in agent-messages.jsonl, from 0."""
    # The user said only the instruction. The other messages in that role are the runtime's.
    events: list[Event] = [{"type": "user_message", "text": instruction, "seq": 0}]
    # An agent with tools leaves them out when it asks for a title or the like, which is no reply to the user.
    has_tools = any(reply.used_tools for reply in messages if reply.role == ASSISTANT and not reply.error)
    tools: dict[str, str] = {}
    for seq, message in enumerate(messages):
        if message.role == TOOL and message.call_id in tools:
            result = {"tool": tools[message.call_id], "result": message.text, "call_id": message.call_id}
            events.append(
                {"type": "tool_result", **result, "status": 500 if message.is_error else 200, "seq": seq}
            )
        elif message.role == ASSISTANT and not message.error:
            if message.text and message.used_tools == has_tools:
                events.append({"type": "assistant_message", "text": message.text, "seq": seq})
            for call in message.calls:
                tools[call.id] = tool = tool_names.get(call.name, call.name)
                arguments = _arguments(call, tool, tool_names)
                events.append(
                    {"type": "tool_call", "tool": tool, "args": arguments, "call_id": call.id, "seq": seq}
                )
    return events


def _arguments(call: ToolCall, tool: str, tool_names: Mapping[str, str]) -> dict[str, Any]:
    """A key is renamed by an entry `TOOL.KEY`, with the runtime's own name for the tool."""
    arguments: dict[str, Any] = {}
    for key, value in call.arguments.items():
        renamed = tool_names.get(f"{call.name}.{key}") or _USUAL_KEYS.get(tool, {}).get(key, key)
        arguments[key if renamed in call.arguments else renamed] = value
    if tool == "exec" and isinstance(arguments.get("command"), list):
        arguments["command"] = shlex.join(map(str, arguments["command"]))
    return arguments
