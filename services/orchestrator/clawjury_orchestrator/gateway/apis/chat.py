"""OpenAI's Chat Completions."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from clawjury.models import CHAT
from clawjury_orchestrator.gateway.apis import base
from clawjury_orchestrator.gateway.apis.base import Json, mapping, mappings, string, text_of
from clawjury_orchestrator.gateway.messages import ASSISTANT, TOOL, Message


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    is_custom: bool = False


class Chat(base.Api):
    name = CHAT

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: defaultdict[int, _Call] = defaultdict(_Call)
        self._stop_reason = ""

    @staticmethod
    def history(request: Json) -> Iterator[Message]:
        for message in mappings(request.get("messages")):
            yield from base.said(message)
            if message.get("role") in ("tool", "function"):
                yield Message(
                    TOOL, text_of(message.get("content")), call_id=string(message.get("tool_call_id"))
                )

    def read_whole(self, reply: Json) -> None:
        self._read(reply, "message")
        self.is_complete = bool(mappings(reply.get("choices")))

    def read_event(self, event: Json) -> None:
        self._read(event, "delta")
        self.is_complete |= bool(self._stop_reason)

    def _read(self, reply: Json, part: str) -> None:
        self.usage = mapping(reply.get("usage")) or self.usage
        self.error = self.error or base.error_of(reply)
        for choice in mappings(reply.get("choices")):
            if choice.get("index"):
                continue
            self.error = self.error or base.error_of(choice)
            self._stop_reason = string(choice.get("finish_reason")) or self._stop_reason
            message = mapping(choice.get(part))
            self._text.append(text_of(message.get("content")) + string(message.get("refusal")))
            self._reasoning.append(string(message.get("reasoning_content") or message.get("reasoning")))
            for piece in mappings(message.get("tool_calls")):
                self._read_call(piece, part == "delta")

    def _read_call(self, piece: Json, is_streamed: bool) -> None:
        body = mapping(piece.get("function") or piece.get("custom"))
        index = len(self._calls)
        if is_streamed and isinstance(piece.get("index"), int):
            index = piece["index"]
        elif is_streamed and not body.get("name"):
            # Gemini numbers no calls: a piece that names no tool continues the last.
            index = max(0, index - 1)
        call = self._calls[index]
        call.id, call.name = call.id or string(piece.get("id")), call.name or string(body.get("name"))
        call.is_custom |= bool(piece.get("custom"))
        call.pieces.append(string(body.get("arguments") or body.get("input")))

    def message(self) -> Message:
        return Message(
            ASSISTANT,
            "".join(self._text),
            reasoning="".join(self._reasoning),
            calls=[
                base.tool_call(call.id, call.name, {"input": given} if call.is_custom else given)
                for call in self._calls.values()
                for given in ["".join(call.pieces)]
            ],
            stop_reason=self._stop_reason,
            tokens=base.openai_tokens(self.usage, "prompt_tokens", "completion_tokens"),
        )
