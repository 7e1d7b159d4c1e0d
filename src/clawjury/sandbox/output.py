"""Reads what a sandbox prints, within a limit."""

import asyncio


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
