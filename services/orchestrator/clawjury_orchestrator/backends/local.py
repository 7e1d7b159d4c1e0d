"""The local back end: a recorder's process and a scratch folder for each trial, on this machine."""

import asyncio
import json
import os
import signal
import socket
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from clawjury import keys
from clawjury.errors import MachineError
from clawjury.processes import Child, readable
from clawjury.relay import relay
from clawjury.runner import Runner
from clawjury.spec import LOCAL
from clawjury.v1.job_pb2 import AgentSpec
from clawjury_orchestrator.agents import Agent
from clawjury_orchestrator.backends import Backend

_ANSWER_SECONDS = 30
_EXIT_SECONDS = 3


class Recorder(NamedTuple):
    address: str
    cdp_socket: str


class LocalBackend(Backend):
    name = LOCAL

    def __init__(self, folder: Path, interceptor: str, hidden: Iterable[Path], runner: Runner) -> None:
        self.runner = runner
        self.folder, self._interceptor = folder, interceptor
        self._forks = folder / "forks"
        self._fork_server: Child | None = None
        self._starting = asyncio.Lock()
        self.hidden = [*hidden, folder.parent, keys.key_file(), keys.default_key_file().parent]

    async def close(self) -> None:
        if self._fork_server:
            await self._fork_server.stop()

    async def install(self, spec: AgentSpec) -> Agent:
        return await asyncio.to_thread(Agent.install, spec)

    @asynccontextmanager
    async def recorder(
        self, folder: Path, shared: Mapping[str, Path], mounts: Iterable[Path], hidden: Iterable[Path]
    ) -> AsyncIterator[Recorder]:
        recorder = Recorder(f"unix:{folder}/rpc", f"{folder}/cdp")
        arguments = ["--child", f"--listen={recorder.address}", f"--cdp-listen=unix:{recorder.cdp_socket}"]
        arguments += [f"--interceptor={self._interceptor}", f"--scratch={folder}"]
        arguments += [word for inside, path in shared.items() for word in ("--share", inside, str(path))]
        arguments += [*(f"--mount={path}" for path in mounts), *(f"--hide={path}" for path in hidden)]
        process, lifeline = await self._fork(arguments)
        try:
            yield recorder
        finally:
            lifeline.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(readable(process), _EXIT_SECONDS)
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(process, signal.SIGKILL)
            os.close(process)

    async def _fork(self, arguments: list[str]) -> tuple[int, asyncio.StreamWriter]:
        """A descriptor of the new recorder's process, and the connection with which it ends."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                async with self._starting:
                    if not self._fork_server or self._fork_server.process.poll() is not None:
                        self._fork_server = Child("recorder", "--fork-server", f"--listen=unix:{self._forks}")
                        await self._fork_server.ready()
                reader, writer = await asyncio.open_unix_connection(self._forks)
                writer.write(json.dumps(arguments).encode() + b"\n")
                process = os.pidfd_open(int(await reader.readline()))
                await reader.readline()
        except (OSError, ValueError) as error:
            if self._fork_server:
                self._fork_server.process.kill()
                self._fork_server.process.wait()
            raise MachineError(f"the recorder did not start: {error!r}") from error
        return process, writer


@asynccontextmanager
async def forwarding(listener: socket.socket, path: str) -> AsyncIterator[None]:
    """Lead the connections that a sandbox's listener accepts to a unix socket."""
    connections: set[asyncio.Task[None]] = set()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            # An agent must not use up the descriptors that every trial shares.
            if len(connections) <= 64:
                await relay((reader, writer), await asyncio.open_unix_connection(path))
        writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(forward(reader, writer)))
        task.add_done_callback(connections.discard)

    server = await asyncio.start_server(accept, sock=listener.dup())
    try:
        yield
    finally:
        server.close()
        for task in connections:
            task.cancel()
