"""Anthropic's Messages."""

from collections import defaultdict
from collections.abc import Iterator

from clawjury.models import MESSAGES, Tokens
from clawjury_orchestrator.gateway.apis import base
from clawjury_orchestrator.gateway.apis.base import Json, count, mapping, mappings, string, text_of
from clawjury_orchestrator.gateway.messages import ASSISTANT, SYSTEM, TOOL, Message

_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Messages(base.Api):
    name = MESSAGES

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[int, list[str]] = defaultdict(list)
        self._stop_reason = ""

    @staticmethod
    def history(request: Json) -> Iterator[Message]:
        # Block by block, since agents add notes to messages that they have sent before.
        for message in [
            {"role": SYSTEM, "content": request.get("system")},
            *mappings(request.get("messages")),
        ]:
            content = message.get("content")
            for block in mappings(content) or [{"text": content}]:
                if block.get("type") == "tool_result":
                    call_id, is_error = string(block.get("tool_use_id")), block.get("is_error") is True
                    yield Message(TOOL, text_of(block.get("content")), call_id=call_id, is_error=is_error)
                else:
                    yield from base.said({"role": message.get("role"), "content": [block]})

    def read_whole(self, reply: Json) -> None:
        self._blocks = dict(enumerate(mappings(reply.get("content"))))
        self.usage, self.error = mapping(reply.get("usage")), base.error_of(reply)
        self._stop_reason = string(reply.get("stop_reason"))
        self.is_complete = "content" in reply

    def read_event(self, event: Json) -> None:
        index, delta = count(event.get("index")), mapping(event.get("delta"))
        self.error = self.error or base.error_of(event)
        match event.get("type"):
            case "message_start":
                self.usage = mapping(mapping(event.get("message")).get("usage"))
            case "content_block_start":
                self._blocks[index] = mapping(event.get("content_block"))
            case "content_block_delta":
                piece = delta.get("text") or delta.get("thinking") or delta.get("partial_json")
                self._pieces[index].append(string(piece))
            case "message_delta":
                # These are totals so far. One that is null or absent has not changed.
                self.usage |= {name: total for name, total in mapping(event.get("usage")).items() if total}
                self._stop_reason = string(delta.get("stop_reason"))
            case "message_stop":
                self.is_complete = True

    def message(self) -> Message:
        message = Message(ASSISTANT, stop_reason=self._stop_reason)
        texts: dict[str, list[str]] = {"text": [], "thinking": []}
        for index, block in self._blocks.items():
            kind, streamed = string(block.get("type")), "".join(self._pieces[index])
            if kind in texts:
                texts[kind].append(string(block.get(kind)) + streamed)
            elif kind.endswith("tool_use"):
                message.calls.append(
                    base.tool_call(block.get("id"), block.get("name"), streamed or block.get("input"))
                )
        message.text, message.reasoning = "\n".join(texts["text"]), "\n".join(texts["thinking"])
        tokens = Tokens(*(count(self.usage.get(name)) for name in _COUNTS))
        message.tokens = tokens if tokens.prompt else None
        return message
