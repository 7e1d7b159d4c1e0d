"""`JobService`."""

import secrets
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import PurePosixPath

from clawjury import __version__, archive, jobs
from clawjury.errors import InputError
from clawjury.rpc import Context
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.job_pb2 import Job, Judging
from clawjury.v1.job_service_pb2_grpc import JobServiceServicer
from clawjury_orchestrator import planning
from clawjury_orchestrator.admission import Admission
from clawjury_orchestrator.job_run import Workshop
from clawjury_orchestrator.runs import Runs
from clawjury_orchestrator.shelves import PAGE, Shelves, for_each
from clawjury_orchestrator.statuses import NotFound, NotGranted, as_status

MIN_TOKEN_LENGTH = 16
_USUAL_PAGE = 50


class Orchestrator(JobServiceServicer):
    def __init__(self, runs: Runs, shelves: Shelves, workshop: Workshop, admission: Admission) -> None:
        self._runs, self._shelves, self._workshop, self._admission = runs, shelves, workshop, admission

    async def CreateJob(
        self, requests: AsyncIterator[pb.CreateJobRequest], context: Context
    ) -> pb.CreateJobResponse:
        backend, limit = self._workshop.backend, self._admission.max_upload_bytes
        async with as_status(context), backend.trial_scratch() as folder:
            header = (await anext(requests, pb.CreateJobRequest())).header
            submitter = self._admission.admit_job(jobs.check_name("job", header.name), header.spec)
            job = await planning.receive(header.spec, requests, backend, folder, limit)
            job.submitter = submitter
            await self._runs.create(header.name, await planning.sign(job, self._workshop.judge, folder))
        return pb.CreateJobResponse(job=job)

    async def RunJob(self, request: pb.RunJobRequest, context: Context) -> pb.RunJobResponse:
        async with as_status(context):
            if 0 < len(request.harness_token) < MIN_TOKEN_LENGTH:
                raise InputError(f"the token for harnesses needs at least {MIN_TOKEN_LENGTH} characters")
            request.harness_token = request.harness_token or secrets.token_urlsafe(24)
            return await self._start(request, None)

    async def RegradeJob(self, request: pb.RegradeJobRequest, context: Context) -> pb.RegradeJobResponse:
        run = pb.RunJobRequest(
            name=request.name, concurrency=request.concurrency, judge_keys=request.judge_keys
        )
        async with as_status(context):
            plan = await self._start(run, request)
        return pb.RegradeJobResponse(
            planned=plan.planned, remaining=plan.remaining, concurrency=plan.concurrency
        )

    async def WatchJob(
        self, request: pb.WatchJobRequest, context: Context
    ) -> AsyncIterator[pb.WatchJobResponse]:
        async with as_status(context):
            await self._readable(request.name)
            async for event in self._runs.watch(request.name, request.after):
                yield event

    async def CancelJob(self, request: pb.CancelJobRequest, context: Context) -> pb.CancelJobResponse:
        async with as_status(context):
            self._admission.check_owner(await self._plan(request.name))
            await self._runs.cancel(request.name)
        return pb.CancelJobResponse()

    async def GetServer(self, request: pb.GetServerRequest, context: Context) -> pb.GetServerResponse:
        async with as_status(context):
            response = self._admission.describe()
            response.version, response.backend = __version__, self._workshop.backend.name
            response.public_key = await self._workshop.judge.public_key()
        return response

    async def ListJobs(self, request: pb.ListJobsRequest, context: Context) -> pb.ListJobsResponse:
        found: list[pb.JobSummary] = []

        async def summarise(name: str) -> None:
            # A folder that holds no job, or one of somebody else's.
            with suppress(NotFound, NotGranted, InputError):
                job = await self._readable(name)
                summary = pb.JobSummary(
                    name=name,
                    submitter=job.submitter,
                    create_time=job.create_time,
                    suite=job.spec.suite,
                    agent=job.spec.agent.name or job.spec.agent.command,
                    trials=jobs.trial_count(job),
                    running=name in running,
                    seals=len(await self._shelves.below(f"{name}/seals")),
                )
                found.append(summary)

        async with as_status(context):
            size = min(request.page_size, PAGE) if request.page_size > 0 else _USUAL_PAGE
            names = sorted(name for name in await self._shelves.names() if name > request.page_token)
            running = await self._runs.running()
            await for_each(names[:size], summarise)
        found.sort(key=lambda summary: summary.name)
        return pb.ListJobsResponse(jobs=found, next_page_token=names[size - 1] if names[size:] else "")

    async def ListFiles(
        self, request: pb.ListFilesRequest, context: Context
    ) -> AsyncIterator[pb.ListFilesResponse]:
        async with as_status(context):
            await self._readable(request.name)
            folder = _below(request.name, request.folder) if request.folder else request.name
            async for page in self._shelves.sizes(folder):
                sizes = {name.partition("/")[2]: size for name, size in page.items()}
                wanted = (name for name in sizes if not (request.results_only and jobs.can_withhold(name)))
                yield pb.ListFilesResponse(sizes={name: sizes[name] for name in wanted})

    async def ReadFiles(
        self, request: pb.ReadFilesRequest, context: Context
    ) -> AsyncIterator[pb.ReadFilesResponse]:
        async with as_status(context):
            await self._readable(request.name)
            if len(request.paths) > PAGE:
                raise InputError(f"one call reads at most {PAGE:,} files")
            for path in request.paths:
                held = b""
                async for data in self._shelves.read(_below(request.name, path)):
                    if held:
                        yield pb.ReadFilesResponse(data=held)
                    held = data
                yield pb.ReadFilesResponse(data=held, last=True)

    async def _start(
        self, request: pb.RunJobRequest, regrade: pb.RegradeJobRequest | None
    ) -> pb.RunJobResponse:
        job = await self._plan(request.name)
        judging = job.spec.judging
        if changes := len(await self._shelves.below(f"{request.name}/judging")):
            judging = await self._shelves.message(f"{request.name}/{jobs.judging_path(changes)}", Judging)
        self._admission.admit_run(job, judging, request, regrade)
        return await self._runs.start(request, regrade)

    async def _plan(self, name: str) -> Job:
        try:
            return await self._shelves.message(f"{jobs.check_name('job', name)}/{jobs.PLAN}", Job)
        except NotFound:
            raise NotFound(f"no job is named {name!r}") from None

    async def _readable(self, name: str) -> Job:
        if not self._admission.may_read(job := await self._plan(name)):
            raise NotGranted(f"{name} is somebody else's job, and the token lacks the role read")
        return job


def _below(job: str, path: str) -> str:
    if not archive.is_relative_name(path) or str(PurePosixPath(path)) != path:
        raise InputError(f"{path[:200]!r} is not a path within a job")
    return f"{job}/{path}"
