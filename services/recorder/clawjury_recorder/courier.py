"""Has files carried between the agent and a browser that does not share its folders."""

import asyncio
from collections import deque

from clawjury.v1.recorder_service_pb2 import Carry, RecordResponse
from clawjury_recorder.cdp import Message
from clawjury_recorder.evidence import Evidence


def files_in(params: Message) -> list[str]:
    """Those that a command gives to a file input, or drags onto a page."""
    dragged = params["data"].get("files") if isinstance(params.get("data"), dict) else None
    files = params.get("files") or dragged
    return list(map(str, files)) if isinstance(files, list) else []


def ends_a_download(method: str, params: Message) -> bool:
    return method.endswith(".downloadProgress") and params.get("state") == "completed"


class Courier:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._asked: deque[asyncio.Event] = deque()

    def carry(self, uploads: list[str]) -> asyncio.Event:
        """With no uploads, the browser's downloads. The event is set once the files have arrived."""
        paths = [path.encode(errors="replace").decode() for path in uploads]
        self._evidence.events.put_nowait(RecordResponse(carry=Carry(uploads=paths)))
        self._asked.append(arrived := asyncio.Event())
        return arrived

    def on_carried(self) -> None:
        self._asked.popleft().set()
