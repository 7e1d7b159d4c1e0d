"""`JobService`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import grpc

from clawjury.errors import ClawjuryError, EvidenceError, InputError
from clawjury.rpc import Context
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.job_service_pb2_grpc import JobServiceServicer
from clawjury_orchestrator import planning
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.job_run import JobRun
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.regrading import Regrading
from clawjury_orchestrator.store import JobBusy, StoredJob

_GRACE_SECONDS = 3


@asynccontextmanager
async def _as_status(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except FileExistsError as error:
        await context.abort(grpc.StatusCode.ALREADY_EXISTS, str(error))
    except (EvidenceError, JobBusy) as error:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))
    except InputError as error:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
    except (ClawjuryError, OSError) as error:
        await context.abort(grpc.StatusCode.INTERNAL, str(error))


class Orchestrator(JobServiceServicer):
    def __init__(self, store: Path, judge: JudgeClient, backend: Backend) -> None:
        self._store, self._judge, self._backend = store, judge, backend
        self._runs: dict[str, JobRun] = {}

    async def CreateJob(
        self, requests: AsyncIterator[pb.CreateJobRequest], context: Context
    ) -> pb.CreateJobResponse:
        async with _as_status(context):
            header = (await anext(requests, pb.CreateJobRequest())).header
            path = self._path(header.name)
            job, inputs = await planning.receive(header.spec, requests, self._backend)
            await StoredJob.create(path, job, inputs, self._judge)
        return pb.CreateJobResponse(job=job)

    async def RunJob(self, request: pb.RunJobRequest, context: Context) -> pb.RunJobResponse:
        async with _as_status(context):
            run = JobRun(StoredJob(self._path(request.name)), self._judge, self._backend)
            response = await run.start(request)
            self._runs[request.name] = run
        return response

    async def RegradeJob(self, request: pb.RegradeJobRequest, context: Context) -> pb.RegradeJobResponse:
        async with _as_status(context):
            run = Regrading(StoredJob(self._path(request.name)), self._judge, self._backend, request)
            plan = await run.start(
                pb.RunJobRequest(concurrency=request.concurrency, judge_keys=request.judge_keys)
            )
            self._runs[request.name] = run
        return pb.RegradeJobResponse(
            planned=plan.planned, remaining=plan.remaining, concurrency=plan.concurrency
        )

    async def WatchJob(
        self, request: pb.WatchJobRequest, context: Context
    ) -> AsyncIterator[pb.WatchJobResponse]:
        async for event in (await self._run(request.name, context)).events():
            yield event

    async def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        (await self._run(request.name, context)).cancel()
        return pb.CancelJobResponse()

    async def stop(self) -> None:
        """The judge may be stopping too, so a run gets only a moment to seal. `resume` does the rest."""
        for run in self._runs.values():
            run.cancel()
        if tasks := [run.task for run in self._runs.values()]:
            await asyncio.wait(tasks, timeout=_GRACE_SECONDS)
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _run(self, name: str, context: Context) -> JobRun:
        if name not in self._runs:
            await context.abort(grpc.StatusCode.NOT_FOUND, f"{name!r} has not been run here")
        return self._runs[name]

    def _path(self, name: str) -> Path:
        return self._store / planning.check_name("job", name)
