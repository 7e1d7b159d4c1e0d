"""Reads a server: what it is, its jobs, and their files. It blocks, and trusts no name that it is sent."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, TypeVar

import platformdirs

from clawjury import archive, jobs, rpc
from clawjury.digests import digest_of
from clawjury.errors import EvidenceError, InputError
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.job_service_pb2_grpc import JobServiceStub
from clawjury.verification import verify_job

T = TypeVar("T")
_STREAMS = 8
_FILES_PER_CALL = 200


class Server:
    """Every call raises InputError for what the caller got wrong, and MachineError for the rest."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._stub: Any = JobServiceStub(rpc.connect_blocking(address))  # type: ignore[arg-type]
        # A server that has never answered is more likely misnamed than restarting.
        self._patience = 0.0

    @cached_property
    def about(self) -> pb.GetServerResponse:
        return self._ask(lambda: self._stub.GetServer(pb.GetServerRequest()))  # type: ignore[no-any-return]

    def jobs(self) -> Iterator[pb.JobSummary]:
        request = pb.ListJobsRequest()
        while True:
            page = self._ask(partial(self._stub.ListJobs, request))
            yield from page.jobs
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def cancel(self, name: str) -> None:
        self._ask(lambda: self._stub.CancelJob(pb.CancelJobRequest(name=name)))

    @cached_property
    def cache(self) -> Path:
        """The folder in which this user keeps what was read of the server's jobs."""
        folder = platformdirs.user_cache_path("clawjury") / "servers" / digest_of(self.address.encode())[:12]
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    def results(self, name: str) -> Path:
        """A copy in the cache that has the plan, the tasks, the verdicts and the seals, and no evidence."""
        folder = self.cache / jobs.check_name("job", name)
        if not self._begin(name, folder):
            shutil.rmtree(folder)
            self._begin(name, folder)
        tasks = (jobs.input_path(task.digest) for task in jobs.JobFolder(folder).job.tasks)
        self._fetch(name, folder, [path for path in map(_checked, tasks) if not (folder / path).exists()])
        self.update(name, folder, results_only=True)
        return folder

    def pull(self, name: str, folder: Path) -> int:
        """Bring a whole copy up to date. Returns how many files that took.

        Raises:
            EvidenceError: what the server has does not agree with its seals.
        """
        fetched = self.copy(name, folder)
        if problems := verify_job(folder, in_progress=True).problems:
            # The fault may be in what an earlier pull left.
            for path in {problem.rpartition(": ")[0] for problem in problems} & self._sizes(name).keys():
                (folder / path).unlink(missing_ok=True)
            fetched += self.copy(name, folder)
            problems = verify_job(folder, in_progress=True).problems
        if problems:
            raise EvidenceError(f"{name} does not agree with its seals: {problems[0]}")
        return fetched

    def copy(self, name: str, folder: Path) -> int:
        """As `pull`, but nothing is checked."""
        if not self._begin(name, folder):
            raise InputError(f"{folder} is not empty, and is not a copy of {name}")
        return self.update(name, folder)

    def update(self, name: str, folder: Path, below: str = "", *, results_only: bool = False) -> int:
        """Fetch the files that the copy lacks. A file of a job never changes, except by growing."""
        sizes = self._sizes(name, below, results_only)
        lacking = {path for path, size in sizes.items() if _size(folder / path) != size}
        if results_only:
            lacking = {path for path in lacking if not path.endswith(f"/{jobs.MANIFEST}")}
        # A verdict exists once its seal does, so that comes last; and a listing may have missed its result.
        last = {path for path in lacking if path.endswith(f"/{jobs.SEAL}") and not jobs.can_withhold(path)}
        first = lacking - last | {path.removesuffix(jobs.SEAL) + jobs.RESULT for path in last} - sizes.keys()
        for paths in (first, last):
            self._fetch(name, folder, sorted(paths))
        return len(lacking)

    def _begin(self, name: str, folder: Path) -> bool:
        """Write the plan. False if the folder holds something else."""
        request = pb.ReadFilesRequest(name=name, paths=[jobs.PLAN])
        plan = self._ask(lambda: b"".join(piece.data for piece in self._stub.ReadFiles(request)))
        folder.mkdir(parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            (folder / jobs.PLAN).write_bytes(plan)
        return (folder / jobs.PLAN).is_file() and (folder / jobs.PLAN).read_bytes() == plan

    def _sizes(self, name: str, below: str = "", results_only: bool = False) -> dict[str, int]:
        request = pb.ListFilesRequest(name=name, folder=below, results_only=results_only)
        pages = self._ask(lambda: list(self._stub.ListFiles(request)))
        return {_checked(path): size for page in pages for path, size in page.sizes.items()}

    def _fetch(self, name: str, folder: Path, paths: list[str]) -> None:
        step = max(1, min(_FILES_PER_CALL, len(paths) // _STREAMS))
        batches = [paths[first : first + step] for first in range(0, len(paths), step)]
        pool = ThreadPoolExecutor(_STREAMS)
        try:
            list(pool.map(lambda batch: self._ask(partial(self._fetch_batch, name, folder, batch)), batches))
        finally:
            pool.shutdown(cancel_futures=True)

    def _fetch_batch(self, name: str, folder: Path, paths: Iterable[str]) -> None:
        pieces = self._stub.ReadFiles(pb.ReadFilesRequest(name=name, paths=paths))
        for path in (folder / path for path in paths):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{digest_of(path.name.encode())[:16]}.draft")
            with draft.open("wb") as file:
                for piece in pieces:
                    file.write(piece.data)
                    if piece.last:
                        break
            draft.replace(path)

    def _ask(self, call: Callable[[], T]) -> T:
        answer = rpc.persist(call, self._patience, self.address)
        self._patience = rpc.PATIENCE_SECONDS
        return answer


def _checked(path: str) -> str:
    if not archive.is_relative_name(path) or str(PurePosixPath(path)) != path:
        raise EvidenceError(f"the server names a file outside the job: {path[:200]!r}")
    return path


def _size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return None
