"""Joins the model gateway to a job's trials."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from clawjury.v1.agent_service_pb2 import Assignment
from clawjury.v1.trial_pb2 import Cause, Usage
from clawjury_orchestrator.endings import Ending
from clawjury_orchestrator.gateway import Reason, Stop, TrialCalls

if TYPE_CHECKING:
    from clawjury_orchestrator.gateway.server import ModelGateway
    from clawjury_orchestrator.trial_context import Trial

PORT = 9223
_CAUSES = {
    Reason.PROVIDER_OUTAGE: Cause.CAUSE_PROVIDER_FAILED,
    Reason.PROVIDER_REFUSED: Cause.CAUSE_PROVIDER_FAILED,
    Reason.JOB_BUDGET: Cause.CAUSE_JOB_BUDGET_SPENT,
    Reason.TRIAL_BUDGET: Cause.CAUSE_TRIAL_BUDGET_SPENT,
}


@dataclass(frozen=True)
class ModelAccess:
    gateway: "ModelGateway"
    socket: str

    @asynccontextmanager
    async def admitting(self, trial: "Trial", assignment: Assignment) -> AsyncIterator[TrialCalls]:
        """Adds the way to the model to the assignment."""
        agent = trial.job.agent
        async with self.gateway.trial(
            trial.folder.append,
            trial.job.masker,
            assignment.instruction,
            agent.name,
            agent.version or "unknown",
            agent.tool_names,
        ) as calls:
            assignment.model_url, assignment.model_token = f"http://127.0.0.1:{PORT}", calls.token
            assignment.model, assignment.model_api = (
                self.gateway.settings.model_id,
                self.gateway.settings.api_type,
            )
            yield calls


@asynccontextmanager
async def serving(gateway: "ModelGateway", folder: Path) -> AsyncIterator[ModelAccess]:
    from aiohttp import web

    async with gateway:
        runner = web.ServerRunner(web.Server(gateway.handle, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.UnixSite(runner, folder / "model").start()
            yield ModelAccess(gateway, str(folder / "model"))
        finally:
            await runner.cleanup()


def as_ending(stop: Stop) -> Ending:
    return Ending(_CAUSES[stop.reason], stop.detail)


async def ending_of(calls: TrialCalls) -> Ending:
    return as_ending(await calls.ended)


def usage_of(calls: TrialCalls) -> Usage:
    tokens = calls.usage.tokens
    return Usage(
        calls=calls.usage.calls,
        estimated_calls=calls.usage.estimated_calls,
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cached_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_write,
        cost_usd=calls.usage.cost_usd,
    )
