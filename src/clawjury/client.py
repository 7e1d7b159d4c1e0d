"""The Python client of an orchestrator."""

from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

import grpc

from clawjury import demo, rpc
from clawjury.errors import InputError, MachineError
from clawjury.suites import Suite
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.job_pb2 import Job, JobSpec
from clawjury.v1.job_service_pb2_grpc import JobServiceStub
from clawjury.v1.trial_pb2 import Chunk

_CALLERS_FAULT = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.NOT_FOUND,
)


class Client:
    """Every call raises InputError for what the caller got wrong, and MachineError for the rest."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = JobServiceStub(channel)

    async def create_job(self, name: str, suite: Suite, spec: JobSpec) -> Job:
        """Store and sign a job. The fields of `spec` that follow from the suite are filled in."""
        header = pb.JobHeader(name=name, spec=spec)
        header.spec.suite = suite.name
        header.spec.hidden_paths.extend(sorted(map(str, suite.hidden_paths)))
        header.spec.network.demo_site |= any(demo.hosts(task.browser.sites) for task in suite.tasks)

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
        with _as_errors():
            async for event in self._stub.WatchJob(pb.WatchJobRequest(name=name)):
                yield event

    async def cancel_job(self, name: str) -> None:
        with _as_errors():
            await self._stub.CancelJob(pb.CancelJobRequest(name=name))


@contextmanager
def _as_errors() -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        if error.code() in _CALLERS_FAULT:
            raise InputError(error.details()) from error
        raise MachineError(f"the orchestrator failed: {error.details()}") from error
