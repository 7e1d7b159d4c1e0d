"""Checks what a client submits, and makes a plan of it."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from pathlib import Path

from clawjury import __version__, jobs, protojson, spec
from clawjury.digests import digest_of, digest_of_file, task_bytes
from clawjury.errors import InputError
from clawjury.matching import Matcher
from clawjury.runner import environments
from clawjury.suites.suite import archive_digests
from clawjury.v1.job_pb2 import Job, JobSpec, PlannedTask
from clawjury.v1.job_service_pb2 import CreateJobRequest
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import File
from clawjury_orchestrator.backends import Backend
from clawjury_orchestrator.judge import JudgeClient

_DIGEST = re.compile("[0-9a-f]{64}")
_BLOCK_BYTES = 4096  # What the smallest file takes.


async def receive(
    job_spec: JobSpec,
    parts: AsyncIterator[CreateJobRequest],
    backend: Backend,
    folder: Path,
    max_bytes: float,
) -> Job:
    """The plan. Its inputs go to `folder` as they arrive."""
    spec.check(job_spec)
    if job_spec.backend not in ("", backend.name):
        raise InputError(f"trials run on the back end {backend.name} here, not on {job_spec.backend}")
    agent = await backend.install(job_spec.agent)
    job_spec.backend = backend.name
    job_spec.agent.version, job_spec.agent.digest = agent.version, agent.digest
    planned: dict[str, PlannedTask] = {}
    submission, size = job_spec.agent.submission, 0
    needed = {submission.files_digest, submission.trace_digest} - {""}
    needed.update(submission.evidence_digests.values(), job_spec.judging.references.values())
    (folder / jobs.input_path("")).mkdir()
    async for part in parts:
        if (size := size + max(part.ByteSize(), _BLOCK_BYTES)) > max_bytes:
            raise InputError(f"a job's tasks and archives may take {max_bytes / 2**20:,.0f} MB here")
        if part.HasField("archive"):
            with _input(folder, part.archive.name).open("ab") as file:
                file.write(part.archive.data)
            continue
        _check_task(part.task)
        if part.task.id in planned:
            raise InputError(f"two tasks have the id {part.task.id!r}")
        digest = digest_of(stored := task_bytes(part.task))
        _input(folder, digest).write_bytes(stored)
        planned[part.task.id] = PlannedTask(id=part.task.id, digest=digest)
        needed.update((digest, *archive_digests(part.task)))
    spec.check_size(job_spec, len(planned))
    await asyncio.to_thread(_check_inputs, folder, needed)
    job = Job(
        format_version=jobs.FORMAT_VERSION,
        id=secrets.token_hex(16),
        clawjury_version=__version__,
        spec=job_spec,
        tasks=planned.values(),
        input_digests=sorted(needed),
    )
    job.create_time.GetCurrentTime()
    return job


async def sign(job: Job, judge: JudgeClient, folder: Path) -> dict[str, Path]:
    """Add the plan and its seal to `folder`. Returns the job's files, in the order to store them."""
    plan = protojson.dumps(job)
    seal = await judge.seal_job(job.id, 0, False, [File(path=jobs.PLAN, digest=digest_of(plan))])
    (folder / jobs.seal_path(0)).parent.mkdir()
    (folder / jobs.seal_path(0)).write_bytes(seal)
    (folder / jobs.PLAN).write_bytes(plan)
    return {
        name: folder / name
        for name in (*map(jobs.input_path, job.input_digests), jobs.seal_path(0), jobs.PLAN)
    }


def _input(folder: Path, digest: str) -> Path:
    if not _DIGEST.fullmatch(digest):
        raise InputError(f"{digest[:100]!r} is not the digest of an archive")
    return folder / jobs.input_path(digest)


def _check_inputs(folder: Path, digests: set[str]) -> None:
    for digest in digests:
        # An empty archive has no pieces.
        (path := _input(folder, digest)).touch()
        if digest_of_file(path) != digest:
            raise InputError(f"a task names the archive {digest}, which was not sent")


def _check_task(task: Task) -> None:
    jobs.check_name("task", task.id)
    try:
        if not task.WhichOneof("kind") or task.time_limit.ToMicroseconds() <= 0:
            raise InputError("a task needs a kind and a time limit")
        if not environments.is_known(task.environment):
            raise InputError(f"no environment is named {task.environment!r}")
        if task.browser.HasField("rule"):
            Matcher(task.browser.rule)
    except InputError as error:
        raise InputError(f"{task.id}: {error}") from error
