"""Chromium's network events: whether pages load, what WebSockets carry, and what started a request.

They are costly while a page fetches its parts, so they rest from the start of a tab's page until its document
is parsed. They do not rest before the task's site is known to load, nor once a WebSocket has been opened.
"""

import asyncio
from contextlib import suppress

from clawjury_recorder import entries
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.guard import Guard
from clawjury_recorder.initiators import Initiators
from clawjury_recorder.reachability import Reachability
from clawjury_recorder.recent import Recent

_WITHOUT_BODIES = {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1}
_URL_LENGTH = 2000
_SOCKET_CAVEAT = "A page sent WebSocket frames. They are recorded, but a rule guards HTTP requests only."


class Traffic:
    def __init__(
        self,
        pipe: Pipe,
        evidence: Evidence,
        guard: Guard,
        reachability: Reachability,
        initiators: Initiators,
        *,
        guards_get: bool,
    ) -> None:
        self._pipe, self._evidence, self._guard, self._reachability = pipe, evidence, guard, reachability
        self._guards_get = self._stays_on = guards_get
        self._initiators = initiators
        self._resting: set[str] = set()  # Sessions.
        self._enabling: asyncio.Future[list[Message | BaseException]] | None = None
        self._documents = Recent[str, tuple[str, str]](1000)  # By request id: its first URL, and its latest.
        self._sockets = Recent[str, str]()

    def add(self, session: str) -> None:
        self._pipe.send("Network.enable", _WITHOUT_BODIES, session)
        if self._guards_get:
            # A service worker can have the browser preload a page, and the guard is not shown that GET.
            self._pipe.send("Network.setBypassServiceWorker", {"bypass": True}, session)

    def remove(self, session: str) -> None:
        self._resting.discard(session)

    async def watch_sockets(self) -> None:
        """Returns once no frame can be missed, or after a moment if some page is too busy to answer."""
        self._stays_on = True
        if resting := list(self._resting):
            self._resting.clear()
            calls = (self._pipe.call("Network.enable", _WITHOUT_BODIES, session) for session in resting)
            self._enabling = asyncio.gather(*calls, return_exceptions=True)
        if self._enabling:
            await asyncio.wait([self._enabling], timeout=2)

    def on_event(self, session: str, method: str, params: Message) -> None:
        match method:
            case "Page.frameNavigated" if (
                "parentId" not in params["frame"] and params["type"] == "Navigation"
            ):
                if self._reachability.is_proven and not self._stays_on:
                    self._resting.add(session)
                    self._pipe.send("Network.disable", {}, session)
            case "Page.domContentEventFired" | "Page.frameStoppedLoading" if session in self._resting:
                self._resting.remove(session)
                self._pipe.send("Network.enable", _WITHOUT_BODIES, session)
            case "Network.requestWillBeSent":
                self._initiators.on_request(params)
                if params.get("type") == "Document":
                    url = params["request"]["url"][:_URL_LENGTH]
                    self._documents[params["requestId"]] = (
                        self._documents.get(params["requestId"], [url])[0],
                        url,
                    )
            case "Network.responseReceived" if params["type"] == "Document":
                self._documents.pop(params["requestId"], None)
                self._reachability.page_loaded(params["response"]["url"])
            case "Network.loadingFailed" if params["type"] == "Document":
                asked, reached = self._documents.pop(params["requestId"], ("", ""))
                self._reachability.page_failed(asked, reached, params["errorText"])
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

    def _on_socket(self, socket: str, url: str) -> None:
        self._stays_on = True
        self._sockets[socket] = url[:_URL_LENGTH]
        self._guard.check_socket(url)

    def _log_frame(self, direction: str, params: Message) -> None:
        url = self._sockets.get(params["requestId"], "")
        self._evidence.log("websockets.jsonl", entries.frame_entry(url, direction, params["response"]))
