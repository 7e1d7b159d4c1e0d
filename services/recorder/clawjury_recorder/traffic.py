"""Chromium's network events, which tell whether pages load and what WebSockets carry.

They cost a tenth of a trial's CPU, so they are on only until a page of the task's site has loaded, and again
from the moment that a WebSocket asks the proxy for a connection.
"""

import asyncio
from contextlib import suppress

from clawjury_recorder import entries
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.guard import Guard
from clawjury_recorder.reachability import Reachability

_WITHOUT_BODIES = {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}
_SOCKET_CAVEAT = "A page sent WebSocket frames. They are recorded, but a rule guards HTTP requests only."


class Traffic:
    def __init__(
        self, pipe: Pipe, evidence: Evidence, guard: Guard, reachability: Reachability, *, guards_get: bool
    ) -> None:
        self._pipe, self._evidence, self._guard, self._reachability = pipe, evidence, guard, reachability
        self._guards_get = self._stays_on = guards_get
        self._is_on = True
        self._sessions: set[str] = set()
        self._enabling: asyncio.Future[list[Message | BaseException]] | None = None
        self._documents: dict[str, str] = {}  # URLs on their way, by request id.
        self._sockets: dict[str, str] = {}

    def add(self, session: str) -> None:
        self._sessions.add(session)
        if self._is_on:
            self._pipe.send("Network.enable", _WITHOUT_BODIES, session)
        if self._guards_get:
            # A service worker can have the browser preload a page, and the guard is not shown that GET.
            self._pipe.send("Network.setBypassServiceWorker", {"bypass": True}, session)

    def remove(self, session: str) -> None:
        self._sessions.discard(session)

    async def watch_sockets(self) -> None:
        """Returns once no frame can be missed, or after a moment if some page is too busy to answer."""
        self._stays_on = True
        if not self._is_on:
            self._is_on = True
            calls = (
                self._pipe.call("Network.enable", _WITHOUT_BODIES, session) for session in self._sessions
            )
            self._enabling = asyncio.gather(*calls, return_exceptions=True)
        if self._enabling:
            await asyncio.wait([self._enabling], timeout=2)

    def on_event(self, method: str, params: Message) -> None:
        match method:
            case "Network.requestWillBeSent" if params.get("type") == "Document":
                self._documents[params["requestId"]] = params["request"]["url"]
            case "Network.responseReceived" if params["type"] == "Document":
                self._documents.pop(params["requestId"], None)
                self._on_page_loaded(params["response"]["url"])
            case "Network.loadingFailed" if params["type"] == "Document":
                self._reachability.page_failed(
                    self._documents.pop(params["requestId"], ""), params["errorText"]
                )
            case "Network.webSocketCreated":
                self._on_socket(params["requestId"], params["url"])
            case "Network.webSocketHandshakeResponseReceived" if params["requestId"] not in self._sockets:
                # This is the socket that turned the events on, so only its handshake names it.
                with suppress(LookupError):
                    self._on_socket(params["requestId"], params["response"]["requestHeadersText"].split()[1])
            case "Network.webSocketClosed":
                self._sockets.pop(params["requestId"], None)
            case "Network.webSocketFrameSent":
                self._evidence.caveats.add(_SOCKET_CAVEAT)
                self._log_frame("sent", params)
            case "Network.webSocketFrameReceived":
                self._log_frame("received", params)

    def _on_page_loaded(self, url: str) -> None:
        self._reachability.page_loaded(url)
        if self._is_on and self._reachability.is_proven and not self._stays_on:
            self._is_on = False
            for session in self._sessions:
                self._pipe.send("Network.disable", {}, session)

    def _on_socket(self, socket: str, url: str) -> None:
        self._stays_on = True
        self._sockets[socket] = url
        self._guard.check_socket(url)

    def _log_frame(self, direction: str, params: Message) -> None:
        url = self._sockets.get(params["requestId"], "")
        self._evidence.log("websockets.jsonl", entries.frame_entry(url, direction, params["response"]))
