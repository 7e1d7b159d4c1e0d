"""What the gateway needs to know of an API. Agents and providers may send JSON of any shape."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from clawjury.models import Tokens
from clawjury_orchestrator.gateway.messages import SYSTEM, USER, Message, ToolCall

Json = dict[str, Any]
DECODER = json.JSONDecoder(parse_constant=int)  # `int` refuses NaN and Infinity.
# Leaves room, in a trace, for what stands around the arguments.
_MAX_ARGUMENT_DEPTH = 50


class Api(ABC):
    """The class reads requests. An instance reads one reply."""

    name: ClassVar[str]

    def __init__(self) -> None:
        self.is_complete = False
        self.error: Json = {}  # One that came in place of a reply, or in the middle of it.
        self.usage: Json = {}

    @staticmethod
    @abstractmethod
    def history(request: Json) -> Iterator[Message]:
        """What the agent tells the model. What it claims that the model said is left out."""

    @abstractmethod
    def read_whole(self, reply: Json) -> None: ...

    @abstractmethod
    def read_event(self, event: Json) -> None: ...

    @abstractmethod
    def message(self) -> Message:
        """The reply so far."""


def loads(data: bytes | str) -> Json | None:
    """None for anything but a JSON object."""
    try:
        value = DECODER.decode(data if isinstance(data, str) else data.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def count(value: Any) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0


def text_of(content: Any) -> str:
    """Pictures, files and sound leave only their kind."""
    if not isinstance(content, list):
        return string(content)
    return "\n".join(filter(None, map(_text_of_part, mappings(content))))


def _text_of_part(part: Json) -> str:
    names = [name for name in ("text", "refusal", "stdout", "stderr") if name in part]
    return "".join(string(part[name]) for name in names) if names else f"[{string(part.get('type'))}]"


def error_of(reply: Json) -> Json:
    error = reply.get("error")
    return mapping(error) or ({"message": str(error)} if error else {})


def said(message: Json) -> Iterator[Message]:
    if (role := message.get("role")) in ("system", "developer", "user"):
        yield Message(USER if role == "user" else SYSTEM, text_of(message.get("content")))


def tool_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    parsed = loads(arguments) if arguments and isinstance(arguments, str) else arguments or {}
    if not isinstance(parsed, dict) or not _is_shallow(parsed, _MAX_ARGUMENT_DEPTH):
        parsed = {"raw": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return ToolCall(string(call_id), string(name), parsed)


def _is_shallow(value: Any, depth: int) -> bool:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_is_shallow(item, depth - 1) for item in inner)


def openai_tokens(usage: Json, prompt_name: str, output_name: str) -> Tokens | None:
    if not (prompt := count(usage.get(prompt_name))):
        return None
    details = mapping(usage.get(f"{prompt_name}_details"))
    cached = min(prompt, count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")))
    written = min(prompt - cached, count(details.get("cache_write_tokens")))
    # Some providers count reasoning in the total only.
    output = max(count(usage.get(output_name)), count(usage.get("total_tokens")) - prompt)
    return Tokens(prompt - cached - written, output, cached, written)
