"""This process's part in one run of a job: it takes tickets from the run's queue, and does their steps."""

import asyncio
import logging
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass

from clawjury import accounts, jobs, protojson, spec
from clawjury.causes import Policy, is_failure, policy_of
from clawjury.errors import ClawjuryError
from clawjury.models import wire
from clawjury.models.settings import check_budgets
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.job_service_pb2 import RunJobRequest, WatchJobResponse
from clawjury.v1.trial_pb2 import TrialId, Verdict
from clawjury_orchestrator import meters, model_access, sealing
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.harnesses import Harnesses
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.lease import Lease
from clawjury_orchestrator.reception import Reception, on_own_port
from clawjury_orchestrator.store import StoredJob
from clawjury_orchestrator.tickets import Queue, Step, Ticket, budget_is_spent, is_sound
from clawjury_orchestrator.trial import run_trial
from clawjury_orchestrator.trial_context import JobContext

DEFAULT_LEASE_SECONDS = 30
# A trial that keeps dying with its replica may be what kills them.
MAX_LOSSES = 5
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workshop:
    """What all the runs of a process share."""

    judge: JudgeClient
    backend: Backend
    reception: Reception | None  # Without one, each run that needs it opens a port of its own.


def check_request(job_spec: JobSpec, request: RunJobRequest) -> None:
    spec.check(job_spec)
    spec.check_secrets(job_spec, request.secrets, [*request.model_keys, *request.judge_keys])
    accounts.check(job_spec, request.credentials)
    if job_spec.HasField("model") and request.HasField("budget_usd"):
        check_budgets(wire.settings_of(job_spec.model, ()), request.budget_usd)


class JobRun:
    _context: JobContext

    def __init__(self, job: StoredJob, workshop: Workshop, queue: Queue, request: RunJobRequest) -> None:
        self._job, self._workshop, self._queue, self._request = job, workshop, queue, request
        self.harnesses: Harnesses | None = None
        self.harness_address = ""

    async def prepare(self, opened: AsyncExitStack) -> None:
        """Get ready to run agents."""
        job_spec, request, backend = self._job.job.spec, self._request, self._workshop.backend
        agent = await backend.install(job_spec.agent)
        self._context = JobContext(
            self._job, backend, agent, dict(request.secrets), request.credentials, self._queue.cancelled
        )
        folder = await opened.enter_async_context(backend.trial_scratch())
        if job_spec.HasField("model"):
            from clawjury_orchestrator.gateway.server import ModelGateway

            settings = wire.settings_of(job_spec.model, request.model_keys)
            gateway = ModelGateway(settings, self._queue.budget, job_spec.trial_budget_usd or None)
            self._context.model = await opened.enter_async_context(model_access.serving(gateway, folder))
        if job_spec.agent.name in spec.HARNESSED:
            if not (reception := self._workshop.reception):
                serving = on_own_port(request.harness_address, folder)
                reception, self.harness_address = await opened.enter_async_context(serving)
            seconds = protojson.seconds(job_spec.lease) or DEFAULT_LEASE_SECONDS
            self.harnesses = reception.open(
                self._job.path.name, request.harness_token, seconds, self._queue.stirred.set
            )

    async def work(self) -> None:
        meters.queues.add(self._queue)
        try:
            async with asyncio.TaskGroup() as group:
                while tickets := await self._queue.take(self._idle_agents):
                    for ticket in tickets:
                        # A trial waits for its harness in the queue, so that no browser idles without one.
                        lease = (
                            self.harnesses.reserve() if self.harnesses and ticket.step == Step.RUN else None
                        )
                        group.create_task(self._do(ticket, lease))
        finally:
            meters.queues.discard(self._queue)

    def _idle_agents(self) -> int:
        return self.harnesses.idle if self.harnesses else sys.maxsize

    async def _do(self, ticket: Ticket, lease: Lease | None) -> None:
        verdict, again = None, False
        try:
            await self._job.check_out(ticket)
            if ticket.step == Step.RUN:
                verdict, again = await self._run(ticket, lease)
            elif ticket.step == Step.REVIEW:
                verdict = await self._review(ticket)
                again = verdict is None
            else:
                await sealing.seal(self._job, self._workshop.judge, complete=not self._queue.tally.unfinished)
                await self._job.publish(ticket)
            await self._job.put_away(ticket)
        except (ClawjuryError, OSError) as error:
            self._queue.halt(str(error))
        except Exception as error:  # noqa: BLE001
            _log.exception("the run failed")
            self._queue.halt(repr(error))
        finally:
            if self.harnesses and lease:
                self.harnesses.release(lease)
        if again:
            ticket.step, ticket.journal, ticket.graded = Step.RUN, "", False
        self._queue.settle(ticket, verdict, again=again)

    async def _run(self, ticket: Ticket, lease: Lease | None) -> tuple[Verdict | None, bool]:
        """The verdict, if the trial was begun, and whether it is to run again."""
        if self._context.model and self._queue.budget.is_spent:
            self._queue.halt(budget_is_spent(self._queue.budget.spent_usd))
            return None, False
        if self._queue.cancelled.is_set() or (self.harnesses and not lease):
            return None, True
        run = jobs.with_retry(self._job.planned_at(ticket.trial), ticket.runs)
        self._queue.announce(WatchJobResponse(started=run))
        await run_trial(self._context, run, lease)
        await self._job.publish(ticket)
        verdict = await self._grade(ticket, run)
        ticket.runs, ticket.tries = ticket.runs + 1, ticket.tries + 1
        may_pass = policy_of(verdict.stop_reason) is Policy.RETRY
        return verdict, may_pass and ticket.tries <= self._job.job.spec.retries

    async def _review(self, ticket: Ticket) -> Verdict | None:
        """None if the trial has to run again."""
        runs = self._job.runs(self._job.planned_at(ticket.trial))
        ticket.runs, verdicts = len(runs), self._job.verdicts_of(runs[-1])
        # A run that was once found sound is not run again, whatever a later grading made of it.
        is_final = self._queue.tally.is_regrading or any(map(is_sound, verdicts))
        if (is_final or not verdicts) and not ticket.graded:
            verdicts.append(await self._grade(ticket, runs[-1]))
        last = verdicts[-1]
        is_final = is_final or is_sound(last) or not is_failure(last.stop_reason)
        return last if is_final or ticket.losses >= MAX_LOSSES else None

    async def _grade(self, ticket: Ticket, run: TrialId) -> Verdict:
        verdict = await sealing.grade(self._job, self._workshop.judge, run, self._request.judge_keys)
        await self._job.publish(ticket)
        return verdict
