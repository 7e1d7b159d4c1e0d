"""Copies bytes both ways between two connections."""

import asyncio
from contextlib import suppress

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def relay(one: Connection, other: Connection) -> None:
    """Until either side closes. When cancelled, bytes not yet sent are dropped."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        # uvloop raises RuntimeError for a write to a closed connection.
        with suppress(OSError, RuntimeError):
            while data := await source.read(1 << 18):
                sink.write(data)
                await sink.drain()
        sink.close()

    try:
        await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))
    except asyncio.CancelledError:
        one[1].transport.abort()
        other[1].transport.abort()
        raise
