"""Child processes, awaited through descriptors. asyncio's own would fork gRPC's threads."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress

from clawjury.errors import MachineError

STOP_SECONDS = 20


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def exit_status(process: subprocess.Popen[bytes]) -> int:
    if process.returncode is None:
        descriptor = os.pidfd_open(process.pid)
        try:
            await readable(descriptor)
        finally:
            os.close(descriptor)
    return process.wait()


class Child:
    """One of clawjury's services as a child, which ends when this process does."""

    def __init__(self, service: str, *arguments: str, environment: Mapping[str, str] | None = None) -> None:
        self._service = service
        # -P, so that no file in the user's folder can stand in for a module of the judge.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"clawjury_{service}", "--child", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            # Out of the terminal's reach: on Ctrl-C the services still have a job to seal.
            start_new_session=True,
        )

    async def ready(self) -> None:
        if not await self._read():
            raise MachineError(f"the {self._service} did not start")

    async def ended(self) -> None:
        """By the end of its output, since macOS has no descriptor for a process."""
        while await self._read():
            pass
        self.kill()

    def kill(self) -> None:
        """With its group: a sandbox that is just starting does not yet die with its parent."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    async def stop(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        try:
            await asyncio.wait_for(self.ended(), STOP_SECONDS)
        except TimeoutError:
            self.kill()

    async def _read(self) -> bytes:
        assert self.process.stdout
        await readable(self.process.stdout.fileno())
        return os.read(self.process.stdout.fileno(), 4096)
