"""Creates jobs and starts their runs: the interface, and its form for one process with a folder."""

import asyncio
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack
from pathlib import Path

from clawjury.v1.job_service_pb2 import RegradeJobRequest, RunJobRequest, RunJobResponse, WatchJobResponse
from clawjury_orchestrator import owed, sealing
from clawjury_orchestrator.job_run import JobRun, Workshop, check_request
from clawjury_orchestrator.memory_queue import MemoryQueue
from clawjury_orchestrator.statuses import NotFound
from clawjury_orchestrator.store import StoredJob, write_whole

_GRACE_SECONDS = 3


def not_run(name: str) -> NotFound:
    return NotFound(f"{name!r} has not been run here")


class Runs(ABC):
    @abstractmethod
    async def create(self, name: str, files: Mapping[str, Path]) -> None:
        """Takes the files of a new job, the plan last. Raises FileExistsError if the name is in use."""

    @abstractmethod
    async def start(self, request: RunJobRequest, regrade: RegradeJobRequest | None) -> RunJobResponse: ...

    @abstractmethod
    def watch(self, name: str, after: int) -> AsyncIterator[WatchJobResponse]: ...

    @abstractmethod
    async def cancel(self, name: str) -> None: ...

    @abstractmethod
    async def running(self) -> set[str]: ...

    @abstractmethod
    async def drain(self, seconds: float) -> None:
        """Begin no more trials, give those that run this long, and stop."""


class LocalRuns(Runs):
    def __init__(self, folder: Path, workshop: Workshop, capacity: int) -> None:
        self._folder, self._workshop, self._capacity = folder, workshop, capacity
        self._queues: dict[str, MemoryQueue] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def create(self, name: str, files: Mapping[str, Path]) -> None:
        path = self._folder / name
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise FileExistsError(f"{name} exists and is not empty; `clawjury resume` continues a job")
        (path / "seals").mkdir(parents=True)
        await asyncio.to_thread(write_whole, path, files, shutil.move)

    async def start(self, request: RunJobRequest, regrade: RegradeJobRequest | None) -> RunJobResponse:
        job = StoredJob(self._folder / request.name)
        async with AsyncExitStack() as opened:
            opened.callback(job.unlock)
            job.lock()
            await sealing.check_seals(job, self._workshop.judge)
            due = await asyncio.to_thread(owed.work_out, job, request, regrade, self._capacity)
            await job.write(due.files)
            # It is read until the job's next run, and closed with its last watcher.
            queue = MemoryQueue(due, tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            run = JobRun(job, self._workshop, queue, request)
            if due.tickets and regrade is None:
                check_request(job.job.spec, request)
                await run.prepare(opened)
            self._queues[request.name] = queue
            self._tasks[request.name] = asyncio.create_task(_see_through(run, queue, opened.pop_all()))
        response = due.response(job)
        if run.harnesses:
            response.harness_address, response.harness_token = run.harness_address, request.harness_token
        return response

    def watch(self, name: str, after: int) -> AsyncIterator[WatchJobResponse]:
        return self._queue(name).events(after)

    async def cancel(self, name: str) -> None:
        self._queue(name).cancel()

    async def running(self) -> set[str]:
        return {name for name, task in self._tasks.items() if not task.done()}

    async def drain(self, seconds: float) -> None:
        """The judge may be stopping too, so a run gets only a moment to seal. `resume` does the rest."""
        if not (tasks := list(self._tasks.values())):
            return
        if seconds:
            for queue in self._queues.values():
                queue.halt("the server was stopped")
            await asyncio.wait(tasks, timeout=seconds)
        for queue in self._queues.values():
            queue.cancel()
        await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    def _queue(self, name: str) -> MemoryQueue:
        if name not in self._queues:
            raise not_run(name)
        return self._queues[name]


async def _see_through(run: JobRun, queue: MemoryQueue, opened: AsyncExitStack) -> None:
    try:
        async with opened:
            await run.work()
            if run.harnesses:
                run.harnesses.close()
    except OSError as error:
        queue.halt(str(error))
    finally:
        queue.end()
