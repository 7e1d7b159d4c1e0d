"""Runs a trial's agent in its sandbox until something ends the trial."""

import asyncio
import os
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from clawjury import protojson, telemetry
from clawjury.errors import MachineError
from clawjury.runner import environments
from clawjury.sandbox import WORKSPACE, WORKSPACE_VARIABLES, Sandbox
from clawjury.sandbox.output import read_ends
from clawjury.v1.agent_service_pb2 import Assignment
from clawjury.v1.task_pb2 import TaskKind
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator import agents
from clawjury_orchestrator.local_backend import forwarding
from clawjury_orchestrator.trial_context import Trial

AGENT_LOG = "agent.log"
MAX_LOG_BYTES = 16 << 20
_INSTRUCTION = "/run/clawjury/instruction.md"
# A shell's statuses for a command that it cannot find or cannot run.
_NOT_STARTED = (126, 127)


class Ending(NamedTuple):
    cause: Cause.ValueType
    detail: str = ""


def assign(trial: Trial, kind: TaskKind.ValueType, cdp_url: str = "") -> Assignment:
    spec = trial.job.spec
    return Assignment(
        trial=trial.manifest.trial,
        kind=kind,
        instruction=trial.task.instruction,
        time_limit=spec.time_limit if spec.HasField("time_limit") else trial.task.time_limit,
        cdp_url=cdp_url,
    )


async def run_agent(
    trial: Trial, assignment: Assignment, sockets: Mapping[int, str], *other_endings: Awaitable[Ending]
) -> None:
    """Sets the trial's stop reason. `sockets` say where the agent's loopback ports lead."""
    endings: list[asyncio.Future[Ending]] = [asyncio.ensure_future(ending) for ending in other_endings]
    try:
        with telemetry.span("agent"):
            await _supervise(trial, assignment, sockets, endings)
    except MachineError as error:
        trial.stop(Cause.CAUSE_AGENT_START_FAILED, str(error))
    finally:
        for ending in endings:
            ending.cancel()


def failed_to_start(trial: Trial) -> Ending | None:
    """For a trial whose agent did no work: whether that is because its command could not be run."""
    if trial.manifest.agent_exit_code not in _NOT_STARTED:
        return None
    last_line = (trial.folder.data / AGENT_LOG).read_text(errors="replace").strip().rpartition("\n")[2][-300:]
    hint = "the sandbox sees only system folders and what --mount adds"
    return Ending(Cause.CAUSE_AGENT_START_FAILED, f"{last_line or 'the command was not found'} ({hint})")


async def _supervise(
    trial: Trial, assignment: Assignment, sockets: Mapping[int, str], endings: list[asyncio.Future[Ending]]
) -> None:
    confined = await _sandbox(trial, assignment, list(sockets)).start()
    output = asyncio.create_task(read_ends(confined.output, MAX_LOG_BYTES))

    async def exited() -> Ending:
        trial.manifest.agent_exit_code = status = await confined.wait()
        return Ending(Cause.CAUSE_AGENT_EXITED, f"exit status {status}" if status else "")

    async def cancelled() -> Ending:
        await trial.job.cancelled.wait()
        return Ending(Cause.CAUSE_INTERRUPTED, "the job was cancelled")

    async with AsyncExitStack() as opened:
        opened.push_async_callback(confined.close)
        for port, path in sockets.items():
            await opened.enter_async_context(forwarding(confined.listeners[port], path))
        endings += [asyncio.create_task(exited()), asyncio.create_task(cancelled())]
        limit = protojson.seconds(assignment.time_limit)
        await asyncio.wait(endings, timeout=limit, return_when=asyncio.FIRST_COMPLETED)
        overrun = Ending(Cause.CAUSE_TIME_LIMIT_EXCEEDED, f"the limit is {limit:g} s")
        trial.stop(*next((ending.result() for ending in endings if ending.done()), overrun))
        for ending in endings:
            ending.cancel()
        confined.kill()
    trial.folder.append(AGENT_LOG, await asyncio.to_thread(trial.job.masker.data, await output))


def _sandbox(trial: Trial, assignment: Assignment, ports: list[int]) -> Sandbox:
    solution = trial.scratch / "solution"
    environment = {name: trial.job.secrets[name] for name in trial.job.spec.secret_names}
    environment |= {"CLAWJURY_INSTRUCTION_FILE": _INSTRUCTION, "CLAWJURY_WORKSPACE": WORKSPACE}
    if assignment.cdp_url:
        environment["CLAWJURY_CDP_URL"] = assignment.cdp_url
    if "skills" in trial.task.labels:
        environment["CLAWJURY_SKILLS"] = trial.task.labels["skills"]
    view = trial.job.view
    if not trial.task.HasField("browser"):
        python = environments.prepare(trial.task.environment)
        view = trial.job.view_with(python.prefix)
        # A Python that the user mounted comes before the task's.
        own = [name for name in os.get_exec_path() if any(map(Path(name).is_relative_to, trial.job.mounts))]
        first = [] if trial.job.spec.agent.name == agents.ORACLE else own
        environment |= environments.VARIABLES | WORKSPACE_VARIABLES
        environment["PATH"] = os.pathsep.join([*first, str(python.python.parent), view.search_path])
    return Sandbox(
        agents.command(trial.job.spec.agent, solution),
        view,
        environment,
        writable={WORKSPACE: trial.workspace, "/tmp": trial.tmp}
        | ({agents.SOLUTION: solution} if solution.exists() else {}),
        files={_INSTRUCTION: assignment.instruction.encode()},
        ports=ports,
    )
