"""Takes a job through the local services or a server, showing its progress, and ends with its report."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clawjury import agent_setup, doctor, harness, local, rpc, runtimes, scratch
from clawjury import spec as specs
from clawjury.causes import is_failure
from clawjury.cli import terminal
from clawjury.cli.progress import JobProgress
from clawjury.cli.targets import Target
from clawjury.client import Client
from clawjury.errors import ClawjuryError, InputError, MachineError, ModelError, Outage
from clawjury.jobs import JobFolder
from clawjury.models import wire
from clawjury.report import Report
from clawjury.report.browser import EVALUATOR, LENIENT
from clawjury.runner import environments
from clawjury.suites import Suite
from clawjury.suites.suite import is_unguarded
from clawjury.v1.job_pb2 import JobSpec, Model
from clawjury.v1.job_service_pb2 import RegradeJobRequest, RegradeJobResponse, RunJobRequest, RunJobResponse
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause

if TYPE_CHECKING:
    from clawjury.remote import Server

DONE, UNSCORED, INTERRUPTED = 0, 3, 130


def run(
    suite: Suite, spec: JobSpec, target: Target, request: RunJobRequest, *, dry_run: bool, as_json: bool
) -> int:
    secrets = _secrets(spec)
    if target.server:
        specs.check_for_server(spec)
    specs.check(spec)
    specs.check_size(spec, len(suite.tasks))
    specs.check_secrets(spec, secrets, [*request.model_keys, *request.judge_keys])
    _require(target, spec, suite.tasks)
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
        _probe(spec.model, request.model_keys, "the agent's model")
        _probe(spec.judging.model, request.judge_keys, "the judge")
        left_out = 0 if spec.allow_unguarded else unguarded
        trials = (total - left_out) * spec.attempts
        if as_json:
            terminal.print_json(
                {"tasks": [task.id for task in suite.tasks], "left_out": left_out, "trials": trials}
            )
        else:
            print(f"Ready to run {trials} trials of {total - left_out} tasks. Nothing was run.")
        return DONE
    _prepare_environments(target, spec, suite.tasks)
    with_keys = (spec.model.models_file, spec.judging.model.models_file, spec.storage_state_file)
    _prepare_agent(target, spec, secrets, [*suite.hidden_paths, *map(Path, filter(None, with_keys))])
    request.secrets.update(secrets)
    return _conclude(target, _drive(target, spec, request, suite), as_json)


def resume(target: Target, folder: JobFolder, request: RunJobRequest, *, as_json: bool) -> int:
    spec, tasks = folder.job.spec, [folder.task(task.digest) for task in folder.job.tasks]
    _require(target, spec, tasks)
    _prepare_environments(target, spec, tasks)
    request.secrets.update(_secrets(spec))
    return _conclude(target, _drive(target, spec, request), as_json)


def regrade(target: Target, folder: JobFolder, request: RegradeJobRequest, *, as_json: bool) -> int:
    _prepare_graders(target, folder.job.spec, [folder.task(task.digest) for task in folder.job.tasks])
    verdicts = filter(None, map(folder.verdict, folder.planned()))
    checked = {check.name for verdict in verdicts if verdict.judge for check in verdict.checks}
    if not request.only_unscored and checked & {LENIENT, EVALUATOR}:
        # A bad key must not turn scores that were paid for into none.
        _probe(request.judging.model, request.judge_keys, "the judge")
    return _conclude(target, _drive(target, folder.job.spec, request), as_json)


def grade(
    suite: Suite,
    spec: JobSpec,
    output: Path | None,
    judge_keys: Iterable[str],
    server: "Server | None" = None,
) -> tuple[Report, int]:
    """A job with no agent, so that submitted work takes the same way to its verdict as any other."""
    with scratch.folder() as folder:
        target = (
            Target.new(output, "", server) if output else Target.incidental(folder / "job", "grade", server)
        )
        _prepare_graders(target, spec, suite.tasks)
        status = _drive(target, spec, RunJobRequest(judge_keys=judge_keys), suite, quiet=True)
        report = target.report()
        return report, status or (UNSCORED if report.summary["unscored_through_failure"] else DONE)


def _require(target: Target, spec: JobSpec, tasks: Iterable[Task]) -> None:
    if not target.server:
        asyncio.run(doctor.require(_backend(spec), browser=any(task.HasField("browser") for task in tasks)))
    elif spec.backend not in ("", backend := target.server.about.backend):
        raise InputError(f"the server runs its trials on the back end {backend}, not on {spec.backend}")


def _backend(spec: JobSpec) -> str:
    return spec.backend or specs.LOCAL


def _prepare_graders(target: Target, spec: JobSpec, tasks: Sequence[Task]) -> None:
    """Grading a browser task runs none of the task's code, so it needs no sandbox."""
    if with_code := [task for task in tasks if not task.HasField("browser")]:
        _require(target, spec, with_code)
        _prepare_environments(target, spec, with_code)


def _probe(model: Model, keys: Iterable[str], role: str) -> None:
    if model.name and not model.from_server:
        from clawjury.models.caller import probe

        try:
            asyncio.run(probe(wire.settings_of(model, keys)))
        except ModelError as error:
            raise InputError(f"{role}, {error}") from error


def run_unreported(suite: Suite, spec: JobSpec, target: Target, request: RunJobRequest) -> int:
    """A job of a built-in agent, for a verb that has its own to say about the results."""
    specs.check(spec)
    _require(target, spec, suite.tasks)
    _prepare_environments(target, spec, suite.tasks)
    return _drive(target, spec, request, suite)


def _prepare_environments(target: Target, spec: JobSpec, tasks: Iterable[Task]) -> None:
    """Before any trial, so that a build that fails costs none, and one that is slow times none out."""
    if target.server or _backend(spec) != specs.LOCAL:
        return
    for name in {task.environment for task in tasks}:
        environments.prepare(name)
        if missing := environments.missing_programs(name):
            terminal.say(f"Some {name} tasks use programs that this machine lacks: {', '.join(missing)}.")


def _prepare_agent(target: Target, spec: JobSpec, secrets: Mapping[str, str], hidden: list[Path]) -> None:
    """Here and not in the orchestrator, so that the user sees the work and Ctrl-C stops it."""
    if target.server or _backend(spec) != specs.LOCAL:
        return
    if recipe := runtimes.find(spec.agent.name):
        runtimes.install(recipe)
    if spec.agent.setup:
        spec.agent.setup_folder = str(asyncio.run(agent_setup.run(spec, secrets, hidden)))


def _secrets(spec: JobSpec) -> dict[str, str]:
    return {name: os.environ[name] for name in spec.secret_names if name in os.environ}


def _drive(
    target: Target,
    spec: JobSpec,
    request: RunJobRequest | RegradeJobRequest,
    new: Suite | None = None,
    *,
    quiet: bool = False,
) -> int:
    status = asyncio.run(_see_through(target, spec, request, new, quiet))
    target.fetch()
    return status


@asynccontextmanager
async def _client(target: Target, spec: JobSpec) -> AsyncIterator[Client]:
    if target.server:
        async with rpc.connect(target.server.address) as channel:
            yield Client(channel, is_server=True)
    else:
        async with local.services(target.path.resolve().parent, _backend(spec)) as client:
            yield client


async def _see_through(
    target: Target, spec: JobSpec, request: RunJobRequest | RegradeJobRequest, new: Suite | None, quiet: bool
) -> int:
    interrupted = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupted.set)
    async with AsyncExitStack() as opened, _client(target, spec) as client:
        if new:
            await client.create_job(target.name, new, spec)
        plan: RunJobResponse | RegradeJobResponse
        if isinstance(request, RegradeJobRequest):
            verb, plan = "Regrading", await client.regrade_job(target.name, **_fields(request))
        else:
            verb, plan = "Running", await _start(client, target, spec, request, opened)
        if not quiet:
            trials = f"{plan.remaining} of {plan.planned} trials"
            place = f"as {target.name} on {target.server.address}" if target.server else f"into {target.path}"
            terminal.say(f"{verb} {trials}, {plan.concurrency} at a time, {place}")
        cancelling = asyncio.create_task(_cancel_when(interrupted, client, target.name))
        try:
            with JobProgress(plan.remaining) as progress:
                async for event in client.watch_job(target.name):
                    if not quiet:
                        progress.show(event)
                    if event.ended.error:
                        raise MachineError(event.ended.error)
        except MachineError as error:
            if target.server and isinstance(error, Outage):
                raise Outage(f"{error}\nThe job goes on: clawjury report {target.argument}") from error
            terminal.complain(str(error))
            return UNSCORED
        finally:
            cancelling.cancel()
    if isinstance(request, RegradeJobRequest):
        # It leaves a job as complete as it found it.
        return INTERRUPTED if interrupted.is_set() else DONE
    return DONE if event.ended.complete else INTERRUPTED


async def _start(
    client: Client, target: Target, spec: JobSpec, request: RunJobRequest, opened: AsyncExitStack
) -> RunJobResponse:
    """Start the run, and say where harnesses or a person can take its trials."""
    options = _fields(request)
    given_token = options["harness_token"] = os.environ.get(harness.TOKEN_VARIABLE, "")
    is_human = spec.agent.name == specs.HUMAN
    page_address = options.pop("harness_address", "") if is_human else ""
    plan = await client.run_job(target.name, **options)
    if target.server and plan.harness_token:
        plan.harness_address = target.server.address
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


def _fields(request: RunJobRequest | RegradeJobRequest) -> dict[str, Any]:
    return {field.name: value for field, value in request.ListFields()}


async def _cancel_when(interrupted: asyncio.Event, client: Client, name: str) -> None:
    await interrupted.wait()
    terminal.say("Stopping, and sealing what there is. Press Ctrl-C again to leave at once.")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with suppress(ClawjuryError):
        await client.cancel_job(name)


def _conclude(target: Target, status: int, as_json: bool) -> int:
    report = target.report()
    terminal.show_reports([(target, report)], as_json)
    if status != DONE or report.summary["unscored_through_failure"]:
        causes = {verdict.stop_reason for verdict in report.verdicts if is_failure(verdict.stop_reason)}
        if causes == {Cause.CAUSE_JUDGE_FAILED}:
            terminal.say(
                f"To judge the trials that have no score: clawjury regrade --unscored {target.argument}"
            )
        else:
            terminal.say(f"To run the trials that have no score: clawjury resume {target.argument}")
        return status or UNSCORED
    if not target.server:
        agent_setup.discard(report.folder.job.spec)
    return DONE
