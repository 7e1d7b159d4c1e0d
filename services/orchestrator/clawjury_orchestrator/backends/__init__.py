"""Where trials run. Each back end is one module with a subclass of `Backend`."""

import asyncio
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from clawjury import scratch
from clawjury.runner import Runner
from clawjury.v1.job_pb2 import AgentSpec
from clawjury_orchestrator.agents import Agent


class Backend(ABC):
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


@asynccontextmanager
async def opened(name: str, interceptor: str, hidden: Sequence[Path]) -> AsyncIterator[Backend]:
    from clawjury_orchestrator.backends.local import LocalBackend

    with scratch.folder() as folder:
        async with Runner() as runner:
            backend = LocalBackend(folder, interceptor, hidden, runner)
            yield backend
            await backend.close()
