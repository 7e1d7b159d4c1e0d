"""The orchestrator's calls to the judge."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

import grpc

from clawjury.errors import MachineError
from clawjury.rpc import CHUNK_BYTES, JUDGING_SECONDS
from clawjury.v1 import judge_service_pb2 as pb
from clawjury.v1.judge_service_pb2_grpc import JudgeServiceStub
from clawjury.v1.trial_pb2 import Chunk, File

T = TypeVar("T")
_ANSWER_SECONDS = 60
# A scenario's checker may take 150 s on the final workspace, and as long on the untouched one.
_GRADING_SECONDS = 360


class JudgeClient:
    def __init__(self, channel: grpc.aio.Channel, tries: int = 3) -> None:
        self._stub, self._tries = JudgeServiceStub(channel), tries

    async def public_key(self) -> str:
        return (
            await self._persist(lambda: self._stub.GetKey(pb.GetKeyRequest(), wait_for_ready=True))
        ).public_key

    async def seal_job(self, job_id: str, number: int, complete: bool, files: Iterable[File]) -> bytes:
        request = pb.SealJobRequest(job_id=job_id, number=number, complete=complete, files=files)
        return (await self._persist(lambda: self._stub.SealJob(request, wait_for_ready=True))).seal

    async def grade(self, start: pb.StartGrading, files: Mapping[str, Path]) -> pb.SealedVerdict:
        """`files` are all that the judge may ask for, by digest."""

        async def converse() -> pb.SealedVerdict:
            call = self._stub.Grade(wait_for_ready=True)
            try:
                await call.write(pb.GradeRequest(start=start))
                while isinstance(response := await call.read(), pb.GradeResponse):
                    if response.HasField("sealed"):
                        return response.sealed
                    with files[response.wanted_digest].open("rb") as file:
                        while data := file.read(CHUNK_BYTES):
                            await call.write(
                                pb.GradeRequest(file=Chunk(name=response.wanted_digest, data=data))
                            )
                    await call.write(pb.GradeRequest(file=Chunk(name=response.wanted_digest)))
            except asyncio.InvalidStateError:
                await call.read()  # Raises the reason why the call is over.
            finally:
                call.cancel()
            raise MachineError("the judge gave no verdict")

        return await self._persist(converse, _GRADING_SECONDS + JUDGING_SECONDS * start.HasField("judging"))

    async def _persist(self, call: Callable[[], Awaitable[T]], seconds: int = _ANSWER_SECONDS) -> T:
        """A judge that died is started again, and every call to it can be repeated."""
        for _ in range(self._tries):
            try:
                async with asyncio.timeout(seconds):
                    return await call()
            except TimeoutError:
                raise MachineError(f"the judge gave no answer in {seconds} s") from None
            except grpc.aio.AioRpcError as error:
                failure = error.details()
                if error.code() == grpc.StatusCode.INVALID_ARGUMENT:
                    break
        raise MachineError(f"the judge failed: {failure}")
