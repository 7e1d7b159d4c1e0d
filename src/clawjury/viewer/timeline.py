"""A trial's actions, model messages and requests, on one clock."""

import json
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

from clawjury import traces
from clawjury.errors import InputError
from clawjury.receipts import RECEIPT
from clawjury.viewer.evidence import Evidence

LANES = {"model": "Model", "action": "Actions", "request": "Requests", "asset": "Assets"}
MAX_EVENTS = 1000  # Of each lane.
_ASSETS = {"Image", "Font", "Stylesheet", "Script", "Media", "Manifest"}


@dataclass
class Event:
    lane: str
    time: float | None  # Seconds since 1970. A reported trace has no times.
    title: str
    text: str
    body: Any = None  # Shown when the event is opened.
    mark: str = ""  # `blocked` or `error`.


@dataclass
class Blocked:
    event: Event
    rule: Any


@dataclass
class Timeline:
    events: list[Event]
    blocked: Blocked | None
    start: float  # The video's, where there is one.
    seconds: float

    @property
    def lanes(self) -> Counter[str]:
        return Counter(event.lane for event in self.events)


def read_timeline(evidence: Evidence) -> Timeline:
    blocked = evidence.whole(f"data/{RECEIPT}", _blocked)
    messages = list(evidence.lines("data/agent-messages.jsonl", _message))
    found = chain(
        messages or evidence.whole(f"data/{traces.TRACE}", _reported) or [],
        evidence.lines("data/actions.jsonl", _action),
        evidence.lines("data/requests.jsonl", _request),
    )
    counts, events = Counter[str](), []
    for event in found:
        counts[event.lane] += 1
        if counts[event.lane] <= MAX_EVENTS:
            events.append(event)
    evidence.notes += (
        f"{LANES[lane]}: the first {MAX_EVENTS:,} of {count:,} events are shown. The evidence has all."
        for lane, count in counts.items()
        if count > MAX_EVENTS
    )
    if blocked:
        events = [*(event for event in events if not _is_same(event, blocked.event)), blocked.event]
    events.sort(key=lambda event: math.inf if event.time is None else event.time)
    times = [event.time for event in events if event.time is not None]
    start = evidence.whole("data/recording.json", _video_start) or min(times, default=0)
    return Timeline(events, blocked, start, max(0, max(times, default=start) - start))


def _is_same(logged: Event, blocked: Event) -> bool:
    """The log holds the blocked request too, from the moment before."""
    is_alike = (logged.title, logged.text) == (blocked.title, blocked.text)
    return is_alike and abs((logged.time or 0) - (blocked.time or 0)) < 0.25


def _time(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("not a time")
    return float(value)


def _video_start(data: bytes) -> float:
    return _time(json.loads(data)["start_timestamp"] / 1000)


def _blocked(data: bytes) -> Blocked | None:
    receipt = json.loads(data)
    if not (request := receipt.get("request")):
        return None
    time = _time(receipt["intercepted_at"]) if "intercepted_at" in receipt else None
    event = Event("request", time, str(request["method"]), str(request["url"]), request["body"], "blocked")
    return Blocked(event, receipt.get("schema"))


def _action(action: dict[str, Any]) -> Iterator[Event]:
    kind, target = str(action["type"]), action.get("target", {})
    # Typing shows as its field's value, not key by key.
    if kind == "keyup" or (kind == "keydown" and action.get("key") != "Enter"):
        return
    label = target.get("textContent") or target.get("id") or target.get("tagName")
    text = action["url"] if kind == "pageLoad" else action.get("value") or action.get("key") or label
    details = {name: value for name, value in action.items() if name not in ("type", "timestamp")}
    yield Event("action", _time(action["timestamp"] / 1000), kind, str(text or ""), details)


def _request(request: dict[str, Any]) -> Iterator[Event]:
    is_asset = request["method"] == "GET" and request.get("resource_type") in _ASSETS
    details = {name: request[name] for name in ("body", "body_unread", "resource_type") if request.get(name)}
    lane = "asset" if is_asset else "request"
    yield Event(lane, _time(request["timestamp"]), str(request["method"]), str(request["url"]), details)


def _message(entry: dict[str, Any]) -> Iterator[Event]:
    if entry["type"] != "message":  # A transcript from elsewhere has other entries too.
        return
    message, time = entry["message"], datetime.fromisoformat(entry["timestamp"]).timestamp()
    role = "result" if "toolCallId" in message else str(message["role"])
    mark = "error" if message.get("isError") else ""
    for part in message["content"]:
        if part["type"] == "toolCall":
            yield _call(time, part["name"], part["arguments"])
        else:
            title = "thinking" if part["type"] == "thinking" else role
            yield Event("model", time, title, str(part[part["type"]]), mark=mark)
    if error := message.get("errorMessage"):
        yield Event("model", time, "error", str(error), mark="error")


def _call(time: float | None, tool: Any, arguments: Any) -> Event:
    return Event("model", time, str(tool), traces.as_text(arguments))


def _reported(data: bytes) -> list[Event]:
    """The trace of an agent whose model calls did not pass through the gateway."""
    try:
        trace = traces.parse(data)
    except InputError as error:
        raise ValueError(error) from error
    return [
        _call(None, event["tool"], event["args"])
        if event["type"] == "tool_call"
        else Event(
            "model",
            None,
            event["type"].removesuffix("_message").removeprefix("tool_"),
            traces.as_text(event.get("text", event.get("result", ""))),
        )
        for event in trace.events
    ]
