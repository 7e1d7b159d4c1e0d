"""Keeps pages from filling the disk with downloads."""

from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.recent import Recent
from clawjury_recorder.scope import Scope

MAX_FILES = 200
MAX_BYTES = 1 << 30
_CAVEAT = f"Downloads were stopped at {MAX_FILES} files or {MAX_BYTES >> 20} MB."


class Downloads:
    def __init__(self, pipe: Pipe, evidence: Evidence, scope: Scope) -> None:
        self._pipe, self._evidence, self._scope = pipe, evidence, scope
        self._sizes = Recent[str, float](MAX_FILES + 1)

    def on_progress(self, context: str, progress: Message) -> None:
        self._sizes[progress["guid"]] = max(progress["receivedBytes"], progress["totalBytes"])
        if len(self._sizes) <= MAX_FILES and sum(self._sizes.values()) <= MAX_BYTES:
            return
        self._evidence.caveats.add(_CAVEAT)
        if progress["state"] == "canceled":
            return
        # Chromium does not know its default context by the id that its targets give.
        for where in (self._scope.fill("Browser.setDownloadBehavior", {}), {"browserContextId": context}):
            self._pipe.send("Browser.setDownloadBehavior", {"behavior": "deny", **where})
            self._pipe.send("Browser.cancelDownload", {"guid": progress["guid"], **where})
