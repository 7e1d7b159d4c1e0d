"""One connection over one `Tunnel` call. Both ends copy alike."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import grpc

# uvloop raises RuntimeError for a write to a closed connection.
_GONE = (OSError, RuntimeError, grpc.RpcError, grpc.aio.BaseError, asyncio.InvalidStateError)


async def send_all(source: asyncio.StreamReader, send: Callable[[bytes], Awaitable[None]]) -> None:
    with suppress(*_GONE):
        while data := await source.read(1 << 18):
            await send(data)


async def receive_all(receive: Callable[[], Awaitable[object]], sink: asyncio.StreamWriter) -> None:
    with suppress(*_GONE):
        # The end of a call is not a message, and so has no data.
        while data := getattr(await receive(), "data", b""):
            sink.write(data)
            await sink.drain()
