"""One WebSocket client of the gateway. It has a browser session of its own, and can use no other's."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from aiohttp import WSMsgType, web

from clawjury_recorder.cdp import NO_SESSION, Message, Pipe
from clawjury_recorder.courier import Courier, ends_a_download, files_in
from clawjury_recorder.gateway import rules
from clawjury_recorder.scope import Scope

# Chromium closes the pipe, and so exits, on a message of 100 MB.
MAX_MESSAGE_BYTES = 90 << 20
MAX_UNREAD_BYTES = 256 << 20  # For all clients together.
MAX_UNANSWERED = 10_000  # For each session.
MAX_SESSIONS = 2000
MAX_DEPTH = 290  # Chromium's parser gives up at 300 levels.
_USES_A_TAB = ("Input.", "Page.navigate", "Page.reload", "Page.bringToFront")


@dataclass(frozen=True)
class Access:
    """What every client of a gateway shares."""

    pipe: Pipe
    scope: Scope
    is_hosted: bool
    on_tab_used: Callable[[str], None]
    on_command: Callable[[str, Message], None]
    courier: Courier | None
    clients: "set[Client]" = field(default_factory=set)

    def admit(self, method: str, params: Message, *, on_browser: bool) -> Message:
        """The parameters to send. Raises `rules.Refused`."""
        rules.check(method, params, on_browser=on_browser)
        if self.is_hosted:
            rules.check_hosted(method, params)
        self.on_command(method, params)
        return self.scope.fill(method, params)

    def shows(self, target: Message) -> bool:
        return rules.is_open(target) and self.scope.has(target)


class Client:
    def __init__(self, access: Access) -> None:
        self._access, self._pipe, self._on_tab_used = access, access.pipe, access.on_tab_used
        self._targets: dict[str, Message] = {}  # By session.
        self._browser = ""
        self._root = ""  # The session of messages that name none.
        self._outbox: asyncio.Queue[bytes | asyncio.Event | None] = asyncio.Queue()
        self._unread = 0
        self._hang_up: Callable[[], None] = lambda: None
        self._has_left = False

    async def attach(self, target_id: str | None) -> None:
        self._access.clients.add(self)
        self._root = self._browser = (await self._pipe.call("Target.attachToBrowserTarget"))["sessionId"]
        self._adopt(self._browser, {"type": "browser", "targetId": ""})
        if target_id:
            self._root = ""
            attaching = {"targetId": target_id, "flatten": True}
            self._root = (await self._pipe.call("Target.attachToTarget", attaching, self._browser))[
                "sessionId"
            ]
            if self._root not in self._targets:
                raise rules.Refused("this target is closed to agents")

    def detach(self) -> None:
        self._has_left = True
        self._access.clients.discard(self)
        while self._targets:
            self._pipe.forget(self._targets.popitem()[0])
        if self._browser:
            self._pipe.send("Target.detachFromTarget", {"sessionId": self._browser})
            self._browser = ""

    async def converse(self, socket: web.WebSocketResponse, hang_up: Callable[[], None]) -> None:
        self._hang_up = hang_up
        listening = asyncio.create_task(self._listen(socket))
        listening.add_done_callback(lambda _: self._outbox.put_nowait(None))
        try:
            with suppress(ConnectionError):
                while text := await self._outbox.get():
                    if isinstance(text, asyncio.Event):
                        await text.wait()
                        continue
                    self._unread -= len(text)
                    await socket.send_frame(text, WSMsgType.TEXT)
                await socket.close()
        finally:
            listening.cancel()

    async def _listen(self, socket: web.WebSocketResponse) -> None:
        async for frame in socket:
            if frame.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                await self._on_command(frame.data)
                await self._pipe.has_room.wait()

    async def _on_command(self, text: str | bytes) -> None:
        envelope: Message = {}
        try:
            command = json.loads(text)
            if type(command["id"]) is not int:
                raise TypeError
            envelope["id"] = command["id"]
            method, params = command["method"], command.get("params") or {}
            session = command.get("sessionId") or self._root
            if not (isinstance(method, str) and isinstance(session, str) and isinstance(params, dict)):
                raise TypeError
            if command.get("sessionId"):
                envelope["sessionId"] = session
            # What Chromium cannot parse it does not answer, and escaping can make a message longer.
            if len(json.dumps([method, params], allow_nan=False)) > MAX_MESSAGE_BYTES or _is_too_deep(params):
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            self._deliver({**envelope, "error": {"code": -32600, "message": "Not a CDP command"}})
            return
        if not (target := self._targets.get(session)):
            self._deliver(envelope | NO_SESSION)
        elif method == "Browser.close":
            self._deliver({**envelope, "result": {}})
            self._outbox.put_nowait(None)
        else:
            try:
                self._check_room(method, session)
                params = self._access.admit(method, params, on_browser=target["type"] == "browser")
            except rules.Refused as error:
                self._deliver({**envelope, "error": {"code": -32000, "message": str(error)}})
                return
            if self._access.courier and (files := files_in(params)):
                await self._access.courier.carry(files).wait()
            if method.startswith(_USES_A_TAB):
                self._on_tab_used(target["targetId"])
            elif method == "Target.activateTarget":
                self._on_tab_used(str(params.get("targetId")))
            self._pipe.send(method, params, session, lambda reply: self._on_reply(envelope, reply))

    def _check_room(self, method: str, session: str) -> None:
        if self._pipe.unanswered(session) >= MAX_UNANSWERED:
            raise rules.Refused(f"clawjury allows a session {MAX_UNANSWERED} unanswered commands")
        if method.startswith("Target.attachTo") and len(self._targets) >= MAX_SESSIONS:
            raise rules.Refused(f"clawjury allows a connection {MAX_SESSIONS} sessions")

    def _on_reply(self, envelope: Message, reply: Message) -> None:
        if "error" in reply:
            self._deliver({**envelope, "error": reply["error"]})
            return
        if "targetInfos" in (result := reply["result"]):
            result["targetInfos"] = list(filter(self._access.shows, result["targetInfos"]))
        self._deliver({**envelope, "result": result})

    def _on_event(self, event: Message) -> None:
        source, method, params = event["sessionId"], event["method"], event.get("params", {})
        if (
            method.startswith("Target.")
            and "targetInfo" in params
            and not self._access.shows(params["targetInfo"])
        ):
            if method == "Target.attachedToTarget":
                self._pipe.send("Runtime.runIfWaitingForDebugger", {}, params["sessionId"])
                self._pipe.send("Target.detachFromTarget", {"sessionId": params["sessionId"]}, source)
            return
        if method == "Target.attachedToTarget":
            self._adopt(params["sessionId"], params["targetInfo"])
        elif method == "Target.detachedFromTarget":
            if not self._targets.pop(params["sessionId"], None):
                return
            self._pipe.forget(params["sessionId"])
            if params["sessionId"] == self._root:
                self._outbox.put_nowait(None)
        if self._access.courier and ends_a_download(method, params):
            self._outbox.put_nowait(self._access.courier.carry([]))
        if source == self._root:
            del event["sessionId"]
        elif source == self._browser:
            return
        self._deliver(event)

    def _adopt(self, session: str, target: Message) -> None:
        self._targets[session] = target
        self._pipe.listeners[session] = self._on_event
        if session != self._browser:
            self._pipe.shortcuts[session] = partial(self._pass_on, session)

    def _pass_on(self, session: str, method: str, text: bytes) -> bool:
        if method.startswith("Target.") or method.endswith(".downloadProgress") or not text.isascii():
            return False
        self._queue(text.rpartition(b',"sessionId"')[0] + b"}" if session == self._root else text)
        return True

    def _deliver(self, message: Message) -> None:
        self._queue(json.dumps(message, separators=(",", ":")).encode())

    def _queue(self, text: bytes) -> None:
        if self._has_left:
            return
        # The client that is furthest behind goes, so that one which does not read costs the others nothing.
        if sum(client._unread for client in self._access.clients) > MAX_UNREAD_BYTES:
            slowest = max(self._access.clients, key=lambda client: client._unread)
            slowest.detach()
            slowest._hang_up()
        self._unread += len(text)
        self._outbox.put_nowait(text)


def _is_too_deep(params: Message) -> bool:
    level: list[Message | list[object]] = [params]
    for _ in range(MAX_DEPTH):
        inner = (value.values() if isinstance(value, dict) else value for value in level)
        if not (level := [item for items in inner for item in items if isinstance(item, dict | list)]):
            return False
    return True
