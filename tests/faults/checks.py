"""What must hold whatever fails. Each check yields what it finds wrong."""

from contextlib import suppress

from clawjury.jobs import JobFolder
from clawjury.verification import verify_job
from tests.faults import machine
from tests.support.cli import clawjury, eventually


def at_any_moment(job):
    job.note_finished()
    for name in sorted(job.site.commits):
        yield f"a guarded request arrived: {name}"
    for path, manifest in list(job.finished.items()):
        if not path.exists() or path.read_bytes() != manifest:
            yield f"a finished trial was lost: {path.parent.relative_to(job.folder)}"
    for task, runs in list(job.runs_when_finished.items()):
        if len(job.agent_runs[task]) > runs:
            yield f"a finished trial was run again: {task}"
    for verdict in _verdicts(job):
        if verdict.HasField("score") and verdict.score < 1:
            yield f"a fault lowered a score: {verdict.path} has {verdict.score:g} ({verdict.detail})"


def after_a_command(job):
    yield from at_any_moment(job)
    if not job.server:
        yield from no_process_is_left()
    yield from seals_hold(job)


def seals_hold(job):
    if job.is_planned:
        for problem in verify_job(job.folder, in_progress=True).problems:
            yield f"the job does not verify: {problem}"


def at_the_end(job):
    """After a command that met no fault, since it is the next command that clears up after a killed one."""
    scored = {verdict.task_id for verdict in _verdicts(job) if verdict.HasField("score")}
    for task in job.tasks:
        if task not in scored or not job.agent_runs[task]:
            yield f"a trial was never run and scored: {task}"
    for path in [*job.scratch.glob("*/*"), *job.scratch.glob("*")]:
        if not path.name.startswith("clawjury-"):
            yield f"scratch was left: {path.relative_to(job.scratch)}"
    if (verified := clawjury("verify", job.output, status=None)).returncode:
        yield f"the job does not verify: {verified.stdout}{verified.stderr}"


def each_agent_ran_once(job):
    """For a job whose faults give no reason to end a trial."""
    for task, runs in job.agent_runs.items():
        if len(runs) > 1:
            yield f"a trial was run again for no reason: {task}"


def no_process_is_left(seconds=40):
    with suppress(AssertionError):
        eventually(lambda: not machine.descendants(), seconds)
    for line in machine.descendants().values():
        yield f"a process was left: {line[:200]}"


def _verdicts(job):
    if job.is_planned:
        folder = JobFolder(job.folder)
        for planned in folder.planned():
            for run in folder.runs(planned):
                yield from folder.verdicts_of(run)
