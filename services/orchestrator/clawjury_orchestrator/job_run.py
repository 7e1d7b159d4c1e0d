"""One run of a job: its first, or a resumption. It knows of earlier runs only from the folder."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import AsyncIterator, Mapping

from clawjury import jobs, seals, spec
from clawjury.causes import Policy, is_failure, policy_of
from clawjury.errors import ClawjuryError, EvidenceError
from clawjury.suites.suite import archive_digests
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause, Manifest, TrialId, Verdict
from clawjury.verification import verify_job
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.local_backend import LocalBackend
from clawjury_orchestrator.store import StoredJob
from clawjury_orchestrator.trial import run_trial
from clawjury_orchestrator.trial_context import JobContext

_BYTES_PER_TRIAL = 1 << 30
_log = logging.getLogger(__name__)


def suitable_concurrency() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // _BYTES_PER_TRIAL - 1))


class JobRun:
    task: asyncio.Task[None]

    def __init__(
        self, job: StoredJob, judge: JudgeClient, backend: LocalBackend, secrets: Mapping[str, str]
    ) -> None:
        self.cancelled = asyncio.Event()
        self._job, self._judge = job, judge
        self._context = JobContext(job, backend, secrets, self.cancelled)
        self._queue: deque[TrialId] = deque()
        self._unfinished = 0
        self._error = ""
        self._events: list[pb.WatchJobResponse] = []
        self._has_event = asyncio.Event()

    async def start(self, concurrency: int) -> pb.RunJobResponse:
        try:
            self._job.lock()
            await self._check_seals()
            planned = list(self._job.planned())
            self._queue.extend(await asyncio.to_thread(lambda: list(filter(self._is_owed, planned))))
            if self._queue:
                spec.check(self._job.job.spec)
                spec.check_secrets(self._job.job.spec, self._context.secrets)
        except BaseException:
            self._job.unlock()
            raise
        self._unfinished = len(self._queue)
        workers = min(concurrency if concurrency > 0 else suitable_concurrency(), len(self._queue))
        self.task = asyncio.create_task(self._run(workers))
        return pb.RunJobResponse(planned=len(planned), remaining=len(self._queue), concurrency=workers)

    async def events(self) -> AsyncIterator[pb.WatchJobResponse]:
        seen = 0
        while not (seen and self._events[seen - 1].HasField("ended")):
            if seen == len(self._events):
                await self._has_event.wait()
            else:
                yield self._events[seen]
                seen += 1

    async def _check_seals(self) -> None:
        """A new seal must not vouch for what was altered since the last."""
        key = await self._judge.public_key()
        found = await asyncio.to_thread(verify_job, self._job.path, key, in_progress=True)
        if found.problems:
            raise EvidenceError(
                f"{self._job.path} cannot be continued with the key {key}: {found.problems[0]}"
            )

    def _is_owed(self, planned: TrialId) -> bool:
        verdict = self._job.verdict(planned)
        return not verdict or is_failure(verdict.stop_reason)

    async def _run(self, workers: int) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(workers):
                    group.create_task(self._work())
            await self._seal()
        except (ClawjuryError, OSError) as error:
            self._error = self._error or str(error)
        except Exception as error:  # noqa: BLE001
            _log.exception("the run failed")
            self._error = repr(error)
        finally:
            self._job.unlock()
            end = pb.JobEnd(complete=not self._unfinished and not self._error, error=self._error)
            self._announce(pb.WatchJobResponse(ended=end))

    async def _work(self) -> None:
        # After an error the running trials go on: they are paid for, and their manifests can be graded later.
        while self._queue and not self.cancelled.is_set() and not self._error:
            try:
                verdict = await self._finish(self._queue.popleft())
            except (ClawjuryError, OSError) as error:
                self._error = self._error or str(error)
            else:
                self._unfinished -= verdict.stop_reason != Cause.CAUSE_INTERRUPTED
                self._announce(pb.WatchJobResponse(finished=verdict))

    async def _finish(self, planned: TrialId) -> Verdict:
        runs = self._job.runs(planned)
        if runs and not self._job.verdict_folders(runs[-1]):
            verdict = await self._grade(runs[-1])
            if not is_failure(verdict.stop_reason):
                return verdict
        retries_left = self._job.job.spec.retries
        while True:
            runs.append(run := jobs.with_retry(planned, len(runs)))
            self._announce(pb.WatchJobResponse(started=run))
            await run_trial(self._context, run)
            verdict = await self._grade(run)
            if (
                policy_of(verdict.stop_reason) is not Policy.RETRY
                or not retries_left
                or self.cancelled.is_set()
            ):
                return verdict
            retries_left -= 1
            self._announce(pb.WatchJobResponse(retried=verdict))

    async def _grade(self, run: TrialId) -> Verdict:
        folder = self._job.trial(run)
        if not (folder.path / jobs.MANIFEST).exists():
            cut_short = Manifest(
                trial=run, stop_reason=Cause.CAUSE_INTERRUPTED, detail="the orchestrator died"
            )
            await asyncio.to_thread(folder.finish, cut_short)
        manifest = self._job.read(f"{jobs.trial_path(run)}/{jobs.MANIFEST}", Manifest)
        inputs = [run.task_digest, *archive_digests(self._job.task(run.task_digest))]
        files = {digest: self._job.input(digest) for digest in inputs}
        files |= {file.digest: folder.path / file.path for file in manifest.files}
        number = len(self._job.verdict_folders(run)) + 1
        sealed = await self._judge.grade((folder.path / jobs.MANIFEST).read_bytes(), number, files)
        place = f"{jobs.trial_path(run)}/{jobs.verdict_path(number)}"
        await self._job.write({f"{place}/{file.name}": file.data for file in sealed.files})
        return sealed.verdict

    async def _seal(self) -> None:
        files, number = await asyncio.to_thread(self._job.sealed_files), self._job.seal_count()
        last, _ = seals.open_seal((self._job.path / jobs.seal_path(number - 1)).read_bytes(), seals.JOB_SEAL)
        if any(file.path not in last.digests for file in files if file.path.startswith("trials/")):
            seal = await self._judge.seal_job(self._job.job.id, number, not self._unfinished, files)
            await self._job.write({jobs.seal_path(number): seal})

    def _announce(self, event: pb.WatchJobResponse) -> None:
        self._events.append(event)
        self._has_event.set()
        self._has_event.clear()
