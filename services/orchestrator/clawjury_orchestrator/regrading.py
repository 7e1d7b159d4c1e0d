"""A run of a job in which no agent runs: each stored trial gets one more verdict."""

from contextlib import AsyncExitStack

from clawjury import jobs, protojson, spec
from clawjury.errors import InputError
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause, TrialId, Verdict
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.job_run import JobRun
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.store import StoredJob


class Regrading(JobRun):
    def __init__(
        self, job: StoredJob, judge: JudgeClient, backend: Backend, request: pb.RegradeJobRequest
    ) -> None:
        super().__init__(job, judge, backend)
        self._request = request
        self._unfinished_before: set[tuple[str, int]] = set()

    def _owed(self) -> list[TrialId]:
        owed = []
        for planned in self._job.planned():
            verdict = self._job.verdict(planned)
            if not verdict or verdict.stop_reason == Cause.CAUSE_INTERRUPTED:
                self._unfinished_before.add((planned.task_id, planned.attempt))
            is_spared = self._request.only_unscored and verdict and verdict.HasField("score")
            if self._job.runs(planned) and not is_spared:
                owed.append(planned)
        return owed

    def _is_complete(self) -> bool:
        """A regrading that is cut short takes no verdict away."""
        return not self._unfinished_before

    async def _prepare(self, request: pb.RunJobRequest, opened: AsyncExitStack) -> None:
        judging = self._request.judging
        if not self._request.HasField("judging") or judging == self._job.judging():
            return
        spec.check_judging(judging)
        if not set(judging.references.values()) <= set(self._job.job.spec.judging.references.values()):
            raise InputError("a job's references are given when it is created")
        number = len(self._job.judging_files()) + 1
        await self._job.write({jobs.judging_path(number): protojson.dumps(judging)})

    async def _finish(self, planned: TrialId) -> Verdict:
        verdict = await self._grade(self._job.runs(planned)[-1])
        if verdict.stop_reason != Cause.CAUSE_INTERRUPTED:
            self._unfinished_before.discard((planned.task_id, planned.attempt))
        return verdict

    def _heed(self, verdict: Verdict) -> None:
        """How a trial once ended is no reason to halt now."""
