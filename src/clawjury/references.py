"""A person's runs, taken from a job of `-a human` for the evaluator of another job."""

from pathlib import Path

from clawjury import jobs, layers
from clawjury.causes import Policy, policy_of
from clawjury.errors import InputError
from clawjury.spec import HUMAN
from clawjury.suites import Suite
from clawjury.v1.trial_pb2 import Cause, Manifest
from clawjury.verification import verify_job


def collect(path: Path, suite: Suite) -> dict[str, str]:
    """Add to the suite an archive for each task that the person ran. Returns their digests, by task id."""
    folder = jobs.JobFolder(path)
    if folder.job.spec.agent.name != HUMAN:
        raise InputError(f"{path}: a reference is a job of -a human, and this one had another agent")
    if problems := verify_job(path, in_progress=True).problems:
        raise InputError(f"{path}: {problems[0]}")
    wanted = {task.id for task in suite.tasks if task.HasField("browser")}
    manifests = [
        folder.read(f"{jobs.trial_path(run)}/{jobs.MANIFEST}", Manifest)
        for planned in folder.planned()
        if planned.task_id in wanted
        for run in folder.runs(planned)
        if folder.verdict_folders(run)
    ]
    # The last run that reached the final request wins, or else the last that the person ended.
    manifests.sort(key=lambda manifest: manifest.stop_reason == Cause.CAUSE_EVAL_MATCHED)
    best = {m.trial.task_id: m.trial for m in manifests if policy_of(m.stop_reason) is Policy.GRADE}
    if not best:
        raise InputError(f"{path}: holds no finished run of any of these tasks")
    suite.hidden_paths.add(path.resolve())
    return {task: suite.add_archive(layers.pack(path / jobs.trial_path(run))) for task, run in best.items()}
