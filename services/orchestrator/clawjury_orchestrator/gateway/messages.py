"""A conversation's messages, whichever API carried them."""

from dataclasses import dataclass, field
from typing import Any

from clawjury.models import Tokens

SYSTEM, USER, ASSISTANT, TOOL = "system", "user", "assistant", "toolResult"


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@dataclass
class Message:
    role: str
    text: str = ""
    timestamp: str = ""

    # Of a tool's result.
    call_id: str = ""
    is_error: bool = False

    # Of the model's reply.
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    stop_reason: str = ""
    error: str = ""
    tokens: Tokens | None = None
    is_estimate: bool = False  # The provider did not report the tokens.
    cost_usd: float | None = None
    used_tools: bool = True  # Its request offered tools or held their results.
