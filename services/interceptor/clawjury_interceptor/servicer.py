"""`InterceptorService`."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from time import time_ns

import grpc

from clawjury import telemetry
from clawjury.errors import InputError
from clawjury.matching import Matcher
from clawjury.receipts import ReceiptKeys
from clawjury.rpc import Context
from clawjury.v1.interceptor_service_pb2 import Decision, GuardRequest, GuardResponse
from clawjury.v1.interceptor_service_pb2_grpc import InterceptorServiceServicer
from clawjury_interceptor.decision import decide


class Interceptor(InterceptorServiceServicer):
    def __init__(self, keys: ReceiptKeys) -> None:
        self._keys = keys

    async def Guard(
        self,
        requests: AsyncIterator[GuardRequest],
        context: Context,
    ) -> AsyncIterator[GuardResponse]:
        opening = (await anext(requests, GuardRequest())).open
        try:
            matcher = Matcher(opening.rule)
        except InputError as error:
            await context.abort(
                grpc.StatusCode.INVALID_ARGUMENT, f"a stream opens with a valid rule: {error}"
            )
        with telemetry.span("open guard", opening.traceparent) as span:
            pass
        yield GuardResponse(decision=Decision.DECISION_CONTINUE, spans=telemetry.take_spans(span))

        # A thread for each trial, so that a slow pattern holds up no other.
        thread, loop = ThreadPoolExecutor(1), asyncio.get_running_loop()
        try:
            async for message in requests:
                if not message.HasField("request"):
                    await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "the stream is open already")
                began = time_ns()
                response = await loop.run_in_executor(
                    thread, decide, message.request, matcher, opening.trial, self._keys
                )
                if response.decision != Decision.DECISION_CONTINUE:
                    decision = Decision.Name(response.decision)
                    with telemetry.span(
                        "block request", opening.traceparent, began, decision=decision
                    ) as span:
                        pass
                    response.spans = telemetry.take_spans(span)
                yield response
        finally:
            thread.shutdown(wait=False)
