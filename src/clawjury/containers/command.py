"""The porter's end of `wait.sh`."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path

from clawjury.sandbox.output import read_ends, stream_of

_KILLED = 137
# The command has the same user as its shell, so it can get in the way of its own end. That gains it this.
_KILL_SECONDS = 2


class Command:
    def __init__(self, folder: Path) -> None:
        self._script = folder / "command"
        for name in ("orders", "output", "status"):
            with suppress(FileExistsError):
                os.mkfifo(folder / name)
        self._orders = os.open(folder / "orders", os.O_RDWR | os.O_NONBLOCK)
        self._output, self._status = (
            stream_of(open(os.open(folder / name, os.O_RDONLY | os.O_NONBLOCK), "rb"))  # noqa: SIM115
            for name in ("output", "status")
        )
        self._is_stopped = asyncio.Event()

    async def wait_for_shell(self) -> None:
        await self._status.readline()

    async def run(self, script: bytes, output_bytes: int) -> tuple[int | None, bytes]:
        """The status is None if the container died."""
        self._script.write_bytes(script)
        os.write(self._orders, b"\n")
        output = asyncio.create_task(read_ends(self._output, output_bytes))
        status = asyncio.create_task(self._status.read(16))
        stopped = asyncio.create_task(self._is_stopped.wait())
        await asyncio.wait([status, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        self.stop()
        await asyncio.wait([status, output], timeout=_KILL_SECONDS)
        printed = output.result() if output.done() else b""
        if not status.done():
            return _KILLED, printed
        said = status.result()
        return (int(said) % 256 if said.strip().isdigit() else _KILLED if said else None), printed

    def stop(self) -> None:
        self._is_stopped.set()
        with suppress(BlockingIOError):
            os.write(self._orders, b"\n")
