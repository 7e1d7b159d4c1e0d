"""The layout of a job's folder, and reading it. Only the orchestrator writes it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import Message

from clawjury import protojson
from clawjury.errors import InputError
from clawjury.v1.job_pb2 import Job, Judging
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import TrialId, Verdict

M = TypeVar("M", bound=Message)

FORMAT_VERSION = 1
PLAN = "job.json"
MANIFEST = "manifest.json"
JUDGE_LOG = "judge.json"
RESULT = "result.json"
SEAL = "seal.json"
REPORT = "report"
WITHHELD = "withheld.json"  # In a public bundle.
_WITHHOLDABLE = re.compile(
    r"inputs/[^/]+|trials/[^/]+/[^/]+/(run-meta\.json|data/.+|verdicts/\d+/(?!(result|seal)\.json\Z).+)", re.S
)


def can_withhold(name: str) -> bool:
    """Tasks and evidence; never the plan, a manifest, a verdict or a seal."""
    return bool(_WITHHOLDABLE.fullmatch(name))


def check_name(what: str, name: str) -> str:
    if name in ("", ".", "..") or "/" in name or "\0" in name or len(name.encode(errors="replace")) > 255:
        raise InputError(f"{name!r} cannot name a {what}, since it cannot name a folder")
    return name


def trial_count(job: Job) -> int:
    return len(job.tasks) * job.spec.attempts


def trial_path(trial: TrialId) -> str:
    return f"trials/{trial.task_id}/{trial.attempt}" + (f"-retry{trial.retry}" if trial.retry else "")


def verdict_path(number: int) -> str:
    """Relative to the trial's folder."""
    return f"verdicts/{number}"


def seal_path(number: int) -> str:
    return f"seals/{number}.json"


def judging_path(number: int) -> str:
    return f"judging/{number}.json"


def input_path(digest: str) -> str:
    return f"inputs/{digest}"


def with_retry(trial: TrialId, retry: int) -> TrialId:
    copy = TrialId()
    copy.CopyFrom(trial)
    copy.retry = retry
    return copy


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        if not os.path.isfile(path / PLAN):
            raise InputError(f"{path}: not a job (it has no {PLAN})")
        self.job = self.read(PLAN, Job)
        if self.job.format_version != FORMAT_VERSION:
            raise InputError(f"{path / PLAN}: format {self.job.format_version} needs a newer clawjury")

    def read(self, name: str, kind: type[M]) -> M:
        try:
            with open(f"{self.path}/{name}", "rb", buffering=0) as file:
                return protojson.loads(file.read(), kind)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.path / name}: {error}") from error

    def task(self, digest: str) -> Task:
        """Blank if a public bundle withholds it."""
        if (self.path / WITHHELD).exists() and not (self.path / input_path(digest)).exists():
            return Task()
        return self.read(input_path(digest), Task)

    def planned(self) -> Iterator[TrialId]:
        """Attempts are interleaved, so that a job cut short still covers its suite."""
        return map(self.planned_at, range(trial_count(self.job)))

    def planned_at(self, index: int) -> TrialId:
        attempt, number = divmod(index, len(self.job.tasks))
        task = self.job.tasks[number]
        return TrialId(job_id=self.job.id, task_id=task.id, task_digest=task.digest, attempt=attempt + 1)

    def runs(self, planned: TrialId) -> list[TrialId]:
        """The first run of an attempt and its retries, as far as they have begun."""
        runs: list[TrialId] = []
        while os.path.isdir(f"{self.path}/{trial_path(run := with_retry(planned, len(runs)))}"):
            runs.append(run)
        return runs

    def verdict_folders(self, run: TrialId) -> list[str]:
        """A verdict exists once its seal does."""
        folders: list[str] = []
        while True:
            folder = f"{trial_path(run)}/{verdict_path(len(folders) + 1)}"
            # Without pathlib, which would take a third of a large job's report.
            if not os.path.isfile(f"{self.path}/{folder}/{SEAL}"):
                return folders
            folders.append(folder)

    def verdicts_of(self, run: TrialId) -> list[Verdict]:
        return [self.read(f"{folder}/{RESULT}", Verdict) for folder in self.verdict_folders(run)]

    def verdict(self, planned: TrialId) -> Verdict | None:
        """The verdict that counts for an attempt: the last one of its last graded run."""
        for run in reversed(self.runs(planned)):
            if folders := self.verdict_folders(run):
                return self.read(f"{folders[-1]}/{RESULT}", Verdict)
        return None

    def judging_files(self) -> list[str]:
        """One for each time that `regrade` changed the judge."""
        names: list[str] = []
        while (self.path / (name := judging_path(len(names) + 1))).is_file():
            names.append(name)
        return names

    def judging(self) -> Judging | None:
        """How browser trials are judged from now on."""
        if changes := self.judging_files():
            return self.read(changes[-1], Judging)
        return self.job.spec.judging if self.job.spec.HasField("judging") else None

    def seal_count(self) -> int:
        count = 0
        while (self.path / seal_path(count)).is_file():
            count += 1
        return count
