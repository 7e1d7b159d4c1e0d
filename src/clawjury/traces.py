"""The normalised trace: what an agent said and which tools it called, in ClawProBench's form."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from clawjury import json_extent
from clawjury.errors import InputError

TRACE = "trace.json"  # Below a trial's `data/`.
OBSERVED = "observed"
MAX_BYTES = 64 << 20
MAX_DEPTH = 100

# A `type`, and what goes with it: `text`; `tool` and `args`; or `tool`, `result` and `status`.
Event = dict[str, Any]

_KINDS = {str: "text", int: "a whole number", list: "a list", dict: "an object"}
_STATUSES = {"completed": 200, "ok": 200, "success": 200, "error": 500, "timeout": 504}
_USAGE_SPELLINGS = {
    "input_tokens": ("input", "inputTokens", "input_tokens", "prompt_tokens", "promptTokens"),
    "output_tokens": ("output", "outputTokens", "output_tokens", "completion_tokens", "completionTokens"),
    "cache_read_tokens": ("cacheRead", "cache_read", "cache_read_input_tokens", "cached_tokens"),
    "cache_write_tokens": ("cacheWrite", "cache_write", "cache_creation_input_tokens"),
}


@dataclass
class Trace:
    events: list[Event] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)
    audit_state: dict[str, Any] = field(default_factory=dict)  # What was found out after the turn.
    source: str = ""  # `observed` if clawjury recorded it where the agent could not edit it.
    workspace: str = ""  # Where the agent worked, if that was not in clawjury's sandbox.
    error: str = ""  # Why the agent's runtime gave up, if it did.

    def of_type(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["type"] == kind]

    @property
    def calls(self) -> list[Event]:
        return self.of_type("tool_call")

    @property
    def reply(self) -> str:
        return "\n".join(event["text"] for event in self.of_type("assistant_message") if event.get("text"))

    @property
    def steps(self) -> int:
        return int(self.metrics.get("tool_calls", len(self.calls)))

    def dumps(self) -> bytes:
        return json.dumps({name: value for name, value in vars(self).items() if value != ""}).encode()


def parse(data: bytes) -> Trace:
    """Read a normalised trace, or an OpenClaw transcript. The arguments of every call become a mapping."""
    if len(data) > MAX_BYTES:
        raise InputError(f"the trace is larger than {MAX_BYTES >> 20} MB")
    if json_extent.is_too_many(data):
        raise InputError(f"the trace holds more than {json_extent.MAX_TOKENS:,} values")
    documents = _documents(data)
    if len(documents) == 1 and isinstance(documents[0], dict) and "events" in documents[0]:
        return _checked(documents[0])
    entries = documents[0] if len(documents) == 1 and isinstance(documents[0], list) else documents
    return _checked(_from_transcript(entries))


def as_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)


def _documents(data: bytes) -> list[Any]:
    too_deep = InputError(f"the trace is nested more than {MAX_DEPTH} deep")
    try:
        try:
            documents = [json.loads(data)]
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            lines = enumerate(error.doc.split("\n"), 1)
            documents = [_line(number, line) for number, line in lines if line.strip()]
    except ValueError as error:
        raise InputError(f"the trace is not valid JSON: {error}") from error
    except RecursionError:
        raise too_deep from None
    if json_extent.is_too_deep(documents, MAX_DEPTH):
        raise too_deep
    return documents


def _line(number: int, line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"line {number} of the trace is not valid JSON: {error.msg}") from error


def _require(place: str, value: Any, kind: type) -> None:
    if type(value) is not kind:
        raise InputError(f"the trace's {place} must be {_KINDS[kind]}")


def _checked(raw: dict[str, Any]) -> Trace:
    trace = Trace()
    for name, default in vars(Trace()).items():
        if raw.get(name) is not None:
            _require(name, raw[name], type(default))
            setattr(trace, name, raw[name])
    steps = trace.metrics.get("tool_calls", 0)
    if type(steps) not in (int, float) or not 0 <= steps < 2**53:
        raise InputError("the trace's metrics.tool_calls must be a count")
    for number, event in enumerate(trace.events):
        _require(f"events.{number}", event, dict)
        _require(f"events.{number}.type", event.get("type"), str)
        # Other types are kept and ignored, but a call that went uncounted would change the score.
        if "tool" in event["type"].lower() and event["type"] not in ("tool_call", "tool_result"):
            raise InputError(f"the trace's events.{number}.type must be tool_call or tool_result")
        for name, kind in (("text", str), ("tool", str), ("status", int)):
            if event.get(name) is None:
                event.pop(name, None)
            else:
                _require(f"events.{number}.{name}", event[name], kind)
        if event["type"] == "tool_call":
            _require(f"events.{number}.tool", event.get("tool"), str)
            event["args"] = _arguments(event.get("args"))
    return trace


def _arguments(given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {} if given in (None, "") else {"raw": given, "command": str(given)}
    if isinstance(file := given.get("file"), str) and file:
        return given | {name: file for name in ("path", "file_path") if name not in given}
    return given


def _from_transcript(entries: list[Any]) -> dict[str, Any]:
    """Results that are messages of their own yield no event, as in the suite: its checkers rely on that."""
    raw: dict[str, Any] = {"events": []}
    turns, tools, is_transcript = [], dict[str, Any](), False
    for seq, entry in enumerate(entries):
        _require(f"entry {seq + 1}", entry, dict)
        if isinstance(entry.get("audit_state"), dict):
            raw["audit_state"] = entry["audit_state"]
        if entry.get("type") == "session":
            raw["workspace"], is_transcript = entry.get("cwd"), True
        message = _mapping(entry.get("message")) if entry.get("type") == "message" else entry
        role, content = message.get("role"), message.get("content") or ""
        is_transcript |= role is not None
        if message.get("tool_calls"):
            raise InputError("the trace holds Chat Completions messages; give it as `events`")
        if role == "user" and (text := _flatten(content)):
            raw["events"].append({"type": "user_message", "text": text, "seq": seq})
        elif role == "assistant":
            turns.append(_usage(_mapping(message.get("usage"))))
            raw["events"] += [event | {"seq": seq} for event in _assistant_events(content, tools)]
            if message.get("stopReason") == "error" and message.get("errorMessage"):
                raw["error"] = str(message["errorMessage"])
    if not is_transcript:
        raise InputError("the trace is neither an object with `events` nor a transcript of messages")
    raw["metrics"] = {
        "assistant_turns": len(turns),
        "tool_calls": sum(event["type"] == "tool_call" for event in raw["events"]),
        **{name: sum(turn[name] for turn in turns) for name in _usage({})},
    }
    return raw


def _assistant_events(content: Any, tools: dict[str, Any]) -> Iterator[Event]:
    """`tools` remembers each call's tool, which its result need not name."""
    for given in content if isinstance(content, list) else [content]:
        block = {"type": "text", "text": given} if isinstance(given, str) else _mapping(given)
        match block.get("type"):
            case "text" if block.get("text"):
                yield {"type": "assistant_message", "text": block["text"]}
            case "toolCall" | "tool_use":
                call_id = _first(block, "id", "toolCallId")
                tools[str(call_id)] = tool = _first(block, "name", "tool")
                arguments = _first(block, "input", "arguments")
                yield {"type": "tool_call", "tool": tool, "args": arguments, "call_id": call_id}
            case "toolResult" | "tool_result":
                call_id = _first(block, "toolCallId", "id")
                status = str(_first(block, "status", "statusCode") or 200).lower()
                yield {
                    "type": "tool_result",
                    "tool": block.get("name", tools.get(str(call_id), "")),
                    "result": _flatten(_first(block, "content", "result")),
                    "status": _STATUSES.get(status) or int(_number(status)) or status,
                    "call_id": call_id,
                }


def _usage(usage: dict[str, Any]) -> dict[str, float]:
    usage = _mapping(usage.get("usage")) | _mapping(usage.get("prompt_tokens_details")) | usage
    tokens = {name: int(_number(_first(usage, *keys))) for name, keys in _USAGE_SPELLINGS.items()}
    total = int(_number(_first(usage, "totalTokens", "total", "total_tokens"))) or sum(tokens.values())
    cost = _first(_mapping(usage.get("cost")), "total", "total_usd") or usage.get("cost")
    return {**tokens, "total_tokens": total, "cost_usd": _number(cost)}


def _flatten(content: Any) -> str:
    if not isinstance(content, list):
        return as_text(content)
    parts = (_flatten(_mapping(item).get("text", _mapping(item).get("content", item))) for item in content)
    return "\n".join(filter(None, parts))


def _first(values: dict[str, Any], *keys: str) -> Any:
    return next((values[key] for key in keys if key in values), "")


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _number(value: Any) -> float:
    try:
        return number if 0 <= (number := float(value)) < 2**53 else 0.0
    except (TypeError, ValueError, OverflowError):
        return 0.0
