"""Writes a job's folder from given verdicts, without running anything. Its seals are empty files."""

from clawjury import jobs, protojson
from clawjury.digests import digest_of, task_bytes
from clawjury.report import Report
from clawjury.v1.job_pb2 import Job
from clawjury.v1.task_pb2 import Task, TaskKind
from clawjury.v1.trial_pb2 import Cause, Status, Verdict


def verdict(task, score, attempt=1, kind="workspace", **fields):
    """A score of None makes it unscored."""
    if score is None:
        outcome = {"status": Status.STATUS_UNSCORED, "stop_reason": Cause.CAUSE_PROVIDER_FAILED}
    else:
        outcome = {"status": Status.STATUS_SCORED, "stop_reason": Cause.CAUSE_AGENT_EXITED}
        outcome |= {"score": score, "passed": score == 1}
    return Verdict(
        task_id=task,
        attempt=attempt,
        kind=TaskKind.Value(f"TASK_KIND_{kind.upper()}"),
        path=f"trials/{task}/{attempt}",
        **outcome | fields,
    )


def write_job(path, verdicts, suite="suite", agent="basic", model="model", instruction="Do it."):
    spec = {"suite": suite, "agent": {"name": agent}, "model": {"name": model}}
    job = Job(format_version=1, id=path.name, spec={**spec, "attempts": max(v.attempt for v in verdicts)})
    (path / "inputs").mkdir(parents=True)
    for name, found in {v.task_id: v for v in verdicts}.items():
        kind = protojson.enum_name(TaskKind.DESCRIPTOR, found.kind)
        task = task_bytes(Task(id=name, instruction=instruction, labels=found.labels, **{kind: {}}))
        job.tasks.add(id=name, digest=digest_of(task))
        (path / jobs.input_path(digest_of(task))).write_bytes(task)
    (path / jobs.PLAN).write_bytes(protojson.dumps(job))
    for found in verdicts:
        (folder := path / found.path / jobs.verdict_path(1)).mkdir(parents=True)
        (folder / jobs.RESULT).write_bytes(protojson.dumps(found))
        (folder / jobs.SEAL).touch()
    return path


def report_of(path, scores, **options):
    """A job with one attempt at a task for each score."""
    return Report.of(
        write_job(path, [verdict(f"t{n:03}", score) for n, score in enumerate(scores)], **options)
    )
