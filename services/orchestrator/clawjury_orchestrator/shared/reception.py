"""`AgentService` on a replica: a call about a trial that another holds is passed on to that one."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
import sqlalchemy as sa

from clawjury import rpc
from clawjury.access.tokens import fingerprint
from clawjury.errors import Outage
from clawjury.rpc import Context
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceStub
from clawjury_orchestrator.harnesses import NONE_YET
from clawjury_orchestrator.reception import Reception
from clawjury_orchestrator.shared.database import Database
from clawjury_orchestrator.shared.members import PEER_NAME, Members
from clawjury_orchestrator.shared.queue import Slots
from clawjury_orchestrator.shared.tables import runs
from clawjury_orchestrator.statuses import NotFound, UnknownToken

_PASSED_ON = "clawjury-passed-on"
_TAKING_UP_SECONDS = 5
_PASSED_CLAIM_SECONDS = 3


class SharedReception(Reception):
    def __init__(self, scratch: Path, database: Database, members: Members, slots: Slots) -> None:
        super().__init__(scratch)
        self._database, self._members, self._slots = database, members, slots
        self._channels: dict[str, tuple[grpc.aio.Channel, Any]] = {}
        self._passing, self._is_closing = 0, False

    def new_token(self) -> str:
        return self._members.new_token()

    async def farewell(self) -> None:
        self._is_closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * _PASSED_CLAIM_SECONDS):
                while self._passing:
                    await self.news.next().wait()

    async def close(self) -> None:
        for channel, _ in self._channels.values():
            await channel.close()

    async def _claim(self, request: pb.ClaimTrialRequest, context: Context) -> pb.ClaimTrialResponse:
        while peer := self._better_replica(context):
            try:
                answer: pb.ClaimTrialResponse = await self._pass_on(peer, "ClaimTrial", request, context)
                return answer
            except grpc.aio.AioRpcError as error:
                if error.details() != NONE_YET:
                    raise
        while self._slots.capacity:
            taken_up = self.news.next()
            with suppress(UnknownToken, NotFound):
                return await super()._claim(request, context)
            ours = sa.select(runs.c.job, runs.c.ended).where(
                runs.c.harness_token_sha256 == fingerprint(request.token)
            )
            if not (
                found := [row for row in await self._database.rows(ours) if request.job in ("", row.job)]
            ):
                raise UnknownToken("this is not the job's token for harnesses")
            if all(row.ended for row in found):
                return pb.ClaimTrialResponse()
            with suppress(TimeoutError):
                await asyncio.wait_for(taken_up.wait(), _TAKING_UP_SECONDS)
        raise Outage("this replica is stopping; ask again")

    async def _report(self, request: pb.ReportProgressRequest, context: Context) -> pb.ReportProgressResponse:
        if not (peer := await self._members.holder_of(request.token)):
            return await super()._report(request, context)
        answer: pb.ReportProgressResponse = await self._pass_on(peer, "ReportProgress", request, context)
        return answer

    async def _finish(
        self, first: pb.FinishTrialRequest, rest: AsyncIterator[pb.FinishTrialRequest], context: Context
    ) -> None:
        async def parts() -> AsyncIterator[pb.FinishTrialRequest]:
            yield first
            async for part in rest:
                yield part

        if peer := await self._members.holder_of(first.token):
            await self._pass_on(peer, "FinishTrial", parts(), context)
        else:
            await super()._finish(first, rest, context)

    async def _pass_on(self, peer: Any, method: str, request: object, context: Context) -> Any:
        if self._is_closing:
            raise Outage("this replica is stopping; ask again")
        # The harness's own token, so that the call gains nothing by the way that it took.
        metadata = ("authorization", _headers(context)["authorization"]), (_PASSED_ON, "1")
        self._passing += 1
        try:
            return await getattr(self._stub(peer), method)(request, metadata=metadata)
        finally:
            self._passing -= 1
            if self._is_closing:
                self.news.tell()

    def _patience(self, context: Context) -> float | None:
        """A claim that was passed on comes back soon, so that a replica that stops need not cut it off."""
        return _PASSED_CLAIM_SECONDS if _PASSED_ON in _headers(context) else None

    def _better_replica(self, context: Context) -> Any | None:
        """A load balancer deals out connections, so the claims of many harnesses may all arrive here."""
        busy = sum(queue.held for queue in self._slots.queues.values()) + sum(
            run.idle for run in self.runs.values()
        )
        if busy < self._slots.capacity or _PASSED_ON in _headers(context):
            return None
        others = [row for row in self._members.living.values() if row.capacity and row.id != self._members.id]
        return random.choice(others) if others else None

    def _stub(self, peer: Any) -> Any:
        if peer.address not in self._channels:
            # Dropping the channel to a replica that is gone closes it.
            living = {row.address for row in self._members.living.values()}
            self._channels = {address: pair for address, pair in self._channels.items() if address in living}
            channel = rpc.connect(peer.address, "", name=PEER_NAME)
            self._channels[peer.address] = channel, AgentServiceStub(channel)
        return self._channels[peer.address][1]


def _headers(context: Context) -> dict[str, str | bytes]:
    return dict(context.invocation_metadata() or ())
