"""A trial without a browser: the task's setup script, then an agent in the workspace."""

import asyncio

from clawjury import archive, telemetry
from clawjury.digests import digest_of_file
from clawjury.errors import InputError
from clawjury.runner import Jail
from clawjury.sandbox import TASK, WORKSPACE, WORKSPACE_VARIABLES
from clawjury.traces import TRACE
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator.agent_run import assign, failed_to_start, run_agent
from clawjury_orchestrator.trial_context import Trial

SETUP_LOG = "setup.log"
_SUBMITTED = "The work was done outside clawjury's sandbox, where the answers may have been in reach."


async def run(trial: Trial) -> None:
    try:
        await asyncio.to_thread(_prepare, trial)
        if trial.task.setup_digest:
            await _set_up(trial)
    except InputError as error:
        trial.stop(Cause.CAUSE_TASK_BROKEN, str(error))
        return
    if trial.job.spec.agent.HasField("submission"):
        await _take_submission(trial)
        return
    await run_agent(trial, assign(trial), {})
    # An agent's script may end with the same status after real work, which has to be graded.
    ending = failed_to_start(trial) if trial.job.spec.agent.command else None
    if ending:
        is_untouched = await asyncio.to_thread(_is_untouched, trial)
        if is_untouched:
            trial.stop(*ending)


def _prepare(trial: Trial) -> None:
    trial.job.runner.prepare(trial.task.environment)
    if trial.task.setup_digest:
        trial.unpack(trial.task.setup_digest, trial.scratch / "task")
    else:
        trial.keep_workspace(archive.SEEDED_WORKSPACE)


async def _set_up(trial: Trial) -> None:
    folder = trial.scratch / "task"
    jail = Jail(
        writable={TASK: folder, f"{TASK}/workspace": trial.workspace, WORKSPACE: trial.workspace},
        cwd=TASK,
        variables=WORKSPACE_VARIABLES,
        environment=trial.task.environment,
    )
    with telemetry.span("setup"):
        outcome = await trial.job.runner.command(["bash", f"{TASK}/setup.sh"], jail)
    if outcome.output:
        trial.folder.append(SETUP_LOG, outcome.output.encode())
    if outcome.status:
        raise InputError(f"the task's setup {outcome.describe()}")
    await asyncio.to_thread(trial.keep_workspace, archive.SEEDED_WORKSPACE)


async def _take_submission(trial: Trial) -> None:
    submission, stored, folder = (
        trial.job.spec.agent.submission,
        trial.job.stored,
        trial.scratch / "submitted",
    )
    trial.manifest.caveats.append(_SUBMITTED)
    with stored.input(submission.files_digest).open("rb") as packed:
        if await asyncio.to_thread(archive.restore_workspace, packed, folder):
            trial.manifest.caveats.append(archive.LINKS_LEFT_OUT)
    # In the runner, since the task's setup may have left a link for the copy to follow.
    outcome = await trial.job.runner.command(
        ["cp", "-R", "--remove-destination", "--preserve=mode", "/submitted/.", WORKSPACE],
        Jail(writable={WORKSPACE: trial.workspace}, read_only={"/submitted": folder}),
    )
    if outcome.status:
        raise InputError(f"the submitted files do not fit over the seeded ones: cp {outcome.describe()}")
    if submission.trace_digest:
        trial.folder.append(TRACE, stored.input(submission.trace_digest).read_bytes())
    trial.stop(Cause.CAUSE_AGENT_EXITED)


def _is_untouched(trial: Trial) -> bool:
    trial.keep_workspace(archive.FINAL_WORKSPACE)
    names = (archive.SEEDED_WORKSPACE, archive.FINAL_WORKSPACE)
    return len({digest_of_file(trial.folder.data / name) for name in names}) == 1
