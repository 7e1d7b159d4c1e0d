"""The gateway of one job: its trials, their tokens, and the paths that it serves."""

import asyncio
import itertools
import math
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from aiohttp import web
from aiohttp.http import HttpProcessingError

from clawjury.masking import Masker
from clawjury.models import ModelSettings
from clawjury.models.provider import Provider
from clawjury.models.settings import check_budgets
from clawjury.traces import OBSERVED, TRACE, Trace
from clawjury_orchestrator.gateway import atif, incoming, outgoing
from clawjury_orchestrator.gateway.answering import refusal
from clawjury_orchestrator.gateway.apis import BY_PATH
from clawjury_orchestrator.gateway.apis.anthropic import Messages
from clawjury_orchestrator.gateway.budget import Budget
from clawjury_orchestrator.gateway.calls import TrialCalls, Usage
from clawjury_orchestrator.gateway.exchange import Exchange, estimate_prompt, read_up_to
from clawjury_orchestrator.gateway.messages import ASSISTANT, USER, Message
from clawjury_orchestrator.gateway.normalising import events_of
from clawjury_orchestrator.gateway.transcript import MAX_BYTES, MESSAGES_FILE, Append, Transcript

MAX_REQUEST_BYTES = 32 << 20
MAX_CALLS_AT_ONCE = 16  # Of one trial.
_COUNT_TOKENS = "/messages/count_tokens"


@dataclass
class _Trial:
    calls: TrialCalls
    requests: int = 0
    exchanges: dict[asyncio.Task[None], Exchange] = field(default_factory=dict)


class ModelGateway:
    """An async context manager, one for each run of a job.

    Args:
        budget: The job's, with what its earlier runs have spent.
        first_pause: Seconds before the first retry, if the provider names none. Each next pause is double.
        grace_seconds: How long a call may outlive its trial, to report its usage.

    Raises:
        InputError: there is a budget, and the model's prices are unknown.
    """

    _provider: Provider

    def __init__(
        self,
        settings: ModelSettings,
        budget: Budget,
        trial_budget_usd: float | None = None,
        *,
        first_pause: float = 1.0,
        grace_seconds: float = 5.0,
    ) -> None:
        check_budgets(settings, None if budget.limit_usd == math.inf else budget.limit_usd, trial_budget_usd)
        self.settings = settings
        self._budget, self._trial_budget_usd = budget, trial_budget_usd
        self._first_pause, self._grace_seconds = first_pause, grace_seconds
        self._trials: dict[str, _Trial] = {}
        self._key_numbers = itertools.count()

    async def __aenter__(self) -> Self:
        self._provider = Provider(self.settings)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._provider.close()

    @asynccontextmanager
    async def trial(
        self,
        append: Append,
        masker: Masker,
        instruction: str,
        agent_name: str,
        agent_version: str,
        tool_names: Mapping[str, str],
    ) -> AsyncIterator[TrialCalls]:
        """Admit one trial's calls. On leaving, its token dies, and its usage and evidence are final.

        Args:
            append: Adds bytes to the file of evidence with that name.
            tool_names: What checkers call a runtime's `TOOL`, or the key of an argument, `TOOL.KEY`.
        """
        masker = Masker([*masker.secrets, *self._provider.masker.secrets])
        usage = Usage(cost_usd=0.0 if self.settings.prices else None)
        transcript, budget = Transcript(append, masker), Budget(self._trial_budget_usd)
        calls = TrialCalls(transcript, budget, usage, next(self._key_numbers))
        self._trials[calls.token] = trial = _Trial(calls)
        started = time.monotonic()
        try:
            yield calls
        finally:
            del self._trials[calls.token]
            calls.is_open, seconds = False, round(time.monotonic() - started, 3)
            await self._finish_calls(trial)
            instruction = masker.text(instruction)
            trace = _trace(calls, instruction, tool_names, seconds)
            agent = {"name": agent_name, "version": agent_version, "model_name": self.settings.name}
            agent_with_tools = agent | {"tool_definitions": list(transcript.tools.values()) or None}
            messages = transcript.messages or [Message(USER, instruction)]
            append(MESSAGES_FILE, b"")
            append(TRACE, trace.dumps())
            append(atif.TRAJECTORY, atif.trajectory(messages, trace, agent_with_tools))

    async def _finish_calls(self, trial: _Trial) -> None:
        tasks = list(trial.exchanges)
        if not tasks:
            return
        # What a call meets after the trial's end says nothing about why the agent stopped.
        fault = trial.calls.provider_fault
        for task, exchange in trial.exchanges.items():
            if not exchange.is_at_provider:
                task.cancel()
        try:
            await asyncio.wait(tasks, timeout=self._grace_seconds)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            trial.calls.provider_fault = fault

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Answer any request that an agent sends."""
        given = (
            request.headers.get("x-api-key", ""),
            request.headers.get("authorization", "").partition(" ")[2],
        )
        trial = next((self._trials[token] for token in given if token in self._trials), None)
        if trial is None:
            return refusal(401, "this is not the token of a running trial")
        # Clients differ in whether their base URL holds the version, and some add it twice.
        path = request.path.removeprefix("/v1").removeprefix("/v1")
        if request.method == "GET" and (path == "/models" or path.startswith("/models/")):
            return self._describe_model(as_list=path == "/models")
        if request.method != "POST" or not (path in BY_PATH or path == _COUNT_TOKENS):
            return refusal(404, f"the gateway serves POST to {', '.join(f'/v1{path}' for path in BY_PATH)}")
        if trial.requests >= MAX_CALLS_AT_ONCE:
            return refusal(429, f"a trial may make {MAX_CALLS_AT_ONCE} calls at once")
        trial.requests += 1
        trial.calls.began.set()
        try:
            return await self._call(trial, path, request)
        finally:
            trial.requests -= 1

    async def _call(self, trial: _Trial, path: str, request: web.BaseRequest) -> web.StreamResponse:
        too_large = refusal(413, f"a request may have {MAX_REQUEST_BYTES >> 20} MB")
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            return too_large
        try:
            data = await read_up_to(request.content, MAX_REQUEST_BYTES + 1)
        except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
            return refusal(400, "the request's body cannot be read")
        calls = trial.calls
        if len(data) > MAX_REQUEST_BYTES:
            return too_large
        if (asked := incoming.read(data)) is None:
            return refusal(400, "the request's body must be a JSON object with fields, in UTF-8")
        if not calls.is_open:
            return refusal(401, "the trial has ended")
        if path == _COUNT_TOKENS:
            history = list(Messages.history(asked.body))
            return web.json_response({"input_tokens": estimate_prompt(asked.body, history)})
        if calls.stop:
            return refusal(402, f"the trial is being stopped: {calls.stop.detail}")
        if calls.transcript.is_full:
            return refusal(413, f"a trial's messages may have {MAX_BYTES >> 20} MB in all")
        prepared = outgoing.prepare(BY_PATH[path], asked, request.headers, self.settings)
        exchange = Exchange(request, prepared, self._provider, calls)
        # A task of its own, since the server may cancel this one when the agent hangs up.
        task = asyncio.create_task(
            exchange.run(self._budget, partial(self._charge, calls), self._first_pause)
        )
        trial.exchanges[task] = exchange
        task.add_done_callback(trial.exchanges.pop)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        elif exchange.answer.response is not None:
            exchange.answer.break_off()
        response = exchange.answer.response
        return refusal(401, "the trial has ended") if response is None else response

    def _charge(self, calls: TrialCalls, cost_usd: float) -> None:
        if cost_usd:
            calls.budget.charge(cost_usd)
            calls.usage.cost_usd = calls.budget.spent_usd
            self._budget.charge(cost_usd)

    def _describe_model(self, as_list: bool) -> web.Response:
        """With the fields of both OpenAI's and Anthropic's lists."""
        name, window = self.settings.model_id, self.settings.context_window
        model = {"id": name, "object": "model", "created": 0, "owned_by": "clawjury"}
        model |= {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        model |= {"context_length": window} if window else {}
        return web.json_response({"object": "list", "data": [model], "has_more": False} if as_list else model)


def _trace(calls: TrialCalls, instruction: str, tool_names: Mapping[str, str], seconds: float) -> Trace:
    messages = calls.transcript.messages
    trace = Trace(events_of(messages, instruction, tool_names), source=OBSERVED)
    replies = [message for message in messages if message.role == ASSISTANT]
    trace.metrics = {
        "assistant_turns": sum(not reply.error for reply in replies),
        "tool_calls": len(trace.calls),
        **calls.usage.metrics(),
        "wall_time_s": seconds,
        "duration_seconds": seconds,
    }
    if calls.usage.estimated_calls:
        trace.audit_state["usage_fallback"] = {"estimated_calls": calls.usage.estimated_calls}
    return trace
