"""Takes a job's stored trials to the judge, and stores what the judge signs."""

import asyncio
from collections.abc import Container, Sequence

from clawjury import jobs, seals
from clawjury.errors import EvidenceError
from clawjury.suites.suite import archive_digests
from clawjury.v1.judge_service_pb2 import StartGrading
from clawjury.v1.trial_pb2 import Cause, Manifest, TrialId, Verdict
from clawjury.verification import verify_job
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.store import StoredJob


async def check_seals(job: StoredJob, judge: JudgeClient, elsewhere: Container[str] = ()) -> None:
    """A new seal must not vouch for what was altered since the last.

    Evidence that lies `elsewhere` is not hashed: its manifest is, and the judge checks what it reads by that.
    """
    key = await judge.public_key()
    found = await asyncio.to_thread(verify_job, job.path, key, in_progress=True)
    for problem in found.problems:
        if problem.rpartition(": ")[0] not in elsewhere:
            raise EvidenceError(f"{job.path.name} cannot be continued with the key {key}: {problem}")


async def grade(job: StoredJob, judge: JudgeClient, run: TrialId, judge_keys: Sequence[str]) -> Verdict:
    folder = job.trial(run)
    if not (folder.path / jobs.MANIFEST).exists():
        cut_short = Manifest(trial=run, stop_reason=Cause.CAUSE_INTERRUPTED, detail="the orchestrator died")
        await asyncio.to_thread(folder.finish, cut_short)
    manifest = job.read(f"{jobs.trial_path(run)}/{jobs.MANIFEST}", Manifest)
    inputs = [run.task_digest, *archive_digests(job.task(run.task_digest))]
    inputs += job.job.spec.judging.references.values()
    files = {digest: job.input(digest) for digest in inputs}
    files |= {file.digest: folder.path / file.path for file in manifest.files}
    number = len(job.verdict_folders(run)) + 1
    stored = (folder.path / jobs.MANIFEST).read_bytes()
    start = StartGrading(manifest=stored, number=number, judging=job.judging(), judge_keys=judge_keys)
    sealed = await judge.grade(start, files)
    place = f"{jobs.trial_path(run)}/{jobs.verdict_path(number)}"
    await job.write({f"{place}/{file.name}": file.data for file in sealed.files})
    return sealed.verdict


async def seal(job: StoredJob, judge: JudgeClient, *, complete: bool) -> None:
    """Add a seal, if there is a verdict or a change of judge that the last one does not cover."""
    files, number = await asyncio.to_thread(job.sealed_files), job.seal_count()
    last, _ = seals.open_seal((job.path / jobs.seal_path(number - 1)).read_bytes(), seals.JOB_SEAL)
    if any(file.path not in last.digests for file in files if file.path.startswith(("trials/", "judging/"))):
        await job.write({jobs.seal_path(number): await judge.seal_job(job.job.id, number, complete, files)})
