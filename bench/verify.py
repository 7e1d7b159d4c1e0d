"""`clawjury verify` on a job of 1 GB beside `sha256sum`: python -m bench verify"""

import os
import random
import tempfile
from pathlib import Path
from statistics import median

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bench.table import Row
from bench.timing import CLAWJURY, Timing, compared, run, timed
from clawjury import jobs, protojson
from clawjury.digests import digest_of, digest_of_file
from clawjury.seals import JOB_SEAL, VERDICT_SEAL, Seal
from tests.support.jobs import verdict, write_job

JOB_BYTES = 10**9
# Trials, and files of evidence in each: long recordings; screenshots; and workspace trials.
SHAPES = ((5, 2), (200, 100), (5000, 4))
ROUNDS = 3


def sealed_job(path: Path, trials: int, files: int, file_bytes: int) -> Path:
    """Random evidence under real seals."""
    folder = jobs.JobFolder(write_job(path, [verdict(f"task-{number}", 1) for number in range(trials)]))
    key, noise = Ed25519PrivateKey.generate(), random.Random(0).randbytes(file_bytes)

    def seal(place: Path, name: str, kind: str, names: list[str], **claims: object) -> None:
        (place / name).parent.mkdir(exist_ok=True)
        digests = {name: digest_of_file(place / name) for name in names}
        (place / name).write_bytes(Seal(kind, digests, claims).sign(key))

    folder.job.input_digests.extend(task.digest for task in folder.job.tasks)
    (path / jobs.PLAN).write_bytes(protojson.dumps(folder.job))
    seal(path, jobs.seal_path(0), JOB_SEAL, [jobs.PLAN], job_id=folder.job.id, number=0)
    last, covered = f"{jobs.verdict_path(1)}/{jobs.SEAL}", [jobs.PLAN, jobs.seal_path(0)]
    for trial in folder.planned():
        place, names = path / jobs.trial_path(trial), [f"data/{number}" for number in range(files)]
        (place / "data").mkdir()
        for name in names:
            (place / name).write_bytes(digest_of(bytes(place / name)).encode() + noise)
        names.append(f"{jobs.verdict_path(1)}/{jobs.RESULT}")
        seal(place, last, VERDICT_SEAL, names, trial=protojson.to_dict(trial, sparse=True), number=1)
        covered.append(f"{jobs.trial_path(trial)}/{last}")
    seal(path, jobs.seal_path(1), JOB_SEAL, covered, job_id=folder.job.id, number=1, complete=True)
    return path


def measure(job: Path, rounds: int) -> list[Timing]:
    sides = ((*CLAWJURY, "verify", job), ("find", job, "-type", "f", "-exec", "sha256sum", "{}", "+"))
    samples = [[timed(lambda side=side: run(*side)) for side in sides] for _ in range(rounds)]
    return [Timing(*map(median, zip(*side, strict=True))) for side in zip(*samples, strict=True)]


def rows(short: bool = False) -> list[Row]:
    found = []
    for trials, files in SHAPES:
        with tempfile.TemporaryDirectory() as folder:
            job = sealed_job(Path(folder, "job"), trials, files, JOB_BYTES // (trials * files))
            count = sum(len(names) for _, _, names in os.walk(job))
            work = f"`verify` on 1 GB: {trials:,} trials, {count:,} files"
            found += compared(work, "`sha256sum`", *measure(job, 1 if short else ROUNDS), 1)
    return found
