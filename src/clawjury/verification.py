"""Checks a job's folder against its seals, offline."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from clawjury import jobs, protojson
from clawjury.digests import digest_of, digest_of_file
from clawjury.errors import EvidenceError, InputError
from clawjury.seals import JOB_SEAL, VERDICT_SEAL, Seal, open_seal


@dataclass
class Verification:
    key: str | None  # The key that was trusted.
    complete: bool = False  # Whether the last seal gives every planned trial a verdict.
    verdicts: int = 0
    files: int = 0
    problems: list[str] = field(default_factory=list)
    unsealed: list[str] = field(default_factory=list)  # Files that no seal covers.
    sealed: list[str] = field(default_factory=list)  # Files that one does, withheld ones included.
    withheld: list[str] = field(default_factory=list)  # Evidence that a public bundle declares it lacks.

    def objections(self, *, allow_partial: bool = False) -> list[str]:
        """All that keeps the job from being valid."""
        found = [*self.problems, *(f"{name}: not covered by a seal" for name in self.unsealed)]
        if not found and not self.complete and not allow_partial:
            found.append("the last seal is partial: trials are missing")
        return found


def verify_job(path: Path, key: str | None = None, *, in_progress: bool = False) -> Verification:
    """Check against `key`, or else against the key that signed the plan.

    With `in_progress`, verdicts newer than the job's last seal are checked too and count as sealed,
    and nothing may be withheld.
    """
    if not os.path.lexists(path / jobs.PLAN) and not (path / "seals").is_dir():
        raise InputError(f"{path}: not a job (it has no {jobs.PLAN})")
    verifier = _Verifier(path, Verification(key))
    try:
        verifier.check_seals(in_progress)
        if not in_progress:
            verifier.read_withheld()
        verifier.check_files()
    except (EvidenceError, InputError) as error:
        verifier.found.problems.append(str(error))
    return verifier.found


class _Verifier:
    def __init__(self, path: Path, found: Verification) -> None:
        self.path, self.found = path, found
        # Only names from this walk are ever opened, so a seal cannot send us outside the job.
        self.present = dict(_walk(path))
        self.expected: dict[str, str] = {}
        self.read: dict[str, str] = {}  # The digests of the seals that were opened.

    def check_seals(self, in_progress: bool) -> None:
        chain = [self._open(jobs.seal_path(0), JOB_SEAL)]
        if digest_of(self._read(jobs.PLAN)) != chain[0].digests.get(jobs.PLAN):
            raise EvidenceError(f"{jobs.PLAN}: changed since it was sealed")
        folder = jobs.JobFolder(self.path)
        while jobs.seal_path(len(chain)) in self.present:
            chain.append(self._open(jobs.seal_path(len(chain)), JOB_SEAL))
        for number, seal in enumerate(chain):
            is_linked = number == 0 or jobs.seal_path(number - 1) in seal.digests
            if (
                seal.claims.get("job_id") != folder.job.id
                or seal.claims.get("number") != number
                or not is_linked
            ):
                raise EvidenceError(f"{jobs.seal_path(number)}: belongs to another job or place")
            self._expect(seal, "")
        self.expected |= {jobs.input_path(digest): digest for digest in folder.job.input_digests}
        self.found.complete = chain[-1].claims.get("complete") is True
        for planned in folder.planned():
            before = self.found.verdicts
            for run in folder.runs(planned):
                for number, verdict in enumerate(folder.verdict_folders(run), 1):
                    if in_progress or f"{verdict}/{jobs.SEAL}" in chain[-1].digests:
                        claims = {"trial": protojson.to_dict(run, sparse=True), "number": number}
                        self._check_verdict(f"{verdict}/{jobs.SEAL}", claims, jobs.trial_path(run))
            if self.found.complete and self.found.verdicts == before:
                self.found.problems.append(f"{jobs.trial_path(planned)}: planned, but has no valid verdict")

    def read_withheld(self) -> None:
        """The list is unsigned, so it excuses only the absence of evidence, whose digests stay sealed."""
        if jobs.WITHHELD not in self.present:
            return
        try:
            names = sorted(set(json.loads(self._read(jobs.WITHHELD))["files"]))
            refused = [name for name in names if name not in self.expected or not jobs.can_withhold(name)]
        except (ValueError, LookupError, TypeError, RecursionError) as error:
            raise EvidenceError(f"{jobs.WITHHELD}: not a list of files") from error
        if refused:
            raise EvidenceError(f"{jobs.WITHHELD}: {refused[0]} cannot be withheld")
        del self.present[jobs.WITHHELD]
        self.found.withheld = [name for name in names if name not in self.present]

    def check_files(self) -> None:
        def problem_with(name: str) -> str | None:
            if not self.present.get(name):
                return f"{name}: missing, or not a plain file"
            try:
                is_same = (self.read.get(name) or digest_of_file(f"{self.path}/{name}")) == self.expected[
                    name
                ]
            except OSError as error:
                return f"{name}: {error.strerror}"
            return None if is_same else f"{name}: changed since it was sealed"

        shown = sorted(self.expected.keys() - set(self.found.withheld))
        # The threads share one iterator, since a future for each file would cost more than a small file does.
        pending, threads = iter(shown), os.cpu_count() or 1
        with ThreadPoolExecutor(threads) as pool:
            shares = pool.map(lambda _: list(filter(None, map(problem_with, pending))), range(threads))
            self.found.problems += sorted(problem for share in shares for problem in share)
        self.found.files, self.found.sealed = len(shown), sorted(self.expected)
        self.found.unsealed = sorted(self.present.keys() - self.expected.keys())

    def _check_verdict(self, name: str, claims: dict[str, object], trial_folder: str) -> None:
        try:
            seal = self._open(name, VERDICT_SEAL)
            if seal.claims != claims:
                raise EvidenceError(f"{name}: belongs to another trial")
        except EvidenceError as error:
            self.found.problems.append(str(error))
        else:
            self._expect(seal, f"{trial_folder}/")
            self.found.verdicts += 1

    def _expect(self, seal: Seal, prefix: str) -> None:
        for name, digest in seal.digests.items():
            if self.expected.setdefault(f"{prefix}{name}", digest) != digest:
                self.found.problems.append(f"{prefix}{name}: changed since it was sealed")

    def _read(self, name: str) -> bytes:
        if not self.present.get(name):
            raise EvidenceError(f"{name}: missing, or not a plain file")
        with open(f"{self.path}/{name}", "rb", buffering=0) as file:
            return file.read()

    def _open(self, name: str, kind: str) -> Seal:
        data = self._read(name)
        try:
            seal, signer = open_seal(data, kind)
        except EvidenceError as error:
            raise EvidenceError(f"{name}: {error}") from error
        self.found.key = self.found.key or signer
        if signer != self.found.key:
            raise EvidenceError(f"{name}: signed by another key, {signer}")
        self.read[name] = digest_of(data)
        self.expected.setdefault(name, self.read[name])
        return seal


def _walk(job: Path) -> Iterator[tuple[str, bool]]:
    """Every name below a job but its report's, and whether it is a plain file."""
    pending = [""]
    while pending:
        with os.scandir(f"{job}/{(prefix := pending.pop())}") as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield prefix + entry.name, entry.is_file(follow_symlinks=False)
                elif prefix + entry.name != jobs.REPORT:
                    pending.append(f"{prefix}{entry.name}/")
