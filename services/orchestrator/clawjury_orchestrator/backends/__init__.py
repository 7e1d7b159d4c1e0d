"""Where trials run. Each back end is one module with a subclass of `Backend`."""

import asyncio
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import grpc

from clawjury import scratch
from clawjury.runner import Runner
from clawjury.runtimes import Launch
from clawjury.spec import LOCAL
from clawjury.v1.job_pb2 import AgentSpec
from clawjury.v1.recorder_service_pb2 import Carry
from clawjury_orchestrator.agents import Agent

if TYPE_CHECKING:
    from clawjury_orchestrator.trial_context import Trial


class Recorder(NamedTuple):
    channel: grpc.aio.Channel
    cdp_socket: str
    carry: Callable[[Carry], Awaitable[None]] | None = None  # If the browser has files of its own.


class Turn(NamedTuple):
    """A command of the agent's. The keys of `writable` are paths inside."""

    launch: Launch
    writable: Mapping[str, Path]
    sockets: Mapping[int, str]  # Where its loopback ports lead.
    output_bytes: int


@dataclass
class Running:
    exit_status: Callable[[], Awaitable[int]]
    output: bytes = b""  # Set when the turn is over.


class Backend(ABC):
    """Its methods raise MachineError for what did not start, and BoxLost for what was taken away."""

    name: str
    runner: Runner
    folder: Path

    @asynccontextmanager
    async def trial_scratch(self) -> AsyncIterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self.folder, prefix=""))
        try:
            yield folder
        finally:
            await asyncio.to_thread(scratch.remove, folder)

    @abstractmethod
    async def install(self, spec: AgentSpec) -> Agent:
        """Raises InputError for an agent that cannot run here."""

    @abstractmethod
    def recorder(self, trial: "Trial") -> AbstractAsyncContextManager[Recorder]:
        """A recorder whose browser has no other way out, and sees the trial's workspace."""

    @abstractmethod
    def agent(self, trial: "Trial", turn: Turn) -> AbstractAsyncContextManager[Running]:
        """On leaving, no process of the agent is left, and its workspace and state are in their folders."""


@asynccontextmanager
async def opened(name: str, interceptor: str, hidden: Sequence[Path]) -> AsyncIterator[Backend]:
    from clawjury_orchestrator.backends import local

    with scratch.folder() as folder:
        if name == LOCAL:
            opening = local.opened(folder, interceptor, hidden)
        else:
            from clawjury_orchestrator.backends import containers

            opening = containers.opened(name, folder, interceptor)
        async with opening as backend:
            yield backend
