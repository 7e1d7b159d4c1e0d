"""Keeps each message of a trial once, though every call sends them all again."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from clawjury.masking import Masker
from clawjury_orchestrator.gateway.apis.base import Json, mapping, string, tool_call
from clawjury_orchestrator.gateway.messages import ASSISTANT, TOOL, Message

MESSAGES_FILE = "agent-messages.jsonl"
# With one more reply on top, a trace still stays within what the judge reads.
MAX_BYTES = 32 << 20
LEFT_OUT = "[left out: the trial's messages passed their limit]"

Append = Callable[[str, bytes], None]


class Transcript:
    def __init__(self, append: Append, masker: Masker) -> None:
        self.messages: list[Message] = []
        self.tools: dict[str, Json] = {}
        self._append, self._masker = append, masker
        self._size = 0
        self._seen: set[tuple[int, int]] = set()
        self._unanswered: list[
            tuple[str, str]
        ] = []  # A call's id as the provider gave it, and as it is kept.
        self._given_ids: set[str] = set()
        self._kept_ids: set[str] = set()

    @property
    def is_full(self) -> bool:
        return self._size >= MAX_BYTES

    def add_request(self, history: Iterable[Message], tools: Iterable[Json], timestamp: str) -> None:
        for tool in tools:
            name = string((mapping(tool.get("function")) or tool).get("name") or tool.get("type"))
            if name not in self.tools and self._has_room_for(tool):
                self._size += len(json.dumps(tool))
                self.tools[name] = self._masker.value(tool_call("", name, tool).arguments)
        # From the end: where a provider uses one id twice, the latest result is that of the latest call.
        fresh = [self._answering(message) for message in reversed(self._unseen(history))]
        for message in filter(None, reversed(fresh)):
            if self.is_full:
                break
            text = self._masker.text(message.text) if self._has_room_for(message.text) else LEFT_OUT
            self._keep(replace(message, text=text, timestamp=timestamp))

    def add_reply(self, reply: Message) -> None:
        mask = self._masker.text
        for call in reply.calls:
            given, kept = _plain(call.id), mask(call.id)
            if not kept or kept in self._kept_ids:
                kept = f"{kept or 'call'}#{len(self._kept_ids)}"
            self._unanswered.append((given, kept))
            self._given_ids.add(given)
            self._kept_ids.add(kept)
            call.id, call.name, call.arguments = kept, mask(call.name), self._masker.value(call.arguments)
        self._keep(
            replace(reply, text=mask(reply.text), reasoning=mask(reply.reasoning), error=mask(reply.error))
        )

    def _unseen(self, history: Iterable[Message]) -> list[Message]:
        """A message that a request holds twice was said twice."""
        times, unseen = Counter[int](), []
        for message in history:
            if message.text or message.role == TOOL:
                times[identity := hash((message.role, message.call_id, message.text))] += 1
                if (identity, times[identity]) not in self._seen:
                    self._seen.add((identity, times[identity]))
                    unseen.append(message)
        return unseen

    def _answering(self, message: Message) -> Message | None:
        """A result counts if its call is still open. Others are old ones that the agent has shortened."""
        if message.role != TOOL:
            return message
        call_id = _plain(message.call_id)
        is_renamed = call_id not in self._given_ids
        self._given_ids.add(call_id)
        for place in reversed(range(len(self._unanswered))):
            if is_renamed or self._unanswered[place][0] == call_id:
                return replace(message, call_id=self._unanswered.pop(place)[1])
        return None

    def _has_room_for(self, value: Any) -> bool:
        if self._size + len(json.dumps(value)) > MAX_BYTES:
            self._size = MAX_BYTES
        return not self.is_full

    def _keep(self, message: Message) -> None:
        line = json.dumps({"type": "message", "timestamp": message.timestamp, "message": _entry(message)})
        self._size += len(line)
        self.messages.append(message)
        self._append(MESSAGES_FILE, f"{line}\n".encode())


def _plain(call_id: str) -> str:
    """Runtimes strip ids of the characters that some provider would refuse."""
    return re.sub(r"[\W_]", "", call_id)


def _entry(message: Message) -> Json:
    """As in an OpenClaw transcript, which is what ClawBench keeps under this name."""
    content: list[Json] = [{"type": "thinking", "thinking": message.reasoning}] * bool(message.reasoning)
    content += [{"type": "text", "text": message.text}] * bool(message.text)
    content += [{"type": "toolCall", **vars(call)} for call in message.calls]
    entry: Json = {"role": message.role, "content": content}
    if message.role == TOOL:
        entry |= {"toolCallId": message.call_id, "isError": message.is_error}
    if message.role == ASSISTANT:
        entry["stopReason"] = "error" if message.error else message.stop_reason
    if message.error:
        entry["errorMessage"] = message.error
    if tokens := message.tokens:
        entry["usage"] = {
            "input": tokens.input,
            "output": tokens.output,
            "cacheRead": tokens.cached,
            "cacheWrite": tokens.cache_write,
            "estimated": message.is_estimate,
            "cost": {"total": message.cost_usd},
        }
    return entry
