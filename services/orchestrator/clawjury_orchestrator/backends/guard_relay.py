"""The interceptor as one trial's recorder sees it: a container holds no token, and signs for no other."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from clawjury import rpc
from clawjury.v1.interceptor_service_pb2 import GuardRequest, GuardResponse
from clawjury.v1.interceptor_service_pb2_grpc import (
    InterceptorServiceServicer,
    InterceptorServiceStub,
    add_InterceptorServiceServicer_to_server,
)
from clawjury.v1.trial_pb2 import TrialId


class _Relay(InterceptorServiceServicer):
    def __init__(self, interceptor: grpc.aio.Channel, trial: TrialId) -> None:
        self._stub, self._trial = InterceptorServiceStub(interceptor), trial

    async def Guard(
        self, requests: AsyncIterator[GuardRequest], context: rpc.Context
    ) -> AsyncIterator[GuardResponse]:
        call = self._stub.Guard(wait_for_ready=True)
        try:
            async for request in requests:
                if request.HasField("open") and request.open.trial != self._trial:
                    await context.abort(grpc.StatusCode.PERMISSION_DENIED, "this is another trial's guard")
                await call.write(request)
                if not isinstance(response := await call.read(), GuardResponse):
                    return
                yield response
        except (grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await context.abort(grpc.StatusCode.UNAVAILABLE, await call.details())
        finally:
            call.cancel()


@asynccontextmanager
async def serving(path: str, interceptor: grpc.aio.Channel, trial: TrialId) -> AsyncIterator[None]:
    server = grpc.aio.server(options=rpc.OPTIONS)
    add_InterceptorServiceServicer_to_server(_Relay(interceptor, trial), server)
    server.add_insecure_port(f"unix:{path}")
    await server.start()
    try:
        yield
    finally:
        await server.stop(None)
