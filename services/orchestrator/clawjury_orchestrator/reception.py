"""`AgentService`: lends trials to external harnesses."""

import asyncio
import hmac
import secrets
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import grpc

from clawjury import archive, rpc, service
from clawjury.errors import InputError, Outage
from clawjury.relay import forwarding
from clawjury.rpc import Context
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceServicer, add_AgentServiceServicer_to_server
from clawjury_orchestrator import meters
from clawjury_orchestrator.harnesses import Harnesses
from clawjury_orchestrator.lease import Claim, Expose, Lease
from clawjury_orchestrator.news import News
from clawjury_orchestrator.statuses import NotFound, UnknownToken, as_status

_FAREWELL_SECONDS = 2
# A tar's headers and padding come on top of its files.
_MAX_ARCHIVE_BYTES = archive.MAX_BYTES + archive.MAX_MEMBERS * 2048


@asynccontextmanager
async def on_loopback(path: str, on_cut: Callable[[], None]) -> AsyncIterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with forwarding(listener, path):
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"


class Reception(AgentServiceServicer):
    def __init__(self, scratch: Path) -> None:
        self.expose: Expose = on_loopback
        self.runs: dict[str, Harnesses] = {}  # By the job's name.
        self.news = News()
        self._scratch = scratch
        self._leases: dict[str, Lease] = {}
        self._returning = 0  # Harnesses that have finished a trial and not asked for the next.

    def new_token(self) -> str:
        return secrets.token_urlsafe(24)

    def open(self, job: str, token: str, seconds: float, on_claim: Callable[[], None]) -> Harnesses:
        def lend(claim: Claim) -> Lease:
            return Lease(claim, self.new_token(), seconds, self.expose)

        self.runs.pop(job, None)
        self.runs[job] = Harnesses(token, self._leases, lend, on_claim)
        self.news.tell()
        return self.runs[job]

    async def farewell(self) -> None:
        """A harness should hear that no work is left, and not find a closed port."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                while self._returning > 0:
                    await self.news.next().wait()

    async def ClaimTrial(self, request: pb.ClaimTrialRequest, context: Context) -> pb.ClaimTrialResponse:
        async with as_status(context):
            return await self._claim(request, context)

    async def ReportProgress(
        self, request: pb.ReportProgressRequest, context: Context
    ) -> pb.ReportProgressResponse:
        async with as_status(context):
            return await self._report(request, context)

    async def FinishTrial(
        self, requests: AsyncIterator[pb.FinishTrialRequest], context: Context
    ) -> pb.FinishTrialResponse:
        async with as_status(context):
            await self._finish(await anext(requests, pb.FinishTrialRequest()), requests, context)
        return pb.FinishTrialResponse()

    async def _claim(self, request: pb.ClaimTrialRequest, context: Context) -> pb.ClaimTrialResponse:
        harnesses, began = self._find(request), time.monotonic()
        if self._returning:
            self._returning -= 1
            self.news.tell()
        response = await harnesses.claim(request.request_id, self._patience(context))
        if response.HasField("assignment"):
            meters.claim_seconds.record(time.monotonic() - began)
        return response

    def _patience(self, context: Context) -> float | None:
        """How long the claim may wait for a trial."""
        return None

    def _find(self, request: pb.ClaimTrialRequest) -> Harnesses:
        """Of several jobs with one token, the latest."""
        given = request.token.encode()
        names = [name for name, run in self.runs.items() if hmac.compare_digest(given, run.token.encode())]
        if not names:
            raise UnknownToken("this is not the job's token for harnesses")
        if request.job not in ("", *names):
            raise NotFound(f"the job here is {names[-1]!r}")
        return self.runs[request.job or names[-1]]

    async def _report(self, request: pb.ReportProgressRequest, context: Context) -> pb.ReportProgressResponse:
        (lease := self._lease(request.token)).report(request)
        return pb.ReportProgressResponse(stop_reason=lease.stop_reason)

    async def _finish(
        self, first: pb.FinishTrialRequest, rest: AsyncIterator[pb.FinishTrialRequest], context: Context
    ) -> None:
        lease = self._lease(first.token)
        with tempfile.TemporaryFile(dir=self._scratch) as packed:
            packed.write(first.workspace_archive)
            async for part in rest:
                lease.renew()
                packed.write(part.workspace_archive)
                if packed.tell() > _MAX_ARCHIVE_BYTES:
                    raise InputError(f"the workspace is past {archive.LIMITS}")
            if packed.tell() < first.workspace_archive_size:
                raise Outage("only a part of the workspace arrived; send it again")
            self._lease(first.token)
            self._returning += 1
            await lease.finish(first, packed if packed.tell() else None)

    def _lease(self, token: str) -> Lease:
        if not (lease := self._leases.get(token)) or not lease.is_open:
            raise UnknownToken("no running trial has this token")
        return lease


@asynccontextmanager
async def on_own_port(address: str, scratch: Path) -> AsyncIterator[tuple[Reception, str]]:
    """On loopback, where the job's token for harnesses is all that a caller needs."""
    server, reception = grpc.aio.server(options=rpc.OPTIONS), Reception(scratch)
    add_AgentServiceServicer_to_server(reception, server)
    address = await service.listen(server, "clawjury.v1.AgentService", address or "127.0.0.1:0")
    await server.start()
    try:
        yield reception, address
        await reception.farewell()
    finally:
        await server.stop(1)
