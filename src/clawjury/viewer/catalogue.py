"""The jobs that a viewer shows, read again as they change."""

import os
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clawjury import jobs
from clawjury.causes import is_failure
from clawjury.digests import digest_of
from clawjury.errors import InputError
from clawjury.report import Report
from clawjury.v1.trial_pb2 import TrialId, Verdict

# A job that takes longer to read is read behind the pages.
_QUICK_SECONDS = 0.1
# Following a job takes a tenth of a core at most.
REST_FACTOR = 9


@dataclass(eq=False)
class Job:
    """A job as it was at one moment."""

    key: str  # Names its pages.
    name: str
    report: Report

    def __post_init__(self) -> None:
        attempts = self.report.folder.job.spec.attempts
        for verdict in self.report.verdicts:
            is_planned = verdict.task_id in self.numbers and 1 <= verdict.attempt <= attempts
            if not is_planned or not 0 <= verdict.score <= 1:
                raise InputError(f"{verdict.path}: its verdict is not of a planned trial, or not from 0 to 1")

    @cached_property
    def root(self) -> Path:
        return self.report.folder.path.resolve()

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Pages are named by a task's number, since its id may hold any character."""
        return {task.id: number for number, task in enumerate(self.report.folder.job.tasks, 1)}

    @cached_property
    def attempts(self) -> dict[str, list[Verdict]]:
        by_task: dict[str, list[Verdict]] = {task_id: [] for task_id in self.numbers}
        for verdict in self.report.verdicts:
            by_task[verdict.task_id].append(verdict)
        return by_task

    @cached_property
    def pending(self) -> int:
        return sum(not verdict.path for verdict in self.report.verdicts)

    @cached_property
    def is_settled(self) -> bool:
        return not any(is_failure(verdict.stop_reason) for verdict in self.report.verdicts)

    @cached_property
    def is_public_bundle(self) -> bool:
        return (self.root / jobs.WITHHELD).is_file()

    def planned(self, number: int, attempt: int) -> TrialId | None:
        plan = self.report.folder.job
        if not (1 <= number <= len(plan.tasks) and 1 <= attempt <= plan.spec.attempts):
            return None
        task = plan.tasks[number - 1]
        return TrialId(job_id=plan.id, task_id=task.id, task_digest=task.digest, attempt=attempt)


@dataclass
class Damaged:
    key: str
    name: str
    problem: str


def key_of(path: Path) -> str:
    return digest_of(os.fsencode(path.resolve()))[:10]


def is_job(path: Path) -> bool:
    return os.path.lexists(path / jobs.PLAN)


class Catalogue:
    def __init__(self, sources: Sequence[Path]) -> None:
        """Each source is a job, or a folder in which jobs may come and go."""
        for source in sources:
            if not source.is_dir():
                raise InputError(f"{source}: not a job or a folder of jobs")
        self.is_one_job = len(sources) == 1 and is_job(sources[0])
        self._sources = sources
        self._readers: dict[Path, _Reader] = {}
        self._lock = threading.Lock()

    def follow(self) -> None:
        """Keep up with jobs that are not on this machine."""

    def fetch(self, job: Job, planned: TrialId) -> None:
        """Bring here the evidence of a trial that is not on this machine."""

    def jobs(self) -> list[Job | Damaged]:
        with self._lock:
            paths = dict.fromkeys(
                path.resolve()
                for source in self._sources
                for path in ([source] if is_job(source) else sorted(source.glob("*")))
                if is_job(path)
            )
            uses = Counter(path.name for path in paths)
            self._readers = {path: self._readers.get(path) or _Reader(path) for path in paths}
            return [
                reader.latest(path.name if uses[path.name] == 1 else f"{path.parent.name}/{path.name}")
                for path, reader in self._readers.items()
            ]


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._job: Job | Damaged | None = None
        self._stamp = 0
        self._cost = self._due = 0.0

    def latest(self, name: str) -> Job | Damaged:
        job = self._job
        if job is None or job.name != name:
            return self._read(name)
        is_current = isinstance(job, Job) and job.is_settled and self._last_sealed() == self._stamp
        if is_current or time.monotonic() < self._due:
            return job
        if self._cost < _QUICK_SECONDS:
            return self._read(name)
        self._due = float("inf")
        threading.Thread(target=self._read, args=[name], daemon=True).start()
        return job

    def _last_sealed(self) -> int:
        """A job that owes no verdict changes only by `regrade` or by being replaced, and both seal it."""
        try:
            return (self._path / jobs.seal_path(0)).parent.stat().st_mtime_ns
        except OSError:
            return 0

    def _read(self, name: str) -> Job | Damaged:
        began, before, stamp = time.thread_time(), self._job, self._last_sealed()
        try:
            job: Job | Damaged = Job(key_of(self._path), name, Report.of(self._path))
        except (InputError, OSError) as error:
            job = Damaged(key_of(self._path), name, str(error).replace(str(self._path), name))
        # The figures of an unchanged job are not worked out again.
        if isinstance(job, Job) and isinstance(before, Job) and _content(job) == _content(before):
            job = before
        self._job, self._stamp, self._cost = job, stamp, time.thread_time() - began
        self._due = time.monotonic() + REST_FACTOR * self._cost
        return job


def _content(job: Job) -> object:
    return job.name, job.report.folder.job, job.report.verdicts
