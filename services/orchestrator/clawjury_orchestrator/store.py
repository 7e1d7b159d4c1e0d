"""Writes a job's folder. Each file appears whole, and only after the files that it vouches for."""

import asyncio
import fcntl
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clawjury import archive, jobs, protojson
from clawjury.causes import is_failure
from clawjury.digests import digest_of, digest_of_file
from clawjury.errors import ClawjuryError, EvidenceError
from clawjury.v1.job_pb2 import Job
from clawjury.v1.trial_pb2 import Cause, File, Manifest, TrialId
from clawjury_orchestrator.judge import JudgeClient

RUN_META = "run-meta.json"
_syncing = ThreadPoolExecutor(16)


class JobBusy(ClawjuryError):
    """Another orchestrator is running the job."""


def _sync(paths: Iterable[Path]) -> None:
    """Together, since a file system commits concurrent syncs as one."""

    def sync(path: Path) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())

    list(_syncing.map(sync, paths))


def _write_whole(folder: Path, files: Mapping[str, bytes], evidence: Iterable[Path] = ()) -> None:
    """The files appear in their order, once they and `evidence` are on disk."""
    # A draft that a crash leaves is overwritten when the step is done again.
    drafts = {name: (folder / name).with_name(f".{Path(name).name}.draft") for name in files}
    for name, draft in drafts.items():
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(files[name])
    _sync([*evidence, *drafts.values()])
    for name, draft in drafts.items():
        draft.replace(folder / name)


class TrialFolder:
    def __init__(self, job: Path, trial: TrialId) -> None:
        self.path = job / jobs.trial_path(trial)
        self.data = self.path / "data"

    def append(self, name: str, data: bytes) -> None:
        """Add to a file of evidence, as it arrives."""
        if not archive.is_relative_name(name):
            raise EvidenceError(f"{name!r} cannot name a file of evidence")
        path = self.data / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)

    def replace(self, name: str, data: bytes) -> None:
        (self.data / name).unlink(missing_ok=True)
        self.append(name, data)

    def finish(self, manifest: Manifest) -> None:
        """List the evidence in the manifest and store it. From here on the trial is not run again."""
        evidence = sorted(filter(Path.is_file, [self.path / RUN_META, *self.data.rglob("*")]))
        for path in evidence:
            manifest.files.add(path=str(path.relative_to(self.path)), digest=digest_of_file(path))
        _write_whole(self.path, {jobs.MANIFEST: protojson.dumps(manifest)}, evidence)


class StoredJob(jobs.JobFolder):
    _lock: int | None = None

    @staticmethod
    async def create(path: Path, job: Job, inputs: Mapping[str, bytes], judge: JudgeClient) -> None:
        plan = protojson.dumps(job)
        seal = await judge.seal_job(job.id, 0, False, [File(path=jobs.PLAN, digest=digest_of(plan))])
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise FileExistsError(f"{path} exists and is not empty; `clawjury resume` continues a job")
        (path / "seals").mkdir(parents=True)
        files = {jobs.input_path(digest): data for digest, data in inputs.items()}
        await asyncio.to_thread(_write_whole, path, {**files, jobs.seal_path(0): seal, jobs.PLAN: plan})

    def lock(self) -> None:
        self._lock = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise JobBusy(f"{self.path} is being run already") from None

    def unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def trial(self, trial: TrialId) -> TrialFolder:
        return TrialFolder(self.path, trial)

    def input(self, digest: str) -> Path:
        return self.path / jobs.input_path(digest)

    async def write(self, files: Mapping[str, bytes]) -> None:
        await asyncio.to_thread(_write_whole, self.path, files)

    def owed(self) -> list[TrialId]:
        """The trials without a final verdict. Those that failed come last, so that they hold up no other."""
        verdicts = [(planned, self.verdict(planned)) for planned in self.planned()]
        causes = [
            (planned, verdict.stop_reason if verdict else Cause.CAUSE_INTERRUPTED)
            for planned, verdict in verdicts
        ]
        causes.sort(key=lambda pair: pair[1] != Cause.CAUSE_INTERRUPTED)
        return [planned for planned, cause in causes if is_failure(cause)]

    def spent_usd(self) -> float:
        names = (
            f"{jobs.trial_path(run)}/{jobs.MANIFEST}"
            for planned in self.planned()
            for run in self.runs(planned)
        )
        return sum(self.read(name, Manifest).usage.cost_usd for name in names if (self.path / name).exists())

    def sealed_files(self) -> list[File]:
        """What the job's next seal covers."""
        names = [jobs.PLAN, jobs.seal_path(self.seal_count() - 1), *self.judging_files()]
        for planned in self.planned():
            names += (
                f"{folder}/{jobs.SEAL}" for run in self.runs(planned) for folder in self.verdict_folders(run)
            )
        return [File(path=name, digest=digest_of_file(self.path / name)) for name in names]
