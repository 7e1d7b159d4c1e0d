"""Reads what a sandbox prints, within a limit."""

import asyncio
import os
from typing import IO

from clawjury.sandbox.watch import Watch


def stream_of(pipe: IO[bytes], watch: Watch | None = None) -> asyncio.StreamReader:
    """Closes the pipe at its end. If `watch` killed the sandbox, a last line says why.

    Not with `connect_read_pipe`: uvloop closes that descriptor twice, the second time under another thread.
    """
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()

    def on_readable() -> None:
        if data := os.read(pipe.fileno(), 1 << 16):
            reader.feed_data(data)
            if watch:
                watch.count_output(len(data))
        else:
            if watch and watch.exceeded:
                reader.feed_data(f"\nclawjury: the sandbox {watch.complaint()}\n".encode())
            loop.remove_reader(pipe.fileno())
            pipe.close()
            reader.feed_eof()

    loop.add_reader(pipe.fileno(), on_readable)
    return reader


async def read_ends(output: asyncio.StreamReader, limit: int) -> bytes:
    """Of a flood, the start and the end."""
    kept, half, skipped = bytearray(), limit // 2, 0
    tail = bytearray()
    while data := await output.read(1 << 20):
        room = half - len(kept)
        kept += data[:room]
        tail += data[room:]
        skipped += (excess := max(0, len(tail) - half))
        del tail[:excess]
    return bytes(kept + (b"\n[%d bytes left out]\n" % skipped if skipped else b"") + tail)
