"""Attaches to every page, frame and worker before it runs, and records what happens in it."""

import asyncio
import json
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawjury_recorder import entries
from clawjury_recorder.browser import EXTENSION
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.guard import Guard
from clawjury_recorder.reachability import Reachability
from clawjury_recorder.screen import Screen

_CAPTURE = Path(__file__).with_name("capture.js").read_text()
_DESKTOP = EXTENSION["desktop.js"].decode()
_AUTO_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
_SOCKET_CAVEAT = "A page sent WebSocket frames. They are recorded, but a rule guards HTTP requests only."


class Targets:
    def __init__(
        self, pipe: Pipe, evidence: Evidence, screen: Screen, guard: Guard, reachability: Reachability
    ) -> None:
        self._pipe, self._evidence, self._screen = pipe, evidence, screen
        self._guard, self._reachability = guard, reachability
        self._world = f"_{secrets.token_hex(8)}"
        self._documents: dict[str, str] = {}  # URLs on their way, by request id.
        self._sockets: dict[str, str] = {}
        self._bypass_workers = False
        self._has_page = asyncio.Event()

    async def attach(self, *, bypass_workers: bool) -> None:
        """A service worker can have the browser preload a page, and the guard is not shown that GET."""
        self._bypass_workers = bypass_workers
        self._pipe.listeners[None] = partial(self._on_event, "")
        await self._pipe.call("Target.setAutoAttach", _AUTO_ATTACH)
        await self._has_page.wait()

    def _on_attached(self, tab: str, attached: Message) -> None:
        session, kind = attached["sessionId"], attached["targetInfo"]["type"]
        if kind == "browser":
            return
        if kind == "page":
            tab = attached["targetInfo"]["targetId"]
        self._pipe.listeners[session] = partial(self._on_event, tab)
        send = partial(self._pipe.send, session=session)
        send("Network.enable", {"maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 1})
        # The extension does not reach workers, nor the contexts that an agent creates.
        if kind in ("page", "iframe"):
            if self._bypass_workers:
                send("Network.setBypassServiceWorker", {"bypass": True})
            send("Page.enable", {})
            send("Runtime.enable", {})
            send("Runtime.addBinding", {"name": "report", "executionContextName": self._world})
            for script in ({"source": _DESKTOP}, {"source": _CAPTURE, "worldName": self._world}):
                send("Page.addScriptToEvaluateOnNewDocument", {**script, "runImmediately": True})
        elif "worker" in kind:
            send("Runtime.evaluate", {"expression": _DESKTOP})
        # Service workers are attached to once, from the browser, or their frames would be logged twice.
        send(
            "Target.setAutoAttach",
            {**_AUTO_ATTACH, "filter": [{"type": "service_worker", "exclude": True}, {}]},
        )
        if kind == "page":
            self._screen.add_tab(tab, send)
        send("Runtime.runIfWaitingForDebugger", {}, on_reply=lambda _: self._has_page.set())

    def _on_event(self, tab: str, event: Message) -> None:
        params = event.get("params", {})
        match event["method"]:
            case "Target.attachedToTarget":
                self._on_attached(tab, params)
            case "Target.detachedFromTarget":
                self._pipe.listeners.pop(params["sessionId"], None)
                if not tab:
                    self._screen.remove_tab(params.get("targetId", ""))
            case "Page.screencastFrame":
                self._screen.on_frame(tab, params)
            case "Runtime.bindingCalled":
                self._on_report(tab, params["payload"])
            case "Network.requestWillBeSent" if params.get("type") == "Document":
                self._documents[params["requestId"]] = params["request"]["url"]
            case "Network.responseReceived" if params["type"] == "Document":
                self._documents.pop(params["requestId"], None)
                self._reachability.page_loaded(params["response"]["url"])
            case "Network.loadingFailed" if params["type"] == "Document":
                self._reachability.page_failed(
                    self._documents.pop(params["requestId"], ""), params["errorText"]
                )
            case "Network.webSocketCreated":
                self._sockets[params["requestId"]] = params["url"]
                self._guard.check_socket(params["url"])
            case "Network.webSocketClosed":
                self._sockets.pop(params["requestId"], None)
            case "Network.webSocketFrameSent":
                self._evidence.caveats.add(_SOCKET_CAVEAT)
                self._log_frame("sent", params)
            case "Network.webSocketFrameReceived":
                self._log_frame("received", params)

    def _log_frame(self, direction: str, params: Message) -> None:
        url = self._sockets.get(params["requestId"], "")
        self._evidence.log("websockets.jsonl", entries.frame_entry(url, direction, params["response"]))

    def _on_report(self, tab: str, payload: str) -> None:
        with suppress(ValueError, AttributeError, RecursionError):
            reported = json.loads(payload)
            if isinstance(password := reported.get("password"), str):
                self._evidence.learn_password(password)
            elif reported.get("type") in entries.ACTION_TYPES:
                self._evidence.log(
                    "actions.jsonl", entries.action_entry(reported, self._evidence.given_secrets)
                )
                # A tab that loads or scrolls by itself is not thereby the one in use.
                if reported["type"] not in ("pageLoad", "scroll"):
                    self._screen.follow(tab)
                self._screen.want_screenshot()
