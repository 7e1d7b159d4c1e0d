"""Pauses every request of the browser, logs it, and lets it go once it is known not to be guarded."""

import asyncio
import base64
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple

import grpc

from clawjury import rpc, telemetry
from clawjury.matching.body import MAX_BYTES, Body
from clawjury.network import Host
from clawjury.receipts import RECEIPT
from clawjury.v1 import interceptor_service_pb2 as pb
from clawjury.v1.interceptor_service_pb2_grpc import InterceptorServiceStub
from clawjury.v1.recorder_service_pb2 import StartRecording
from clawjury.v1.trial_pb2 import Cause
from clawjury_recorder.cdp import Message, Pipe
from clawjury_recorder.entries import request_entry
from clawjury_recorder.evidence import Evidence
from clawjury_recorder.local_sites import LocalSites
from clawjury_recorder.proxy import Proxy

ANSWER_SECONDS = 30
MAX_QUESTIONS = 5000
MAX_QUESTION_BYTES = 256 << 20
_FLOOD_CAVEAT = (
    "Some requests were blocked unchecked, since the pages sent more than could wait for a decision."
)


class InterceptorError(Exception):
    """The interceptor gave no answer."""


class _Question(NamedTuple):
    url: str
    method: str
    body: Body
    answer: Callable[[bool], None]  # Called with whether the request may go.
    network_id: str = ""

    @property
    def size(self) -> int:
        return len(self.url) + sum(len(part or b"") for part in self.body.parts)


class Guard:
    def __init__(
        self,
        start: StartRecording,
        evidence: Evidence,
        proxy: Proxy,
        halt: Callable[[Cause.ValueType, str], None],
    ) -> None:
        self._start, self._evidence, self._proxy, self._halt = start, evidence, proxy, halt
        self._questions: asyncio.Queue[_Question] = asyncio.Queue()
        self._question_bytes = 0
        self.on_request: Callable[[], None] = lambda: None
        self.matched: str | None = None  # The id that network events give the blocked request.
        self._is_decided = False
        self._is_finishing = False

    @asynccontextmanager
    async def connected(self, interceptor: str) -> AsyncIterator[None]:
        if not self._start.HasField("rule"):
            yield
            return
        async with rpc.connect(interceptor) as channel:
            call = InterceptorServiceStub(channel).Guard(wait_for_ready=True)
            opening = pb.OpenGuard(
                trial=self._start.trial, rule=self._start.rule, traceparent=telemetry.traceparent()
            )
            await self._exchange(call, pb.GuardRequest(open=opening))
            asking = asyncio.create_task(self._ask(call))
            try:
                yield
            finally:
                asking.cancel()

    async def attach(self, pipe: Pipe, local: LocalSites | None) -> None:
        """On the browser's own target, which alone sees every frame, worker and context.

        `local` are the pages to serve through the pipe, to a browser that has no proxy of ours.
        """
        fulfilling: set[asyncio.Task[None]] = set()
        session = (await pipe.call("Target.attachToBrowserTarget"))["sessionId"]

        def on_event(event: Message) -> None:
            if event["method"] != "Fetch.requestPaused":
                return
            paused = event["params"]
            request, handle = paused["request"], {"requestId": paused["requestId"]}

            body = _body_of(request)

            async def fulfil(sites: LocalSites) -> None:
                response = await sites.fulfil(request, b"".join(filter(None, body.parts)))
                pipe.send("Fetch.fulfillRequest", {**handle, **response}, session)

            def answer(may_go: bool) -> None:
                if may_go and local and local.serves(Host.of_url(request["url"])):
                    fulfilling.add(task := asyncio.create_task(fulfil(local)))
                    task.add_done_callback(fulfilling.discard)
                elif may_go:
                    self._proxy.expect(request["url"])
                    pipe.send("Fetch.continueRequest", handle, session)
                else:
                    # Aborted leaves the page as it is, where another reason would show an error in its place.
                    pipe.send("Fetch.failRequest", {**handle, "errorReason": "Aborted"}, session)

            question = _Question(request["url"], request["method"], body, answer, paused.get("networkId", ""))
            self._check(question, request["headers"], paused["resourceType"])

        pipe.listeners[session] = on_event
        await pipe.call("Fetch.enable", {"patterns": [{"urlPattern": "http*"}]}, session)

    def check_socket(self, url: str) -> None:
        """Chromium cannot pause a WebSocket's handshake, which is a GET too, so the proxy holds it."""
        self._check(_Question(url, "GET", Body(), self._proxy.hold_socket(url)), {}, "WebSocket")

    def block_all(self) -> None:
        self._is_finishing = True

    async def finish(self) -> None:
        """Decide the requests that are paused now, and no later one."""
        self.block_all()
        await self._questions.join()

    def _check(self, question: _Question, headers: dict[str, str], resource_type: str) -> None:
        self._evidence.log(
            "requests.jsonl",
            request_entry(question.url, question.method, headers, question.body, resource_type),
        )
        self.on_request()
        if self._is_decided or self._is_finishing:
            question.answer(False)
        elif question.method.upper() != self._start.rule.method:
            question.answer(True)
        elif self._questions.qsize() >= MAX_QUESTIONS or self._question_bytes >= MAX_QUESTION_BYTES:
            self._evidence.caveats.add(_FLOOD_CAVEAT)
            question.answer(False)
        else:
            self._question_bytes += question.size
            self._questions.put_nowait(question)

    async def _ask(self, call: grpc.aio.StreamStreamCall[pb.GuardRequest, pb.GuardResponse]) -> None:
        while True:
            question = await self._questions.get()
            if not self._is_decided:
                try:
                    self._act_on(await self._exchange(call, self._describe(question)), question)
                except InterceptorError as error:
                    self._decide(Cause.CAUSE_INTERCEPTOR_FAILED, str(error))
            question.answer(not self._is_decided)
            self._question_bytes -= question.size
            self._questions.task_done()

    def _describe(self, question: _Question) -> pb.GuardRequest:
        body = question.body
        texts = (question.url, question.method, body.content_type, body.content_encoding)
        url, method, content_type, content_encoding = (text.encode(errors="replace") for text in texts)
        return pb.GuardRequest(
            request=pb.PausedRequest(
                url=url.decode(),
                method=method.decode(),
                content_type=content_type.decode(),
                content_encoding=content_encoding.decode(),
                body=[pb.BodyPart(data=part) for part in body.parts],
                secrets=self._evidence.masker.secrets,
            )
        )

    def _act_on(self, response: pb.GuardResponse, question: _Question) -> None:
        if response.decision == pb.DECISION_MATCH:
            self.matched = question.network_id
            self._evidence.add(RECEIPT, response.receipt)
            self._decide(Cause.CAUSE_EVAL_MATCHED, "")
        elif response.decision != pb.DECISION_CONTINUE:
            where = self._evidence.masker.url(question.url)[:300]
            self._decide(
                Cause.CAUSE_REQUEST_UNDECIDED, f"blocked {question.method} {where} since {response.detail}"
            )

    def _decide(self, cause: Cause.ValueType, detail: str) -> None:
        self._is_decided = True
        self._halt(cause, detail)

    async def _exchange(
        self, call: grpc.aio.StreamStreamCall[pb.GuardRequest, pb.GuardResponse], message: pb.GuardRequest
    ) -> pb.GuardResponse:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await call.write(message)
                response = await call.read()
        except TimeoutError:
            raise InterceptorError(f"the interceptor gave no answer in {ANSWER_SECONDS} s") from None
        except (grpc.aio.AioRpcError, asyncio.InvalidStateError) as error:
            raise InterceptorError(f"the interceptor failed: {await call.details()}") from error
        if not isinstance(response, pb.GuardResponse):
            raise InterceptorError("the interceptor hung up")
        self._evidence.add(telemetry.SPANS, response.spans)
        return response


def _body_of(request: Message) -> Body:
    entries = request.get("postDataEntries") or [{}] * bool(request.get("hasPostData"))
    if not entries:
        return Body()
    if sum(len(entry.get("bytes", "")) for entry in entries) > MAX_BYTES * 4 // 3 + 4:
        entries = [{}]
    headers = {name.lower(): value for name, value in request["headers"].items()}
    parts = [base64.b64decode(entry["bytes"]) if "bytes" in entry else None for entry in entries]
    return Body(parts, headers.get("content-type", ""), headers.get("content-encoding", ""))
