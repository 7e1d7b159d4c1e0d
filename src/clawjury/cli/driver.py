"""Takes a job through the local services, showing its progress, and ends with its report."""

import asyncio
import os
import signal
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

from clawjury import agent_setup, doctor, harness, local, runtimes
from clawjury import spec as specs
from clawjury.cli import terminal
from clawjury.cli.progress import JobProgress
from clawjury.client import Client
from clawjury.errors import ClawjuryError, InputError, MachineError
from clawjury.jobs import JobFolder
from clawjury.report import Report
from clawjury.runner import environments
from clawjury.suites import Suite
from clawjury.suites.suite import is_unguarded
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.job_service_pb2 import RunJobRequest, RunJobResponse
from clawjury.v1.task_pb2 import Task

DONE, UNSCORED, INTERRUPTED = 0, 3, 130


def run(
    suite: Suite, spec: JobSpec, output: Path | None, request: RunJobRequest, *, dry_run: bool, as_json: bool
) -> int:
    secrets = _secrets(spec)
    specs.check(spec)
    specs.check_size(spec, len(suite.tasks))
    specs.check_secrets(spec, secrets, request.model_keys)
    path = output or _new_folder(suite.name)
    _check_unused(path)
    asyncio.run(doctor.require(browser=any(task.HasField("browser") for task in suite.tasks)))
    unguarded, total = sum(map(is_unguarded, suite.tasks)), len(suite.tasks)
    if unguarded and spec.allow_unguarded:
        terminal.say(
            f"Running {unguarded} of {total} tasks with no rule: their final requests reach the sites."
        )
    elif unguarded:
        terminal.say(
            f"Left out {unguarded} of {total} tasks: with no rule, they could place real orders."
            " --allow-unguarded runs them."
        )
    if dry_run:
        left_out = 0 if spec.allow_unguarded else unguarded
        trials = (total - left_out) * spec.attempts
        if as_json:
            terminal.print_json(
                {"tasks": [task.id for task in suite.tasks], "left_out": left_out, "trials": trials}
            )
        else:
            print(f"Ready to run {trials} trials of {total - left_out} tasks. Nothing was run.")
        return DONE
    _prepare_environments(suite.tasks)
    _prepare_agent(
        spec,
        secrets,
        [*suite.hidden_paths, *map(Path, filter(None, [spec.model.models_file, spec.storage_state_file]))],
    )
    request.secrets.update(secrets)
    return _conclude(path, asyncio.run(_drive(path, request, (suite, spec))), as_json)


def resume(folder: JobFolder, request: RunJobRequest, *, as_json: bool) -> int:
    tasks = [folder.task(task.digest) for task in folder.job.tasks]
    asyncio.run(doctor.require(browser=any(task.HasField("browser") for task in tasks)))
    _prepare_environments(tasks)
    request.secrets.update(_secrets(folder.job.spec))
    return _conclude(folder.path, asyncio.run(_drive(folder.path, request, None)), as_json)


def grade(suite: Suite, spec: JobSpec, path: Path, *, as_json: bool) -> int:
    """A job of one trial, so that submitted work takes the same way to its verdict as any other."""
    _check_unused(path)
    asyncio.run(doctor.require(browser=False))
    _prepare_environments(suite.tasks)
    status = asyncio.run(_drive(path, RunJobRequest(), (suite, spec), quiet=True))
    report = Report.of(path)
    (terminal.print_json if as_json else terminal.print_trial)(report.trials[0])
    return status or (UNSCORED if report.summary["unscored_through_failure"] else DONE)


def _check_unused(path: Path) -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty; `clawjury resume` continues a job")


def _prepare_environments(tasks: Iterable[Task]) -> None:
    """Before any trial, so that a build that fails costs none, and one that is slow times none out."""
    for name in {task.environment for task in tasks}:
        environments.prepare(name)
        if missing := environments.missing_programs(name):
            terminal.say(f"Some {name} tasks use programs that this machine lacks: {', '.join(missing)}.")


def _prepare_agent(spec: JobSpec, secrets: Mapping[str, str], hidden: list[Path]) -> None:
    """Here and not in the orchestrator, so that the user sees the work and Ctrl-C stops it."""
    if recipe := runtimes.find(spec.agent.name):
        runtimes.install(recipe)
    if spec.agent.setup:
        spec.agent.setup_folder = str(asyncio.run(agent_setup.run(spec, secrets, hidden)))


def _secrets(spec: JobSpec) -> dict[str, str]:
    return {name: os.environ[name] for name in spec.secret_names if name in os.environ}


def _new_folder(suite: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{suite}"
    return next(
        path for n in count(1) if not (path := Path("jobs", stem + (f"-{n}" if n > 1 else ""))).exists()
    )


async def _drive(
    path: Path,
    request: RunJobRequest,
    new: tuple[Suite, JobSpec] | None,
    *,
    quiet: bool = False,
) -> int:
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    real = path.resolve()
    async with AsyncExitStack() as opened, local.services(real.parent) as client:
        if new:
            await client.create_job(real.name, *new)
        plan = await _start(client, real, request, opened)
        if not quiet:
            trials = f"{plan.remaining} of {plan.planned} trials"
            terminal.say(f"Running {trials}, {plan.concurrency} at a time, into {path}")
        cancelling = asyncio.create_task(_cancel_when(interrupted, client, real.name))
        try:
            with JobProgress(plan.remaining) as progress:
                async for event in client.watch_job(real.name):
                    if not quiet:
                        progress.show(event)
                    if event.ended.error:
                        raise MachineError(event.ended.error)
        except MachineError as error:
            terminal.complain(str(error))
            return UNSCORED
        finally:
            cancelling.cancel()
    return DONE if event.ended.complete else INTERRUPTED


async def _start(client: Client, job: Path, request: RunJobRequest, opened: AsyncExitStack) -> RunJobResponse:
    """Start the run, and say where harnesses or a person can take its trials."""
    options = {field.name: value for field, value in request.ListFields()}
    given_token = options["harness_token"] = os.environ.get(harness.TOKEN_VARIABLE, "")
    is_human = JobFolder(job).job.spec.agent.name == specs.HUMAN
    page_address = options.pop("harness_address", "") if is_human else ""
    plan = await client.run_job(job.name, **options)
    if plan.harness_address and is_human:
        from clawjury import human

        url = await opened.enter_async_context(
            human.serving(page_address, plan.harness_address, plan.harness_token)
        )
        terminal.say(f"Open this page to do the tasks: {url}")
    elif plan.harness_address:
        token = "" if given_token else f" {harness.TOKEN_VARIABLE}={plan.harness_token}"
        terminal.say(f"Waiting for harnesses: {harness.ADDRESS_VARIABLE}={plan.harness_address}{token}")
    return plan


async def _cancel_when(interrupted: asyncio.Event, client: Client, name: str) -> None:
    await interrupted.wait()
    terminal.say("Stopping, and sealing what there is. Press Ctrl-C again to leave at once.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(ClawjuryError):
        await client.cancel_job(name)


def _conclude(path: Path, status: int, as_json: bool) -> int:
    report = Report.of(path)
    terminal.show_reports([report], as_json)
    if status != DONE or report.summary["unscored_through_failure"]:
        terminal.say(f"To run the trials that have no score: clawjury resume {path}")
        return status or UNSCORED
    agent_setup.discard(report.folder.job.spec)
    return DONE
