"""Chromium's DevTools pipe: JSON messages that each end in a zero byte, routed by id and by session."""

import asyncio
import itertools
import json
import logging
import re
from collections.abc import Callable
from typing import Any, Protocol, cast

Message = dict[str, Any]
Handler = Callable[[Message], None]
# Takes an event's method and its text, and returns whether that has dealt with it.
Shortcut = Callable[[str, bytes], bool]
MAX_MESSAGE_BYTES = 512 << 20
# How Chromium begins and ends an event of a session. Inside a string, the quotes would be escaped.
_METHOD = re.compile(rb'\{"method":"([\w.]+)"')
_SESSION = re.compile(rb',"sessionId":"(\w+)"\}\Z')
_CLOSED = {"error": {"code": -32000, "message": "the browser has closed"}}
NO_SESSION = {"error": {"code": -32001, "message": "Session with given id not found."}}
_log = logging.getLogger(__name__)


class Send(Protocol):
    """`Pipe.send`, bound to a session."""

    def __call__(self, method: str, params: Message, *, on_reply: Handler | None = None) -> None: ...


class CdpError(Exception):
    """Chromium refused a command, or is gone."""


class Pipe(asyncio.Protocol):
    def __init__(self) -> None:
        self.listeners: dict[str | None, Handler] = {}  # Of events, by session. None is the pipe's own.
        # Most events are only passed on or ignored, and parsing them would be most of the recorder's work.
        self.shortcuts: dict[str, Shortcut] = {}
        self.on_oversized: Callable[[str], None] = lambda _: None  # Takes the method, if it is an event.
        self.on_close: Callable[[str], None] | None = None
        self.has_room = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._ids = itertools.count(1)
        self._waiting: dict[str | None, dict[int, Handler]] = {}  # By session.
        self._pieces: list[bytes] = []
        self._size = 0  # Of the message that is arriving.

    def send(
        self, method: str, params: Message, session: str | None = None, on_reply: Handler | None = None
    ) -> None:
        if not self._transport or self._transport.is_closing():
            if on_reply:
                on_reply(dict(_CLOSED))
            return
        message: Message = {"id": next(self._ids), "method": method, "params": params}
        if session:
            message["sessionId"] = session
        if on_reply:
            self._waiting.setdefault(session or None, {})[message["id"]] = on_reply
        self._transport.write(json.dumps(message).encode() + b"\0")

    async def call(self, method: str, params: Message | None = None, session: str | None = None) -> Message:
        answered: asyncio.Future[Message] = asyncio.get_running_loop().create_future()
        self.send(
            method,
            params or {},
            session,
            lambda reply: None if answered.done() else answered.set_result(reply),
        )
        if "error" in (reply := await answered):
            raise CdpError(reply["error"].get("message"))
        return cast(Message, reply["result"])

    def unanswered(self, session: str) -> int:
        return len(self._waiting.get(session, ()))

    def forget(self, session: str) -> None:
        """Chromium does not answer what a session had asked when it ended."""
        self.listeners.pop(session, None)
        self.shortcuts.pop(session, None)
        for handler in self._waiting.pop(session, {}).values():
            handler(dict(NO_SESSION))

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def fail(self, reason: str) -> None:
        if self.on_close:
            self.on_close(reason)
        self.close()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.has_room.set()

    def pause_writing(self) -> None:
        self.has_room.clear()

    def resume_writing(self) -> None:
        self.has_room.set()

    def data_received(self, data: bytes) -> None:
        *ends, rest = data.split(b"\0")
        for end in ends:
            self._collect(end)
            text, size = b"".join(self._pieces), self._size
            self._pieces, self._size = [], 0
            # One odd message must not end the recording. A request that it paused stays paused.
            try:
                if size > MAX_MESSAGE_BYTES:
                    self.on_oversized(method[1].decode() if (method := _METHOD.match(text)) else "")
                elif not self._takes_shortcut(text):
                    self._dispatch(json.loads(text.decode(errors="replace"), strict=False))
            except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
                _log.exception("skipped a message from Chromium")
        self._collect(rest)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self.has_room.set()
        if self.on_close:
            self.on_close("Chromium exited")
        while self._waiting:
            for handler in self._waiting.popitem()[1].values():
                handler(dict(_CLOSED))

    def _collect(self, piece: bytes) -> None:
        self._size += len(piece)
        self._pieces.append(piece)
        if self._size > MAX_MESSAGE_BYTES:
            self._pieces = [b"".join(piece[:100] for piece in self._pieces)[:100]]

    def _takes_shortcut(self, text: bytes) -> bool:
        if (method := _METHOD.match(text)) and (session := _SESSION.search(text[-64:])):
            shortcut = self.shortcuts.get(session[1].decode())
            return shortcut is not None and shortcut(method[1].decode(), text)
        return False

    def _take_waiting(self, number: int, session: str | None) -> Handler | None:
        if number not in self._waiting.get(session, ()):
            # The answer that a session is unknown does not name it.
            session = next((name for name, asked in self._waiting.items() if number in asked), None)
        handler = (asked := self._waiting.get(session, {})).pop(number, None)
        if not asked:
            self._waiting.pop(session, None)
        return handler

    def _dispatch(self, message: Message) -> None:
        if "id" in message:
            handler = self._take_waiting(message["id"], message.get("sessionId"))
        else:
            handler = self.listeners.get(message.get("sessionId")) if "method" in message else None
        if handler:
            handler(message)
