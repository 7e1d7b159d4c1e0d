"""An agent's turn in clawjury's sandbox."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from clawjury import protojson, traces
from clawjury.errors import LimitExceeded, MachineError
from clawjury.network import Host
from clawjury.runtimes import Launch, Setting
from clawjury.sandbox import WORKSPACE, WORKSPACE_VARIABLES
from clawjury.v1.agent_service_pb2 import Assignment
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator import agents, egress
from clawjury_orchestrator.backends import Turn
from clawjury_orchestrator.endings import Ending
from clawjury_orchestrator.trial_context import Trial

AGENT_LOG = "agent.log"
MAX_LOG_BYTES = 16 << 20
_INSTRUCTION = "/run/clawjury/instruction.md"
_PROBE_SECONDS = 600


@asynccontextmanager
async def working(
    trial: Trial, assignment: Assignment, sockets: Mapping[int, str]
) -> AsyncIterator[asyncio.Task[Ending]]:
    """Yields the agent's own ending. On leaving, no process of the agent is left."""
    launch = trial.job.agent.launch(_setting(trial, assignment), trial.scratch / "solution")
    async with AsyncExitStack() as opened:
        if allowed := trial.job.spec.agent.allowed_hosts:
            ways_out = egress.serving([Host.parse(host) for host in allowed], trial.scratch)
            sockets = {**await opened.enter_async_context(ways_out), **sockets}
            trial.manifest.caveats.append(
                f"The agent could reach {', '.join(allowed)} unguarded and unrecorded."
            )
        turn = _turn(trial, assignment, launch, trial.tmp, sockets, MAX_LOG_BYTES)
        running = await opened.enter_async_context(trial.job.backend.agent(trial, turn))

        async def exited() -> Ending:
            try:
                trial.manifest.agent_exit_code = status = await running.exit_status()
            except LimitExceeded as error:
                return Ending(Cause.CAUSE_AGENT_EXITED, f"killed: {error}")
            return Ending(Cause.CAUSE_AGENT_EXITED, f"exit status {status}" if status else "")

        own_ending = asyncio.create_task(exited())
        try:
            yield own_ending
        finally:
            own_ending.cancel()
    masked = running.output and await asyncio.to_thread(trial.job.masker.data, running.output)
    trial.folder.append(AGENT_LOG, masked)


async def probe(trial: Trial, assignment: Assignment) -> None:
    """Ask a runtime for the state that its turn left, and keep the answer with the trace."""
    if not (launch := trial.job.agent.probe(_setting(trial, assignment))):
        return
    # A /tmp of its own, since the agent may have left links where the sandbox puts its mounts.
    (tmp := trial.scratch / "probe-tmp").mkdir()
    turn = _turn(trial, assignment, launch, tmp, {}, traces.MAX_BYTES // 2)
    async with trial.job.backend.agent(trial, turn) as running:
        with suppress(TimeoutError, LimitExceeded):
            await asyncio.wait_for(running.exit_status(), _PROBE_SECONDS)
    try:
        state = dict(json.loads(running.output))
    except (ValueError, TypeError, RecursionError) as error:
        said = running.output[-300:].decode(errors="replace")
        raise MachineError(f"the runtime's state could not be probed: {said}") from error
    trace = traces.parse((trial.folder.data / traces.TRACE).read_bytes())
    trace.audit_state |= trial.job.masker.value(state)
    trial.folder.replace(traces.TRACE, trace.dumps())


def _setting(trial: Trial, assignment: Assignment) -> Setting:
    return Setting(
        kind=assignment.kind,
        instruction_file=_INSTRUCTION,
        workspace=WORKSPACE,
        cdp_url=assignment.cdp_url,
        model=assignment.model,
        api_type=assignment.model_api,
        base_url=assignment.model_url,
        token=assignment.model_token,
        time_limit=protojson.seconds(assignment.time_limit),
        labels=trial.task.labels,
    )


def _variables(trial: Trial, assignment: Assignment) -> dict[str, str]:
    variables = {"CLAWJURY_INSTRUCTION_FILE": _INSTRUCTION, "CLAWJURY_WORKSPACE": WORKSPACE}
    optional = {
        "CLAWJURY_CDP_URL": assignment.cdp_url,
        "CLAWJURY_SKILLS": trial.task.labels.get("skills", ""),
    }
    variables |= {name: value for name, value in optional.items() if value}
    if assignment.model_url:
        variables |= {
            "CLAWJURY_MODEL": assignment.model,
            "CLAWJURY_MODEL_API": assignment.model_api,
            "OPENAI_BASE_URL": f"{assignment.model_url}/v1",
            "OPENAI_API_KEY": assignment.model_token,
            "ANTHROPIC_BASE_URL": assignment.model_url,
            "ANTHROPIC_API_KEY": assignment.model_token,
        }
    return variables | (egress.VARIABLES if trial.job.spec.agent.allowed_hosts else {})


def _turn(
    trial: Trial,
    assignment: Assignment,
    launch: Launch,
    tmp: Path,
    sockets: Mapping[int, str],
    output_bytes: int,
) -> Turn:
    spec, environment = trial.job.spec, {} if trial.task.HasField("browser") else dict(WORKSPACE_VARIABLES)
    environment |= {**spec.agent.environment, **{name: trial.job.secrets[name] for name in spec.secret_names}}
    writable = {WORKSPACE: trial.workspace, "/tmp": tmp}
    if (solution := trial.scratch / "solution").exists():
        writable[agents.SOLUTION] = solution
    if launch.state:
        writable[launch.state] = trial.scratch / "state"
        writable[launch.state].mkdir(exist_ok=True)
    environment |= {**_variables(trial, assignment), **launch.environment}
    files = {_INSTRUCTION: assignment.instruction.encode(), **launch.files}
    return Turn(replace(launch, environment=environment, files=files), writable, sockets, output_bytes)
