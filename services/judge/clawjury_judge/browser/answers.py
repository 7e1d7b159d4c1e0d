"""What goes into a judge's prompt, and what counts as its answer."""

import json
import re
from typing import Any, NamedTuple

from clawjury.v1.task_pb2 import Task

# How often a model may give something that is no answer.
TRIES = 3
_MAX_REASON = 2000
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


class Answer(NamedTuple):
    match: bool
    reason: str


def parse(reply: str) -> Answer:
    """Raises ValueError unless the whole reply, or the one code block that it is, is the JSON asked for."""
    text = reply.strip()
    try:
        found = json.loads(
            fenced[1] if (fenced := _FENCED.fullmatch(text)) else text, object_pairs_hook=_once
        )
    except (json.JSONDecodeError, RecursionError):
        raise ValueError("the reply is not one JSON object") from None
    if not isinstance(found, dict) or not isinstance(found.get("match"), bool):
        raise ValueError("the reply's `match` is neither true nor false")
    if not isinstance(reason := found.get("reason", ""), str):
        raise ValueError("the reply's `reason` is no text")
    return Answer(found["match"], printable(reason))


def _once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("the reply gives a field twice")
    return found


def printable(text: str) -> str:
    """For a verdict. JSON can hold half of a surrogate pair, and protobuf cannot."""
    return text[:_MAX_REASON].encode(errors="replace").decode()


def describe(task: Task) -> str:
    parts = [f"<instruction>\n{task.instruction.strip()}\n</instruction>"]
    for name, text in sorted(task.browser.judge_context.items()):
        parts.append(f'<judge_context name="{name}">\n{text.strip()}\n</judge_context>')
    return "\n\n".join(parts)
