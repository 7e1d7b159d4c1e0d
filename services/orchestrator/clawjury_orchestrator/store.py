"""Writes a job's folder. Each file appears whole, and only after the files that it vouches for."""

import asyncio
import fcntl
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from clawjury import archive, jobs, protojson
from clawjury.digests import digest_of_file
from clawjury.errors import ClawjuryError, EvidenceError
from clawjury.v1.trial_pb2 import File, Manifest, TrialId
from clawjury_orchestrator.tickets import Ticket

T = TypeVar("T")
RUN_META = "run-meta.json"
DRAFT = ".draft"
_syncing = ThreadPoolExecutor(16)


class JobBusy(ClawjuryError):
    """Another orchestrator is running the job."""


def sync(paths: Iterable[Path]) -> None:
    """Together, since a file system commits concurrent syncs as one."""

    def sync_one(path: Path) -> None:
        with path.open("rb") as file:
            os.fsync(file.fileno())

    list(_syncing.map(sync_one, paths))


def write_bytes(data: bytes, path: Path) -> None:
    path.write_bytes(data)


def write_whole(
    folder: Path,
    files: Mapping[str, T],
    place: Callable[[T, Path], object],
    evidence: Iterable[Path] = (),
    *,
    durably: bool = True,
) -> None:
    """The files appear in their order, once they and `evidence` are on disk."""
    # A draft that a crash leaves is overwritten when the step is done again.
    drafts = {name: (folder / name).with_name(f".{Path(name).name}{DRAFT}") for name in files}
    for name, draft in drafts.items():
        draft.parent.mkdir(parents=True, exist_ok=True)
        place(files[name], draft)
    if durably:
        sync([*evidence, *drafts.values()])
    for name, draft in drafts.items():
        draft.replace(folder / name)


class TrialFolder:
    def __init__(self, job: Path, trial: TrialId, durably: bool = True) -> None:
        self.path = job / jobs.trial_path(trial)
        self.data = self.path / "data"
        self._durably = durably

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
        stored = {jobs.MANIFEST: protojson.dumps(manifest)}
        write_whole(self.path, stored, write_bytes, evidence, durably=self._durably)


class StoredJob(jobs.JobFolder):
    """The job itself. A server's working copy fills in the three steps that here do nothing."""

    is_durable = True
    _lock: int | None = None

    async def check_out(self, ticket: Ticket) -> None:
        """Bring here the files that the ticket's step reads."""

    async def publish(self, ticket: Ticket) -> None:
        """Make what the step has written so far part of the job."""

    async def put_away(self, ticket: Ticket) -> None:
        """The step is over."""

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
        return TrialFolder(self.path, trial, self.is_durable)

    def input(self, digest: str) -> Path:
        return self.path / jobs.input_path(digest)

    async def write(self, files: Mapping[str, bytes]) -> None:
        await asyncio.to_thread(write_whole, self.path, files, write_bytes, durably=self.is_durable)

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
