"""Attaches to every page, frame and worker before it runs, and records what happens in it."""

import asyncio
import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from clawjury_recorder import entries
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.courier import Courier, ends_a_download
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.housing import EXTENSION
from clawjury_recorder.scope import Scope
from clawjury_recorder.screen import Screen
from clawjury_recorder.traffic import Traffic

_CAPTURE = Path(__file__).with_name("capture.js").read_text()
_DESKTOP = EXTENSION["desktop.js"].decode()
_AUTO_ATTACH = {"autoAttach": True, "waitForDebuggerOnStart": True, "flatten": True}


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
        self._scope, self._on_action, self._courier = scope, on_action, courier
        self._pipe, self._evidence, self._screen, self._traffic = pipe, evidence, screen, traffic
        self._world = f"_{secrets.token_hex(8)}"
        self._has_page = asyncio.Event()

    async def attach(self) -> None:
        self._pipe.listeners[None] = partial(self._on_event, "")
        await self._pipe.call("Target.setAutoAttach", _AUTO_ATTACH)
        await self._has_page.wait()

    def _on_attached(self, tab: str, attached: Message) -> None:
        session, kind = attached["sessionId"], attached["targetInfo"]["type"]
        if kind == "browser":
            return
        if not self._scope.has(attached["targetInfo"]):
            self._pipe.send("Runtime.runIfWaitingForDebugger", {}, session)
            return
        if kind == "page":
            tab = attached["targetInfo"]["targetId"]
        self._pipe.listeners[session] = partial(self._on_event, tab)
        send = partial(self._pipe.send, session=session)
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

    def _on_event(self, tab: str, event: Message) -> None:
        params = event.get("params", {})
        match event["method"]:
            case "Target.attachedToTarget":
                self._on_attached(tab, params)
            case "Target.detachedFromTarget":
                self._pipe.listeners.pop(params["sessionId"], None)
                self._traffic.remove(params["sessionId"])
                if not tab:
                    self._screen.remove_tab(params.get("targetId", ""))
            case "Page.screencastFrame":
                self._screen.on_frame(tab, params)
            case "Runtime.bindingCalled":
                self._on_report(tab, params["payload"])
            case method if self._courier and ends_a_download(method, params):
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
                    "actions.jsonl", entries.action_entry(reported, self._evidence.given_secrets)
                )
                # A tab that loads or scrolls by itself is not thereby the one in use.
                if reported["type"] not in ("pageLoad", "scroll"):
                    self._screen.follow(tab)
                    self._on_action()
                self._screen.on_action()
