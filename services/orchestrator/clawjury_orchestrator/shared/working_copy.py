"""A replica's copy of the few files of a job that its tickets need, and the way from it to the store.

A replica may freeze between any two lines, and wake after its tickets went to another. So it first stores
what it has to publish as one journal, under a name of its own, and then has the ledger record that name,
which fails if its lease is gone. Only then does it write to the job. Whoever takes the ticket over writes
the same bytes from the journal, so a late write changes nothing.
"""

import asyncio
import os
import re
import secrets
import shutil
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from clawjury import archive, jobs
from clawjury.errors import EvidenceError
from clawjury.suites.suite import archive_digests
from clawjury_orchestrator.shared.database import patiently
from clawjury_orchestrator.shared.queue import SharedQueue
from clawjury_orchestrator.shelves import Shelves, for_each
from clawjury_orchestrator.statuses import NotFound
from clawjury_orchestrator.store import StoredJob
from clawjury_orchestrator.tickets import Step, Ticket

_JOURNALS = ".journals"
_NOT_IN_KEYS = re.compile(r"[\x00-\x1f\x7f\ud800-\udfff]")
_MAX_KEY_BYTES = 900  # S3 allows 1,024, with the store's prefix.


async def names_in(shelves: Shelves, job: str, folder: str = "") -> list[str]:
    names = [name.partition("/")[2] for name in await shelves.below(f"{job}/{folder}".rstrip("/"))]
    return list(filter(archive.is_relative_name, names))


class WorkingCopy(StoredJob):
    is_durable = False

    def __init__(self, path: Path, shelves: Shelves, queue: SharedQueue) -> None:
        super().__init__(path)
        self._shelves, self._queue = shelves, queue
        self._inputs: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._have: set[str] = set()
        self._stored: dict[int, set[str]] = {}  # By ticket, what the store has of its folder.
        self._folders: dict[int, str] = {}

    @classmethod
    async def open(
        cls, path: Path, shelves: Shelves, queue: SharedQueue, added: dict[str, str]
    ) -> "WorkingCopy":
        """Every replica stores the `added` files, so that none grades by a judge that the job lacks."""
        job = path.name
        await patiently(partial(shelves.download, f"{job}/{jobs.PLAN}", path / jobs.PLAN))
        copy = cls(path, shelves, queue)
        await copy.write({name: text.encode() for name, text in added.items()})
        await copy._store(added)
        await copy._fetch(await patiently(partial(names_in, shelves, job, "judging")))
        return copy

    async def check_out(self, ticket: Ticket) -> None:
        if ticket.journal:
            await self._replay(ticket.journal)
        if ticket.step == Step.SEAL:
            folder, names = "seals", await self._sealed_so_far()
        else:
            planned = self.planned_at(ticket.trial)
            await self._fetch_inputs(planned.task_id, planned.task_digest)
            is_new = ticket.step == Step.RUN
            folder, names = jobs.trial_path(jobs.with_retry(planned, ticket.runs - (not is_new))), []
            if not is_new:
                # A run that died with its replica has left nothing, and is graded as interrupted.
                for retry in range(ticket.runs):
                    self.trial(jobs.with_retry(planned, retry)).path.mkdir(parents=True, exist_ok=True)
                names = await patiently(partial(names_in, self._shelves, self.path.name, folder))
        await self._fetch(names)
        self._folders[ticket.position], self._stored[ticket.position] = folder, set(names)

    async def publish(self, ticket: Ticket) -> None:
        stored, journal = self._stored[ticket.position], secrets.token_hex(16)
        packed, key = self.path.with_name(f".{journal}"), self._journal_key(journal)
        if not (names := await asyncio.to_thread(self._pack, self._folders[ticket.position], stored, packed)):
            return
        await patiently(partial(self._shelves.put, {key: packed}))
        packed.unlink()
        ticket.journal, ticket.graded = journal, any(_rank(name) == _SEAL for name in names)
        await self._queue.record_journal(ticket)
        await self._store(names)
        await patiently(partial(self._shelves.delete, [key]))
        stored.update(names)

    async def put_away(self, ticket: Ticket) -> None:
        del self._stored[ticket.position]
        await asyncio.to_thread(shutil.rmtree, self.path / self._folders.pop(ticket.position), True)

    async def _sealed_so_far(self) -> list[str]:
        # What a step that failed has left here is not in the job.
        await asyncio.to_thread(shutil.rmtree, self.path / "trials", True)
        # Every other ticket is done, so what is left are journals that the ledger refused.
        if left := await patiently(partial(self._shelves.below, self._journal_key("").rstrip("/"))):
            await patiently(partial(self._shelves.delete, left))
        names = await patiently(partial(names_in, self._shelves, self.path.name))
        return [name for name in names if name.startswith("seals/") or _rank(name) == _SEAL]

    async def _fetch_inputs(self, task_id: str, task_digest: str) -> None:
        await self._fetch_input(task_digest)
        submission, references = self.job.spec.agent.submission, self.job.spec.judging.references
        others = [submission.files_digest, submission.trace_digest, references.get(task_id, "")]
        others += [submission.evidence_digests.get(task_id, ""), *archive_digests(self.task(task_digest))]
        await for_each(set(others) - {""} - self._have, self._fetch_input)

    async def _fetch_input(self, digest: str) -> None:
        async with self._inputs[digest]:
            if digest not in self._have:
                await self._fetch([jobs.input_path(digest)])
                self._have.add(digest)

    async def _fetch(self, names: Iterable[str]) -> None:
        download, job = self._shelves.download, self.path.name
        await for_each(names, lambda name: patiently(partial(download, f"{job}/{name}", self.path / name)))

    async def _store(self, names: Iterable[str]) -> None:
        for _, together in groupby(sorted(names, key=_rank), _rank):
            files = {f"{self.path.name}/{name}": self.path / name for name in together}
            await patiently(partial(self._shelves.put, files))

    async def _replay(self, journal: str) -> None:
        packed = self.path.with_name(f".{journal}")
        # Its writer deletes it when all of it is stored.
        with suppress(NotFound):
            await patiently(partial(self._shelves.download, self._journal_key(journal), packed))
            with zipfile.ZipFile(packed) as files:
                await asyncio.to_thread(files.extractall, self.path)
                await self._store(files.namelist())
        packed.unlink()

    def _pack(self, folder: str, stored: set[str], packed: Path) -> list[str]:
        start = len(str(self.path)) + 1
        found = (
            f"{parent[start:]}/{name}" for parent, _, names in os.walk(self.path / folder) for name in names
        )
        if new := [name for name in found if name not in stored]:
            with zipfile.ZipFile(packed, "w", strict_timestamps=False) as files:
                for name in new:
                    # A store would refuse it for ever, and that would look like an outage.
                    if _NOT_IN_KEYS.search(name) or len(f"{self.path.name}/{name}".encode()) > _MAX_KEY_BYTES:
                        raise EvidenceError(f"{name[:200]!r} cannot name a file in the server's store")
                    files.write(self.path / name, name)
        return new

    def _journal_key(self, journal: str) -> str:
        return f"{_JOURNALS}/{self._queue.run}/{journal}"


_EVIDENCE, _MANIFEST, _RESULT, _SEAL = range(4)


def _rank(name: str) -> int:
    """Each file is stored after those that it vouches for."""
    match name.split("/"):
        case ["trials", _, _, jobs.MANIFEST]:
            return _MANIFEST
        case ["trials", _, _, "verdicts", _, last]:
            return _SEAL if last == jobs.SEAL else _RESULT
    return _EVIDENCE
