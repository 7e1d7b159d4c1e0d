"""Checks what a client submits, and makes a plan of it."""

import secrets
from collections import defaultdict
from collections.abc import AsyncIterator

from clawjury import __version__, archive, jobs, spec
from clawjury.digests import digest_of, task_bytes
from clawjury.errors import InputError
from clawjury.matching import Matcher
from clawjury.runner import environments
from clawjury.suites.suite import archive_digests
from clawjury.v1.job_pb2 import Job, JobSpec, PlannedTask
from clawjury.v1.job_service_pb2 import CreateJobRequest
from clawjury.v1.task_pb2 import Task
from clawjury_orchestrator.backends import Backend


def check_name(what: str, name: str) -> str:
    if not archive.is_relative_name(name) or "/" in name or len(name.encode()) > 255:
        raise InputError(f"{name!r} cannot name a {what}, since it cannot name a folder")
    return name


async def receive(
    job_spec: JobSpec, parts: AsyncIterator[CreateJobRequest], backend: Backend
) -> tuple[Job, dict[str, bytes]]:
    """The plan, and its inputs by digest."""
    spec.check(job_spec)
    agent = await backend.install(job_spec.agent)
    job_spec.backend = backend.name
    job_spec.agent.version, job_spec.agent.digest = agent.version, agent.digest
    planned: dict[str, PlannedTask] = {}
    inputs: dict[str, bytes] = {}
    archives: defaultdict[str, bytearray] = defaultdict(bytearray)
    submission = job_spec.agent.submission
    needed = {submission.files_digest, submission.trace_digest} - {""}
    needed.update(submission.evidence_digests.values(), job_spec.judging.references.values())
    async for part in parts:
        if part.HasField("archive"):
            archives[part.archive.name] += part.archive.data
            continue
        _check_task(part.task)
        if part.task.id in planned:
            raise InputError(f"two tasks have the id {part.task.id!r}")
        digest = digest_of(stored := task_bytes(part.task))
        inputs[digest] = stored
        planned[part.task.id] = PlannedTask(id=part.task.id, digest=digest)
        needed.update(archive_digests(part.task))
    spec.check_size(job_spec, len(planned))
    for digest in needed:
        inputs[digest] = bytes(archives.pop(digest, b""))
        if digest_of(inputs[digest]) != digest:
            raise InputError(f"a task names the archive {digest}, which was not sent")
    job = Job(
        format_version=jobs.FORMAT_VERSION,
        id=secrets.token_hex(16),
        clawjury_version=__version__,
        spec=job_spec,
        tasks=planned.values(),
        input_digests=sorted(inputs),
    )
    job.create_time.GetCurrentTime()
    return job, inputs


def _check_task(task: Task) -> None:
    check_name("task", task.id)
    try:
        if not task.WhichOneof("kind") or task.time_limit.ToMicroseconds() <= 0:
            raise InputError("a task needs a kind and a time limit")
        if not environments.is_known(task.environment):
            raise InputError(f"no environment is named {task.environment!r}")
        if task.browser.HasField("rule"):
            Matcher(task.browser.rule)
    except InputError as error:
        raise InputError(f"{task.id}: {error}") from error
