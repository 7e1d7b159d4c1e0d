"""`AgentService`: lends a job's trials to external harnesses."""

import asyncio
import hmac
import secrets
import tempfile
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import grpc

from clawjury import archive, rpc, service
from clawjury.errors import InputError
from clawjury.rpc import Context
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceServicer, add_AgentServiceServicer_to_server
from clawjury_orchestrator.lease import Lease

MIN_TOKEN_LENGTH = 16
_FAREWELL_SECONDS = 2
# A tar's headers and padding come on top of its files.
_MAX_ARCHIVE_BYTES = archive.MAX_BYTES + archive.MAX_MEMBERS * 2048

Claim = asyncio.Future[pb.ClaimTrialResponse]


class Harnesses(AgentServiceServicer):
    def __init__(self, job: str, token: str, scratch: Path) -> None:
        if token and len(token) < MIN_TOKEN_LENGTH:
            raise InputError(f"the token for harnesses needs at least {MIN_TOKEN_LENGTH} characters")
        self.token = token or secrets.token_urlsafe(24)
        self.address = ""
        self._job, self._scratch = job, scratch
        self._waiting: deque[Claim] = deque()
        self._by_request: dict[str, Claim] = {}
        self._leases: dict[str, Lease] = {}
        self._changed = asyncio.Event()
        self._returning = 0  # Harnesses that have finished a trial and not asked for the next.
        self._is_over = False

    @asynccontextmanager
    async def serving(self, address: str) -> AsyncIterator[None]:
        server = grpc.aio.server(options=rpc.OPTIONS)
        add_AgentServiceServicer_to_server(self, server)
        self.address = await service.listen(server, "clawjury.v1.AgentService", address or "127.0.0.1:0")
        await server.start()
        try:
            yield
            self.close()
            # A harness should hear that no work is left, and not find a closed port.
            with suppress(TimeoutError):
                async with asyncio.timeout(_FAREWELL_SECONDS):
                    while self._returning > 0:
                        await self._changed.wait()
        finally:
            await server.stop(1)

    def close(self) -> None:
        """Lend no more trials."""
        self._is_over = True
        for claim in self._waiting:
            if not claim.done():
                claim.set_result(pb.ClaimTrialResponse())
        self._announce()

    @asynccontextmanager
    async def reserve(self, seconds: float) -> AsyncIterator[Lease | None]:
        """Wait for a harness, so that no browser idles without one. None once closed."""
        while not self._is_over and not (claim := self._next_claim()):
            await self._changed.wait()
        if self._is_over or not claim:
            yield None
            return
        lease = Lease(claim, seconds)
        self._leases[lease.token] = lease
        try:
            yield lease
        finally:
            del self._leases[lease.token]
            if not claim.done():
                # The trial ended before its agent's turn, so the harness gets the next.
                self._waiting.appendleft(claim)
                (self.close if self._is_over else self._announce)()
            else:
                self._by_request.pop(next((k for k, v in self._by_request.items() if v is claim), ""), None)

    async def ClaimTrial(self, request: pb.ClaimTrialRequest, context: Context) -> pb.ClaimTrialResponse:
        if not hmac.compare_digest(request.token.encode(), self.token.encode()):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "this is not the job's token for harnesses")
        if request.job not in ("", self._job):
            await context.abort(grpc.StatusCode.NOT_FOUND, f"the job here is {self._job!r}")
        self._returning = max(0, self._returning - 1)
        claim = self._by_request.get(request.request_id)
        if not claim or claim.cancelled():
            self._waiting.append(claim := asyncio.get_running_loop().create_future())
            if request.request_id:
                self._by_request[request.request_id] = claim
        (self.close if self._is_over else self._announce)()
        # A harness that hangs up cancels its claim.
        return await claim

    async def ReportProgress(
        self, request: pb.ReportProgressRequest, context: Context
    ) -> pb.ReportProgressResponse:
        lease = await self._lease(request.token, context)
        try:
            lease.report(request)
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return pb.ReportProgressResponse(stop_reason=lease.stop_reason)

    async def FinishTrial(
        self, requests: AsyncIterator[pb.FinishTrialRequest], context: Context
    ) -> pb.FinishTrialResponse:
        first = await anext(requests, pb.FinishTrialRequest())
        lease = await self._lease(first.token, context)
        with tempfile.TemporaryFile(dir=self._scratch) as packed:
            packed.write(first.workspace_archive)
            async for part in requests:
                lease.renew()
                packed.write(part.workspace_archive)
                if packed.tell() > _MAX_ARCHIVE_BYTES:
                    await context.abort(
                        grpc.StatusCode.INVALID_ARGUMENT, f"the workspace is past {archive.LIMITS}"
                    )
            await self._lease(first.token, context)
            self._returning += 1
            try:
                await lease.finish(first, packed if packed.tell() else None)
            except InputError as error:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return pb.FinishTrialResponse()

    async def _lease(self, token: str, context: Context) -> Lease:
        if not (lease := self._leases.get(token)) or not lease.is_open:
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "no running trial has this token")
        assert lease
        return lease

    def _next_claim(self) -> Claim | None:
        while self._waiting:
            if not (claim := self._waiting.popleft()).done():
                return claim
        return None

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
