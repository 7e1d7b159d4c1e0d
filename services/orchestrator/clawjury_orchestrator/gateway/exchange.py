"""One call: admitted by the budgets, sent until the provider takes it, passed back, and recorded."""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime

import aiohttp
from aiohttp import web

from clawjury.models import Tokens, cost_of
from clawjury.models.blame import Blame, blame
from clawjury.models.provider import RETRIES, Provider, pause_before, retry_after
from clawjury_orchestrator.gateway import failures, sse
from clawjury_orchestrator.gateway.answering import Answer, refusal
from clawjury_orchestrator.gateway.apis.base import Json, error_of, loads, mappings, string
from clawjury_orchestrator.gateway.budget import Budget, Spent
from clawjury_orchestrator.gateway.calls import Reason, Stop, TrialCalls
from clawjury_orchestrator.gateway.failures import Failure
from clawjury_orchestrator.gateway.messages import TOOL, Message
from clawjury_orchestrator.gateway.outgoing import Outgoing

# The official SDKs try three times, so this is one call of theirs.
FAILED_CALLS_TO_END = 3
MAX_REPLY_BYTES = 64 << 20
BYTES_PER_TOKEN = 4  # For estimates.
_MAX_ERROR_BYTES = 64 << 10


class Exchange:
    def __init__(
        self, request: web.BaseRequest, outgoing: Outgoing, provider: Provider, calls: TrialCalls
    ) -> None:
        self.answer = Answer(request)
        self.is_at_provider = False
        self._query, self._outgoing, self._provider, self._calls = request.query, outgoing, provider, calls
        self._reply = outgoing.api()
        self._asked_at = _now()

    async def run(self, job_budget: Budget, charge: Callable[[float], None], first_pause: float) -> None:
        ceiling = self._outgoing.ceiling_usd(self._provider.settings)
        failure: Failure | None = Failure(Blame.AGENT, 401, "the trial ended during the call")
        try:
            async with AsyncExitStack() as reserved:
                with self._calls.held():
                    for budget in (self._calls.budget, job_budget):
                        await reserved.enter_async_context(budget.reserve(ceiling))
                try:
                    # An agent that tired of waiting has sent the call again, or has gone.
                    if self.answer.is_awaited:
                        failure = await self._send(first_pause)
                    else:
                        failure = Failure(Blame.AGENT, 408, "the agent hung up before the call was sent")
                finally:
                    charge(self._record(failure))
        except Spent as spent:
            is_jobs = spent.budget is job_budget
            detail = f"the {'job' if is_jobs else 'trial'}'s budget: {spent}"
            self._calls.end(Stop(Reason.JOB_BUDGET if is_jobs else Reason.TRIAL_BUDGET, detail))
            self._record(failure := Failure(Blame.AGENT, 402, detail))
        if failure:
            await self._report(failure)

    async def _send(self, first_pause: float) -> Failure | None:
        calls, retries, spare_keys = self._calls, 0, len(self._provider.keys) - 1
        while True:
            key_number = calls.key_number
            failure = await self._try(key_number)
            if failure is None or failure.blame is Blame.AGENT:
                calls.provider_fault, calls.failed_in_a_row = None, 0
                return failure
            reason = Reason.PROVIDER_OUTAGE if failure.blame is Blame.OUTAGE else Reason.PROVIDER_REFUSED
            calls.provider_fault = fault = Stop(reason, failure.detail)
            if failure.blame is Blame.KEY or failure.status == 429:
                calls.key_number = key_number + 1
            if self.answer.response is not None or not self.answer.is_awaited or not calls.is_open:
                break
            if failure.blame is Blame.KEY and spare_keys:
                spare_keys -= 1
            elif failure.blame is Blame.OUTAGE and retries < RETRIES:
                with calls.held():
                    await asyncio.sleep(pause_before(retries, first_pause, failure.retry_after))
                retries, spare_keys = retries + 1, len(self._provider.keys) - 1
            else:
                break
        calls.failed_in_a_row += 1
        # A runtime may probe for an API that the provider lacks, and then use another.
        is_final = failure.blame is Blame.KEY and not spare_keys
        if is_final or calls.failed_in_a_row >= FAILED_CALLS_TO_END:
            calls.end(fault)
        return failure

    async def _try(self, key_number: int) -> Failure | None:
        self._reply, self.is_at_provider = self._outgoing.api(), True
        failure: Failure | None
        sent = self._outgoing
        try:
            async with self._provider.post(
                sent.api.name, sent.data, sent.headers, self._query, key_number
            ) as reply:
                if reply.status != 200:
                    failure = self._failure(reply.status, await read_up_to(reply.content, _MAX_ERROR_BYTES))
                    failure.retry_after = retry_after(reply)
                elif reply.content_type == "text/event-stream":
                    await self._pass_stream(reply)
                    failure = self._failure_under_200()
                else:
                    await self._pass_whole(reply)
                    failure = self._failure_under_200()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = self._provider.mask_error(f"{type(error).__name__}: {error}".encode(errors="replace"))
            failure = Failure(Blame.OUTAGE, 502, f"the connection to the provider failed: {_short(cause)}")
            if self._reply.is_complete:
                return self._failure_under_200()
        # A stream that has begun is billed, however it ends.
        self.is_at_provider = self.answer.response is not None
        if failure is None:
            self._provider.working_apis.add(self._outgoing.api.name)
        return failure

    async def _pass_whole(self, reply: aiohttp.ClientResponse) -> None:
        data = await read_up_to(reply.content, MAX_REPLY_BYTES)
        self._reply.read_whole(loads(data) or {})
        if self._reply.is_complete and not self._reply.error:
            await self.answer.whole(
                web.Response(body=self._provider.masker.data(data), content_type="application/json")
            )

    async def _pass_stream(self, reply: aiohttp.ClientResponse) -> None:
        splitter, size, data = sse.Splitter(), 0, b"start"
        while data and size <= MAX_REPLY_BYTES and not self._reply.error:
            size += len(data := await reply.content.readany())
            # Whole events only, so that no key is split between two writes.
            passed = b"".join(event for event in splitter.feed(data) if self._read_event(event))
            if self._reply.error and self.answer.response is None:
                return
            if passed:
                # The agent may finish on this, before the stream is seen to end.
                self._calls.provider_fault = None
                mask = self._provider.mask_error if self._reply.error else self._provider.masker.data
                await self.answer.stream(mask(passed))

    def _read_event(self, event: bytes) -> bool:
        """Whether the agent is to get it."""
        data = sse.data_of(event)
        parsed: Json = loads(data) or {}
        self._reply.read_event(parsed)
        self._reply.is_complete |= data == b"[DONE]"
        return not (self._outgoing.hides_usage and parsed.get("usage") and not parsed.get("choices"))

    def _failure_under_200(self) -> Failure | None:
        if error := self._reply.error:
            return self._failure(
                failures.status_of(error), json.dumps({"type": "error", "error": error}).encode()
            )
        if not self._reply.is_complete:
            return Failure(
                Blame.OUTAGE, 502, "the provider's reply was cut short, too large or not of this API"
            )
        return None

    def _failure(self, status: int, body: bytes) -> Failure:
        has_worked = self._outgoing.api.name in self._provider.working_apis
        whose = blame(status, body.decode(errors="replace"), self._outgoing.imposed, has_worked)
        body = self._provider.mask_error(body)
        parsed = loads(body)
        said = string(error_of(parsed or {}).get("message")).encode(errors="replace") or body
        detail = f"{self._provider.settings.url(self._outgoing.api.name)} answered {status}: {_short(said)}"
        return Failure(whose, status if status >= 400 else 502, detail, body if parsed else b"")

    async def _report(self, failure: Failure) -> None:
        if self.answer.response is None:
            own = web.Response(status=failure.status, body=failure.body, content_type="application/json")
            await self.answer.whole(own if failure.body else refusal(failure.status, failure.detail))
        elif not self._reply.error:
            self.answer.break_off()

    def _record(self, failure: Failure | None) -> float:
        """Returns the cost. It runs after the reply has gone out, so that the agent does not wait for it."""
        body, usage = self._outgoing.body, self._calls.usage
        history, tools = list(self._outgoing.api.history(body)), mappings(body.get("tools"))
        reply = self._reply.message()
        reply.timestamp, reply.error = _now(), failure.detail if failure else ""
        reply.used_tools = bool(tools) or any(message.role == TOOL for message in history)
        if self.is_at_provider:
            if reply.tokens is None or not self._reply.is_complete:
                reply.tokens, reply.is_estimate = _estimate(body, history, reply), True
            reply.cost_usd = cost_of(reply.tokens, self._provider.settings.prices)
            usage.calls += 1
            usage.estimated_calls += reply.is_estimate
            usage.tokens += reply.tokens
        self._calls.transcript.add_request(history, tools, self._asked_at)
        self._calls.transcript.add_reply(reply)
        return reply.cost_usd or 0.0


def _estimate(request: Json, history: list[Message], reply: Message) -> Tokens:
    written = len(reply.text) + len(reply.reasoning) + sum(len(str(call.arguments)) for call in reply.calls)
    known = reply.tokens or Tokens(input=estimate_prompt(request, history))
    return replace(known, output=max(known.output, written // BYTES_PER_TOKEN))


def estimate_prompt(request: Json, history: list[Message]) -> int:
    size = sum(len(message.text.encode(errors="replace")) for message in history)
    return 1 + (size + len(json.dumps(request.get("tools", "")))) // BYTES_PER_TOKEN


async def read_up_to(body: aiohttp.StreamReader, limit: int) -> bytes:
    try:
        return await body.readexactly(limit)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _short(text: bytes) -> str:
    return " ".join(text.decode(errors="replace").split())[:300]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
