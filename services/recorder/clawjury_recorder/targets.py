"""Attaches to every page, frame and worker before it runs, and records what happens in it."""

import asyncio
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from clawjury_recorder import entries
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.courier import Courier, ends_a_download
from clawjury_recorder.downloads import Downloads
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.housing import EXTENSION
from clawjury_recorder.scope import Scope
from clawjury_recorder.screen import Screen
from clawjury_recorder.traffic import Traffic

_CAPTURE = Path(__file__).with_name("capture.js").read_text()
_DESKTOP = EXTENSION["desktop.js"].decode()
_AUTO_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}
MAX_TABS = 50
_TABS_CAVEAT = f"Tabs were closed as they opened, since {MAX_TABS} were open already."
_CRASH_CAVEAT = "A page crashed its tab."
# The other statuses are a renderer's own end, as when a page has used up its heap.
_NOT_THE_PAGES_DOING = ("killed", "failed to launch")
_UNUSED_EVENTS = frozenset({
    "Network.dataReceived", "Network.loadingFinished", "Network.policyUpdated",
    "Network.requestServedFromCache", "Network.requestWillBeSentExtraInfo", "Network.resourceChangedPriority",
    "Network.responseReceivedExtraInfo", "Runtime.consoleAPICalled", "Runtime.exceptionThrown",
})  # fmt: skip


class _Session(NamedTuple):
    tab: str
    context: str
    children: set[str]


class Targets:
    def __init__(
        self,
        pipe: Pipe,
        evidence: Evidence,
        screen: Screen,
        traffic: Traffic,
        scope: Scope,
        on_action: Callable[[], None],
        courier: Courier | None,
    ) -> None:
        self._downloads = Downloads(pipe, evidence, scope)
        self._sessions = {"": _Session("", "", set())}  # The first is the pipe's own.
        self._tabs: dict[str, str] = {}  # By session.
        self._scope, self._on_action, self._courier = scope, on_action, courier
        self._pipe, self._evidence, self._screen, self._traffic = pipe, evidence, screen, traffic
        self._world = f"_{secrets.token_hex(8)}"
        self._has_page = asyncio.Event()

    async def attach(self) -> None:
        self._pipe.listeners[None] = self._on_event
        # Only this tells how a tab came to crash.
        await self._pipe.call("Target.setDiscoverTargets", {"discover": True, "filter": [{"type": "page"}]})
        await self._pipe.call("Target.setAutoAttach", _AUTO_ATTACH)
        await self._has_page.wait()

    def _on_attached(self, parent: _Session, attached: Message) -> None:
        session, target = attached["sessionId"], attached["targetInfo"]
        kind, send = target["type"], partial(self._pipe.send, session=session)
        if kind == "browser":
            return
        if not self._scope.has(target):
            send("Runtime.runIfWaitingForDebugger", {})
            return
        tab = target["targetId"] if kind == "page" else parent.tab
        if kind == "page":
            if len(self._tabs) >= MAX_TABS:
                self._evidence.caveats.add(_TABS_CAVEAT)
                send("Runtime.runIfWaitingForDebugger", {})
                self._pipe.send("Target.closeTarget", {"targetId": tab})
                return
            self._tabs[session] = tab
        parent.children.add(session)
        self._sessions[session] = _Session(tab, target.get("browserContextId", ""), set())
        self._pipe.listeners[session] = self._on_event
        self._pipe.shortcuts[session] = lambda method, _: method in _UNUSED_EVENTS
        self._traffic.add(session)
        # The extension does not reach workers, nor the contexts that an agent creates.
        if kind in ("page", "iframe"):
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

    def _on_detached(self, session: str) -> None:
        """The sessions of its frames and workers end with it, unannounced."""
        if ended := self._sessions.pop(session, None):
            for child in ended.children:
                self._on_detached(child)
            self._screen.remove_tab(self._tabs.pop(session, ""))
            self._traffic.remove(session)
            self._pipe.forget(session)

    def _on_event(self, event: Message) -> None:
        params, source = event.get("params", {}), self._sessions[event.get("sessionId", "")]
        match event["method"]:
            case "Target.attachedToTarget":
                self._on_attached(source, params)
            case "Target.detachedFromTarget":
                source.children.discard(params["sessionId"])
                self._on_detached(params["sessionId"])
            case "Target.targetCrashed" if params["targetId"] in self._tabs.values():
                if params["status"] not in _NOT_THE_PAGES_DOING:
                    self._evidence.caveats.add(_CRASH_CAVEAT)
                elif self._pipe.on_close:
                    self._pipe.on_close(f"a tab's process was lost: {params['status']}")
            case "Page.screencastFrame":
                self._screen.on_frame(source.tab, params)
            case "Runtime.bindingCalled":
                self._on_report(source.tab, params["payload"])
            case "Page.downloadProgress" as method:
                self._downloads.on_progress(source.context, params)
                if self._courier and ends_a_download(method, params):
                    self._courier.carry([])
            case method:
                self._traffic.on_event(event.get("sessionId", ""), method, params)

    def _on_report(self, tab: str, payload: str) -> None:
        with suppress(ValueError, AttributeError, RecursionError):
            reported = json.loads(payload)
            if isinstance(password := reported.get("password"), str):
                self._evidence.learn_password(password)
            elif reported.get("type") in entries.ACTION_TYPES:
                self._evidence.log(
                    "actions.jsonl",
                    entries.action_entry(reported, len(payload), self._evidence.given_secrets),
                )
                # A tab that loads or scrolls by itself is not thereby the one in use.
                if reported["type"] not in ("pageLoad", "scroll"):
                    self._screen.follow(tab)
                    self._on_action()
                self._screen.on_action()
