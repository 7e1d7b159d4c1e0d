"""One run of a job: its first, or a resumption. It knows of earlier runs only from the folder."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, nullcontext

from clawjury import accounts, jobs, protojson, spec
from clawjury.causes import Policy, is_failure, policy_of
from clawjury.errors import ClawjuryError
from clawjury.models import wire
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause, TrialId, Verdict
from clawjury_orchestrator import model_access, sealing
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.gateway import ModelGateway
from clawjury_orchestrator.harnesses import Harnesses
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.store import StoredJob
from clawjury_orchestrator.trial import run_trial
from clawjury_orchestrator.trial_context import JobContext

DEFAULT_LEASE_SECONDS = 30
# A job halts when this many trials, its first, all fail for one cause.
HOPELESS_START = 5
_BYTES_PER_TRIAL = 1 << 30
# These say nothing of the next trial.
_NO_OMEN = (Cause.CAUSE_NOT_APPLICABLE, Cause.CAUSE_TASK_BROKEN, Cause.CAUSE_INTERRUPTED)
_log = logging.getLogger(__name__)


def suitable_concurrency() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _BYTES_PER_TRIAL - 1))


def _is_sound(verdict: Verdict) -> bool:
    return policy_of(verdict.stop_reason) in (Policy.GRADE, Policy.REGRADE)


class JobRun:
    task: asyncio.Task[None]
    _context: JobContext

    def __init__(self, job: StoredJob, judge: JudgeClient, backend: Backend) -> None:
        self._job, self._judge, self._backend = job, judge, backend
        self._cancelled = asyncio.Event()
        self._opened = AsyncExitStack()
        self._harnesses: Harnesses | None = None
        self._queue: deque[TrialId] = deque()
        self._judge_keys: Sequence[str] = ()
        self._unfinished = 0
        self._first_causes: list[Cause.ValueType] = []
        self._error = ""
        self._events: list[pb.WatchJobResponse] = []
        self._spent_usd = 0.0
        self._has_news = asyncio.Event()

    async def start(self, request: pb.RunJobRequest) -> pb.RunJobResponse:
        async with AsyncExitStack() as opened:
            opened.callback(self._job.unlock)
            self._job.lock()
            await sealing.check_seals(self._job, self._judge)
            self._judge_keys = request.judge_keys
            self._queue.extend(await asyncio.to_thread(self._owed))
            if self._queue:
                await self._prepare(request, opened)
            self._opened = opened.pop_all()
        self._unfinished = len(self._queue)
        workers = min(
            request.concurrency if request.concurrency > 0 else suitable_concurrency(), len(self._queue)
        )
        if self._job.job.spec.hosted_browser == "cdp":
            # The guard sees all of a browser's requests, so one browser serves one trial at a time.
            workers = min(workers, 1)
        self.task = asyncio.create_task(self._run(workers))
        return pb.RunJobResponse(
            planned=len(self._job.job.tasks) * self._job.job.spec.attempts,
            remaining=len(self._queue),
            concurrency=workers,
            harness_address=self._harnesses.address if self._harnesses else "",
            harness_token=self._harnesses.token if self._harnesses else "",
        )

    def cancel(self) -> None:
        self._cancelled.set()
        if self._harnesses:
            self._harnesses.close()

    async def events(self) -> AsyncIterator[pb.WatchJobResponse]:
        seen, spent = 0, 0.0
        while not (seen and self._events[seen - 1].HasField("ended")):
            if spent != self._spent_usd:
                yield pb.WatchJobResponse(spent_usd=(spent := self._spent_usd))
            elif seen < len(self._events):
                yield self._events[seen]
                seen += 1
            else:
                await self._has_news.wait()

    def _owed(self) -> list[TrialId]:
        return self._job.owed()

    def _is_complete(self) -> bool:
        return not self._unfinished

    async def _prepare(self, request: pb.RunJobRequest, opened: AsyncExitStack) -> None:
        job_spec = self._job.job.spec
        spec.check(job_spec)
        spec.check_secrets(job_spec, request.secrets, [*request.model_keys, *request.judge_keys])
        accounts.check(job_spec, request.credentials)
        agent = await self._backend.install(job_spec.agent)
        self._context = JobContext(
            self._job, self._backend, agent, dict(request.secrets), request.credentials, self._cancelled
        )
        folder = await opened.enter_async_context(self._backend.trial_scratch())
        if job_spec.HasField("model"):
            self._spent_usd = await asyncio.to_thread(self._job.spent_usd)
            budget = request.budget_usd if request.HasField("budget_usd") else job_spec.budget_usd or None
            settings = wire.settings_of(job_spec.model, request.model_keys)
            gateway = ModelGateway(
                settings, budget, job_spec.trial_budget_usd or None, self._spent_usd, self._on_spend
            )
            self._context.model = await opened.enter_async_context(model_access.serving(gateway, folder))
        if job_spec.agent.name in spec.HARNESSED:
            self._harnesses = Harnesses(self._job.path.name, request.harness_token, folder)
            await opened.enter_async_context(self._harnesses.serving(request.harness_address))

    async def _run(self, workers: int) -> None:
        try:
            async with self._opened:
                async with asyncio.TaskGroup() as group:
                    for _ in range(workers):
                        group.create_task(self._work())
                await sealing.seal(self._job, self._judge, complete=self._is_complete())
        except (ClawjuryError, OSError) as error:
            self._halt(str(error))
        except Exception as error:  # noqa: BLE001
            _log.exception("the run failed")
            self._halt(repr(error))
        finally:
            end = pb.JobEnd(complete=self._is_complete() and not self._error, error=self._error)
            self._announce(pb.WatchJobResponse(ended=end))

    async def _work(self) -> None:
        # After a halt the running trials go on: they are paid for, and their manifests can be graded later.
        while self._queue and not self._cancelled.is_set() and not self._error:
            try:
                verdict = await self._finish(self._queue.popleft())
            except (ClawjuryError, OSError) as error:
                self._halt(str(error))
                return
            if verdict:
                self._unfinished -= verdict.stop_reason != Cause.CAUSE_INTERRUPTED
                self._announce(pb.WatchJobResponse(finished=verdict))
                self._heed(verdict)

    async def _finish(self, planned: TrialId) -> Verdict | None:
        """None if the trial was not begun."""
        runs, verdict = self._job.runs(planned), None
        earlier = self._job.verdicts_of(runs[-1]) if runs else []
        # A run that was once found sound is not run again, whatever a later grading made of it.
        if any(map(_is_sound, earlier)):
            return await self._grade(runs[-1])
        if runs and not earlier:
            graded = await self._grade(runs[-1])
            if _is_sound(graded) or not is_failure(graded.stop_reason):
                return graded
        for _ in range(1 + self._job.job.spec.retries):
            if self._context.model and self._context.model.gateway.is_spent:
                self._halt_for_budget()
                break
            seconds = protojson.seconds(self._job.job.spec.lease) or DEFAULT_LEASE_SECONDS
            async with self._harnesses.reserve(seconds) if self._harnesses else nullcontext() as lease:
                if self._cancelled.is_set() or (self._harnesses and not lease):
                    break
                if verdict:
                    self._announce(pb.WatchJobResponse(retried=verdict))
                runs.append(run := jobs.with_retry(planned, len(runs)))
                self._announce(pb.WatchJobResponse(started=run))
                await run_trial(self._context, run, lease)
            verdict = await self._grade(run)
            if policy_of(verdict.stop_reason) is not Policy.RETRY:
                break
        return verdict

    async def _grade(self, run: TrialId) -> Verdict:
        return await sealing.grade(self._job, self._judge, run, self._judge_keys)

    def _heed(self, verdict: Verdict) -> None:
        cause = verdict.stop_reason
        if cause == Cause.CAUSE_JOB_BUDGET_SPENT:
            self._halt_for_budget()
        if cause in _NO_OMEN or len(self._first_causes) == HOPELESS_START:
            return
        self._first_causes.append(cause)
        # A run that only lacks its judge is not wasted.
        is_wasted = is_failure(cause) and not _is_sound(verdict)
        if self._first_causes == [cause] * HOPELESS_START and is_wasted and self._queue:
            name = protojson.to_dict(verdict)["stop_reason"]
            self._halt(
                f"halted, since the first {HOPELESS_START} trials all failed as {name}: {verdict.detail}"
            )

    def _halt_for_budget(self) -> None:
        self._halt(f"the budget is spent (${self._spent_usd:.2f}); `resume --budget` sets a new one")

    def _halt(self, reason: str) -> None:
        self._error = self._error or reason
        if self._harnesses:
            self._harnesses.close()

    def _on_spend(self, total_usd: float) -> None:
        self._spent_usd = total_usd
        self._wake_watchers()

    def _announce(self, event: pb.WatchJobResponse) -> None:
        self._events.append(event)
        self._wake_watchers()

    def _wake_watchers(self) -> None:
        self._has_news.set()
        self._has_news.clear()
