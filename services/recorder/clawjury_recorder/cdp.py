"""Chromium's DevTools pipe: JSON messages that each end in a zero byte, routed by id and by session."""

import asyncio
import itertools
import json
import logging
from collections.abc import Callable
from typing import Any, Protocol, cast

Message = dict[str, Any]
Handler = Callable[[Message], None]
_CLOSED = {"error": {"code": -32000, "message": "the browser has closed"}}
_log = logging.getLogger(__name__)


class Send(Protocol):
    """`Pipe.send`, bound to a session."""

    def __call__(self, method: str, params: Message, *, on_reply: Handler | None = None) -> None: ...


class CdpError(Exception):
    """Chromium refused a command, or is gone."""


class Pipe(asyncio.Protocol):
    def __init__(self) -> None:
        self.listeners: dict[str | None, Handler] = {}  # Of events, by session. None is the pipe's own.
        self.on_close: Callable[[str], None] | None = None
        self.has_room = asyncio.Event()
        self._transport: asyncio.Transport | None = None
        self._ids = itertools.count(1)
        self._waiting: dict[int, Handler] = {}
        self._pieces: list[bytes] = []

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
            self._waiting[message["id"]] = on_reply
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
            text = b"".join([*self._pieces, end]).decode(errors="replace")
            self._pieces.clear()
            try:
                self._dispatch(json.loads(text, strict=False))
            except (ValueError, RecursionError, LookupError, TypeError):
                # One odd message must not end the recording. A request that it paused stays paused.
                _log.exception("skipped a message from Chromium")
        self._pieces.append(rest)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        self.has_room.set()
        if self.on_close:
            self.on_close("Chromium exited")
        while self._waiting:
            self._waiting.popitem()[1](dict(_CLOSED))

    def _dispatch(self, message: Message) -> None:
        if "id" in message:
            handler = self._waiting.pop(message["id"], None)
        else:
            handler = self.listeners.get(message.get("sessionId")) if "method" in message else None
        if handler:
            handler(message)
