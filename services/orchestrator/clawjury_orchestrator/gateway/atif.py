"""Trajectories in the Agent Trajectory Interchange Format."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from clawjury.traces import Trace, as_text
from clawjury_orchestrator.gateway.apis.base import Json, count, tool_call
from clawjury_orchestrator.gateway.messages import ASSISTANT, TOOL, USER, Message

TRAJECTORY = "trajectory.json"  # Below a trial's `data/`.
_VERSION = "ATIF-v1.8"


def trajectory_of_trace(trace: Trace, agent_name: str, agent_version: str, model_name: str = "") -> bytes:
    """trajectory.json for a trace that the gateway did not record."""
    agent = {"name": agent_name, "version": agent_version, "model_name": model_name or None}
    return trajectory(list(_messages(trace)), trace, agent)


def trajectory(messages: Sequence[Message], trace: Trace, agent: Json) -> bytes:
    """The steps are those of `messages`, and the totals those of `trace`."""
    steps: list[Json] = []
    callers: dict[str, Json] = {}
    # The format wants a step.
    for message in messages or [Message(USER)]:
        if message.role != TOOL:
            steps.append(_step(len(steps) + 1, message))
            callers |= {call.id: steps[-1] for call in message.calls}
            continue
        if not (step := callers.get(message.call_id)):
            steps.append(step := {"step_id": len(steps) + 1, "source": "system", "message": ""})
        result = {
            "source_call_id": message.call_id if message.call_id in callers else None,
            "content": message.text,
            "extra": {"is_error": True} if message.is_error else None,
        }
        step.setdefault("observation", {"results": []})["results"].append(_present(result))
    document = {
        "schema_version": _VERSION,
        "agent": _present(agent),
        "steps": steps,
        "final_metrics": _totals(trace.metrics) | {"total_steps": len(steps)},
        "extra": {"trace_source": trace.source or "self-reported"},
    }
    return json.dumps(document).encode()


def _present(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def _step(number: int, message: Message) -> Json:
    calls = [
        {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]
    step: Json = {
        "step_id": number,
        "timestamp": message.timestamp or None,
        "source": "agent" if message.role == ASSISTANT else message.role,
        "message": message.text,
        "reasoning_content": message.reasoning or None,
        "tool_calls": calls or None,
        "extra": {"error": message.error} if message.error else None,
    }
    if tokens := message.tokens:
        counts = {
            "prompt_tokens": tokens.prompt,
            "completion_tokens": tokens.output,
            "cached_tokens": tokens.cached,
        }
        extra = {"cache_write_tokens": tokens.cache_write, "estimated": message.is_estimate}
        step |= {
            "llm_call_count": 1,
            "metrics": _present({**counts, "cost_usd": message.cost_usd, "extra": extra}),
        }
    return _present(step)


def _totals(metrics: Json) -> Json:
    def total(*names: str) -> int | None:
        return sum(count(metrics.get(name)) for name in names) if names[0] in metrics else None

    cost: Any = metrics.get("cost_usd")
    return _present(
        {
            "total_prompt_tokens": total("input_tokens", "cache_read_tokens", "cache_write_tokens"),
            "total_completion_tokens": total("output_tokens"),
            "total_cached_tokens": total("cache_read_tokens"),
            "total_cost_usd": cost if type(cost) in (int, float) and 0 <= cost < 2**53 else None,
        }
    )


def _messages(trace: Trace) -> Iterator[Message]:
    """A call without an id is given one, and the next result of that tool without an id answers it."""
    turn: Message | None = None
    unnamed: dict[str, list[str]] = {}
    for number, event in enumerate(trace.events):
        call_id, tool = str(event.get("call_id") or ""), event.get("tool", "")
        match event["type"]:
            case "user_message":
                turn = None
                yield Message(USER, event.get("text", ""))
            case "assistant_message":
                yield (turn := Message(ASSISTANT, event.get("text", "")))
            case "tool_call":
                if turn is None:
                    yield (turn := Message(ASSISTANT))
                if not call_id:
                    unnamed.setdefault(tool, []).append(call_id := f"call#{number}")
                turn.calls.append(tool_call(call_id, tool, event.get("args")))
            case "tool_result":
                turn = None
                if not call_id and unnamed.get(tool):
                    call_id = unnamed[tool].pop(0)
                is_error = count(event.get("status")) >= 400
                yield Message(TOOL, as_text(event.get("result", "")), call_id=call_id, is_error=is_error)
