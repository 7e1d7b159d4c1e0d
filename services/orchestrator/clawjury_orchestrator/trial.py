"""Runs one trial of any kind, up to its stored manifest."""

import asyncio
import logging
import time
from datetime import timedelta

from clawjury import archive, disk, telemetry
from clawjury.errors import ClawjuryError, InputError, MachineError
from clawjury.spec import ORACLE
from clawjury.suites.suite import is_unguarded, kind_of
from clawjury.v1.trial_pb2 import Cause, Manifest, TrialId
from clawjury_orchestrator import browser_trial, workspace_trial
from clawjury_orchestrator.lease import Lease
from clawjury_orchestrator.trial_context import JobContext, Trial

_RUNNERS = {"browser": browser_trial.run, "workspace": workspace_trial.run, "scenario": workspace_trial.run}
_log = logging.getLogger(__name__)


async def run_trial(job: JobContext, trial_id: TrialId, lease: Lease | None) -> None:
    task, folder = job.stored.task(trial_id.task_digest), job.stored.trial(trial_id)
    folder.data.mkdir(parents=True)
    is_sandboxed = not lease and not job.spec.agent.HasField("submission")
    manifest, began = Manifest(trial=trial_id, sandboxed=is_sandboxed), time.monotonic()
    manifest.start_time.GetCurrentTime()
    identity = {"job": trial_id.job_id, "task": task.id, "attempt": trial_id.attempt, "retry": trial_id.retry}
    async with job.backend.trial_scratch() as scratch:
        trial = Trial(job, task, manifest, folder, scratch, lease)
        with telemetry.span("trial", "", None, **identity) as span:
            manifest.traceparent = telemetry.traceparent()
            try:
                await _run(trial)
            except (ClawjuryError, OSError) as error:
                trial.fail(Cause.CAUSE_PLATFORM_FAILED, error)
            except Exception as error:  # noqa: BLE001
                # One trial's fault, even a bug of ours, must not cost the others.
                _log.exception("trial of %s failed", task.id)
                trial.stop(Cause.CAUSE_PLATFORM_FAILED, repr(error))
            span.set_attribute("clawjury.stop_reason", Cause.Name(manifest.stop_reason))
        folder.append(telemetry.SPANS, telemetry.take_spans(span))
        manifest.duration.FromTimedelta(timedelta(seconds=round(time.monotonic() - began, 3)))
        await asyncio.to_thread(folder.finish, manifest)


async def _run(trial: Trial) -> None:
    if evidence := trial.job.spec.agent.submission.evidence_digests.get(trial.task.id):
        await asyncio.to_thread(trial.unpack, evidence, trial.folder.data)
        trial.manifest.imported = True
        trial.stop(Cause.CAUSE_AGENT_EXITED)
        return
    if reason := _why_not_applicable(trial):
        trial.stop(Cause.CAUSE_NOT_APPLICABLE, reason)
        return
    if defect := trial.task.scenario.defect:
        trial.stop(Cause.CAUSE_TASK_BROKEN, defect)
        return
    trial.workspace.mkdir()
    trial.tmp.mkdir()
    try:
        await asyncio.to_thread(_seed, trial)
    except InputError as error:
        trial.stop(Cause.CAUSE_TASK_BROKEN, str(error))
        return
    try:
        with disk.needing_room(trial.scratch):
            await _RUNNERS[kind_of(trial.task)](trial)
    except MachineError:
        # The receipt is stored, and nothing that failed beside it can have lowered the score.
        if trial.manifest.stop_reason != Cause.CAUSE_EVAL_MATCHED:
            raise
    await asyncio.to_thread(trial.keep_workspace, archive.FINAL_WORKSPACE)


def _why_not_applicable(trial: Trial) -> str | None:
    if kind_of(trial.task) not in _RUNNERS:
        return f"this orchestrator cannot run a task of the kind {kind_of(trial.task)}"
    if is_unguarded(trial.task) and not trial.job.spec.allow_unguarded:
        return "the task has no rule, so it could place a real order; --allow-unguarded runs it"
    return trial.job.agent.why_not(trial.task)


def _seed(trial: Trial) -> None:
    archives = {trial.workspace: trial.task.seed_digest}
    if trial.job.spec.agent.name == ORACLE:
        archives[trial.scratch / "solution"] = trial.task.solution_digest
    for folder, digest in archives.items():
        if digest:
            trial.unpack(digest, folder)
