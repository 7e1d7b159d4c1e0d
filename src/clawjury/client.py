"""The Python client of an orchestrator."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from clawjury import demo, rpc
from clawjury.errors import Outage
from clawjury.spec import check_for_server
from clawjury.suites import Suite
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.job_pb2 import Job, JobSpec
from clawjury.v1.job_service_pb2_grpc import JobServiceStub
from clawjury.v1.trial_pb2 import Chunk

_FAILING_SECONDS = 60


class Client:
    """Every call raises InputError for what the caller got wrong, and MachineError for the rest."""

    def __init__(self, channel: grpc.aio.Channel, *, is_server: bool = False) -> None:
        """A server is told no path of this machine, and is waited for when it goes away during a job."""
        self._stub, self._is_server = JobServiceStub(channel), is_server

    async def create_job(self, name: str, suite: Suite, spec: JobSpec) -> Job:
        """Store and sign a job. The fields of `spec` that follow from the suite are filled in."""
        header = pb.JobHeader(name=name, spec=spec)
        header.spec.suite = suite.name
        header.spec.hidden_paths.extend(sorted(map(str, suite.hidden_paths)))
        header.spec.network.demo_site |= any(demo.hosts(task.browser.sites) for task in suite.tasks)
        if self._is_server:
            check_for_server(header.spec)

        async def parts() -> AsyncIterator[pb.CreateJobRequest]:
            yield pb.CreateJobRequest(header=header)
            for task in suite.tasks:
                yield pb.CreateJobRequest(task=task)
            for digest, data in suite.archives.items():
                for start in range(0, len(data), rpc.CHUNK_BYTES):
                    yield pb.CreateJobRequest(
                        archive=Chunk(name=digest, data=data[start : start + rpc.CHUNK_BYTES])
                    )

        with _as_errors():
            return (await self._stub.CreateJob(parts())).job

    async def run_job(self, name: str, **options: Any) -> pb.RunJobResponse:
        """Start or resume a job, and return at once. `options` are the fields of `RunJobRequest`."""
        with _as_errors():
            return await self._stub.RunJob(pb.RunJobRequest(name=name, **options))

    async def regrade_job(self, name: str, **options: Any) -> pb.RegradeJobResponse:
        """Grade a job again, and return at once. `options` are the fields of `RegradeJobRequest`."""
        with _as_errors():
            return await self._stub.RegradeJob(pb.RegradeJobRequest(name=name, **options))

    async def watch_job(self, name: str) -> AsyncIterator[pb.WatchJobResponse]:
        """The events of the job's latest run. The last is `ended`."""
        request, heard = pb.WatchJobRequest(name=name), time.monotonic()
        while True:
            asked = time.monotonic()
            try:
                with _as_errors():
                    async for event in self._stub.WatchJob(request):
                        request.after, heard = event.cursor, time.monotonic()
                        yield event
                return
            except Outage:
                # A call that lasted was answered, even if no event came.
                if time.monotonic() - asked > _FAILING_SECONDS:
                    heard = time.monotonic()
                if not self._is_server or time.monotonic() - heard > rpc.PATIENCE_SECONDS:
                    raise
            await asyncio.sleep(rpc.RETRY_SECONDS)

    async def cancel_job(self, name: str) -> None:
        with _as_errors():
            await self._stub.CancelJob(pb.CancelJobRequest(name=name))


@contextmanager
def _as_errors() -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        raise rpc.error_of(error, "the orchestrator") from error
