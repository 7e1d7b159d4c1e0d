"""OpenAI's Responses."""

from collections.abc import Iterator

from clawjury.models import RESPONSES
from clawjury_orchestrator.gateway.apis import base
from clawjury_orchestrator.gateway.apis.base import Json, mapping, mappings, string, text_of
from clawjury_orchestrator.gateway.messages import ASSISTANT, SYSTEM, TOOL, USER, Message, ToolCall

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class Responses(base.Api):
    name = RESPONSES

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._unfinished: list[str] = []  # The text of an item that is still arriving.
        self._stop_reason = ""

    @staticmethod
    def history(request: Json) -> Iterator[Message]:
        yield Message(SYSTEM, text_of(request.get("instructions")))
        yield Message(USER, string(request.get("input")))
        for item in mappings(request.get("input")):
            yield from base.said(item)
            if string(item.get("type")).endswith("_output"):
                call_id, has_failed = (
                    string(item.get("call_id") or item.get("id")),
                    item.get("status") == "failed",
                )
                yield Message(TOOL, text_of(item.get("output")), call_id=call_id, is_error=has_failed)

    def read_whole(self, reply: Json) -> None:
        self._items = mappings(reply.get("output")) or self._items
        self.usage, self.error = mapping(reply.get("usage")), base.error_of(reply)
        self._stop_reason = string(
            mapping(reply.get("incomplete_details")).get("reason") or reply.get("status")
        )
        self.is_complete = "output" in reply

    def read_event(self, event: Json) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._unfinished.append(string(event.get("delta")))
            case "response.output_item.done":
                self._items.append(mapping(event.get("item")))
                self._unfinished.clear()
            case kind if kind in _ENDINGS:
                self.read_whole({"output": []} | mapping(event.get("response")))
                if self._items:
                    self._unfinished.clear()
            case kind if kind == "error" or event.get("error"):
                self.error = base.error_of(event) or event

    def message(self) -> Message:
        def texts(kind: str, *names: str) -> list[str]:
            return [
                text_of(item.get(name)) for item in self._items if item.get("type") == kind for name in names
            ]

        return Message(
            ASSISTANT,
            "\n".join(filter(None, [*texts("message", "content"), "".join(self._unfinished)])),
            reasoning="\n".join(filter(None, texts("reasoning", "summary", "content"))),
            calls=[_call(item) for item in self._items if string(item.get("type")).endswith("_call")],
            stop_reason=self._stop_reason,
            tokens=base.openai_tokens(self.usage, "input_tokens", "output_tokens"),
        )


def _call(item: Json) -> ToolCall:
    """A built-in tool, such as `local_shell`, has a type of its own in place of a name."""
    name = item.get("name") or item["type"].removesuffix("_call")
    given = item.get("arguments") or item.get("action") or item.get("operation")
    arguments = {"input": item["input"]} if "input" in item else given
    return base.tool_call(item.get("call_id") or item.get("id"), name, arguments)
