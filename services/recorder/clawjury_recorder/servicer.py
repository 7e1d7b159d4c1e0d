"""`RecorderService`."""

import asyncio
from collections.abc import AsyncIterator

import grpc

from clawjury.errors import InputError
from clawjury.network import check_policy
from clawjury.rpc import Context
from clawjury.v1.recorder_service_pb2 import RecordRequest, RecordResponse, StopRecording
from clawjury.v1.recorder_service_pb2_grpc import RecorderServiceServicer
from clawjury_recorder.recording import Recording, Site


class Recorder(RecorderServiceServicer):
    def __init__(self, site: Site) -> None:
        self._site = site
        self._running: asyncio.Task[None] | None = None

    async def Record(
        self,
        requests: AsyncIterator[RecordRequest],
        context: Context,
    ) -> AsyncIterator[RecordResponse]:
        first = await anext(requests, RecordRequest())
        try:
            check_policy(first.start.network)
            if not first.HasField("start"):
                raise InputError("a stream opens with `start`")
            if not first.start.token and not self._site.cdp_address.startswith("unix:"):
                raise InputError("a CDP gateway on TCP needs a token")
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        if self._running and not self._running.done():
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "this recorder's browser is in use")

        async def told_to_stop() -> StopRecording:
            while (request := await anext(requests, RecordRequest())).HasField(
                "carried"
            ) and recording.courier:
                recording.courier.on_carried()
            return request.stop

        recording = Recording(first.start, self._site)
        running = self._running = asyncio.create_task(recording.run(told_to_stop))
        running.add_done_callback(lambda _: recording.evidence.events.put_nowait(None))
        context.add_done_callback(lambda _: self._cancel(running))  # type: ignore[arg-type]
        while event := await recording.evidence.events.get():
            yield event
            recording.evidence.events.task_done()
        await running

    async def abandon(self) -> None:
        if self._running:
            self._cancel(self._running)
            await asyncio.wait([self._running])

    @staticmethod
    def _cancel(running: asyncio.Task[None]) -> None:
        # Once only: a second cancellation would cut the browser's orderly end short.
        if not running.cancelling():
            running.cancel()
