"""An agent's turn, in the sandbox or in an external harness, until something ends it."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack

from clawjury import protojson, telemetry, traces
from clawjury.errors import MachineError
from clawjury.suites.suite import kind_number
from clawjury.v1.agent_service_pb2 import Assignment
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator import external_agent, model_access, sandboxed_agent
from clawjury_orchestrator.endings import Ending
from clawjury_orchestrator.gateway import TRAJECTORY, TrialCalls, trajectory_of_trace
from clawjury_orchestrator.trial_context import Trial

# A shell's statuses for a command that it cannot find or cannot run.
_NOT_STARTED = (126, 127)
# What Python, Node and sh say when the agent's own code is not in the sandbox.
_CODE_NOT_FOUND = re.compile(
    r"(can't open file|No module named|Cannot find (module|package)|sh: \d+: cannot open) .*"
)
_START_SECONDS = 240
_AGENTS_OWN = (Cause.CAUSE_AGENT_EXITED, Cause.CAUSE_AGENT_IDLE, Cause.CAUSE_TIME_LIMIT_EXCEEDED)


def assign(trial: Trial, cdp_url: str = "") -> Assignment:
    return Assignment(
        trial=trial.manifest.trial,
        kind=kind_number(trial.task),
        instruction=trial.task.instruction,
        time_limit=trial.time_limit,
        cdp_url=cdp_url,
    )


async def run_agent(
    trial: Trial,
    assignment: Assignment,
    sockets: Mapping[int, str],
    *other_endings: Callable[[], Awaitable[Ending]],
) -> None:
    """Sets the trial's stop reason. `sockets` say where the agent's loopback ports lead."""
    calls, fault = None, None
    try:
        with telemetry.span("agent"):
            async with AsyncExitStack() as opened:
                if model := trial.job.model:
                    calls = await opened.enter_async_context(model.admitting(trial, assignment))
                    sockets = {**sockets, model_access.PORT: model.socket}
                await _take_turn(trial, assignment, sockets, calls, other_endings)
    except MachineError as error:
        trial.fail(Cause.CAUSE_AGENT_START_FAILED, fault := error)
    if calls:
        _account_for(trial, calls)
    if fault:
        return
    if trial.lease:
        _keep_reported_trace(trial, external_agent.reported_trace(trial.lease))
    elif trial.manifest.stop_reason != Cause.CAUSE_INTERRUPTED:
        await sandboxed_agent.probe(trial, assignment)


def failed_to_start(trial: Trial) -> Ending | None:
    """For a trial whose agent did no work: whether that is because its command could not be run."""
    if trial.lease or not trial.manifest.agent_exit_code or trial.manifest.usage.calls:
        return None
    if found := _CODE_NOT_FOUND.search(_log(trial)):
        complaint = found[0].strip()[:300]
    elif trial.manifest.agent_exit_code in _NOT_STARTED:
        complaint = _last_words(trial) or "the command was not found"
    else:
        return None
    hint = "the agent starts in /workspace, and sees only system folders and what --mount adds"
    return Ending(Cause.CAUSE_AGENT_START_FAILED, f"{complaint} ({hint})")


async def _take_turn(
    trial: Trial,
    assignment: Assignment,
    sockets: Mapping[int, str],
    calls: TrialCalls | None,
    other_endings: Iterable[Callable[[], Awaitable[Ending]]],
) -> None:
    async def cancelled() -> Ending:
        await trial.job.cancelled.wait()
        return Ending(Cause.CAUSE_INTERRUPTED, "the job was cancelled")

    async def overrun() -> Ending:
        limit, granted = protojson.seconds(assignment.time_limit), 0.0
        # How long a runtime takes to start says more of the machine than of the agent.
        if calls and trial.job.agent.is_ours:
            try:
                await asyncio.wait_for(calls.began.wait(), _START_SECONDS)
            except TimeoutError:
                return Ending(
                    Cause.CAUSE_AGENT_START_FAILED, f"it did not call the model in {_START_SECONDS} s"
                )
        # Time spent waiting for a provider or a budget is not the agent's.
        while (more := limit + (calls.held_seconds if calls else 0) - granted) > 0.001:
            # Nor is time in which this process stood still, and its gateways with it. Hence the steps.
            await asyncio.sleep(step := min(more, 1))
            granted += step
        return Ending(Cause.CAUSE_TIME_LIMIT_EXCEEDED, f"the limit is {limit:g} s")

    if trial.lease:
        working = external_agent.working(trial, trial.lease, assignment, sockets)
    else:
        working = sandboxed_agent.working(trial, assignment, sockets)
    # The clocks start only now: a container may have waited long for a machine.
    async with working as own_ending:
        waits = [*(ending() for ending in other_endings), *([model_access.ending_of(calls)] if calls else [])]
        endings = [asyncio.ensure_future(wait) for wait in (*waits, cancelled(), overrun())]
        try:
            await asyncio.wait([*endings, own_ending], return_when=asyncio.FIRST_COMPLETED)
            trial.stop(*next(ending.result() for ending in (*endings, own_ending) if ending.done()))
        finally:
            for ending in endings:
                ending.cancel()


def _account_for(trial: Trial, calls: TrialCalls) -> None:
    trial.manifest.usage.CopyFrom(model_access.usage_of(calls))
    if trial.manifest.stop_reason not in _AGENTS_OWN:
        return
    # An agent that the provider or the budget failed exits or stalls, and that is not its doing.
    if stop := calls.stop or calls.provider_fault:
        trial.stop(*model_access.as_ending(stop))
    elif trial.job.agent.is_ours and not calls.began.is_set():
        trial.stop(
            Cause.CAUSE_AGENT_START_FAILED, f"it ended without calling the model: {_last_words(trial)}"
        )


def _keep_reported_trace(trial: Trial, trace: traces.Trace | None) -> None:
    """What the gateway observed comes before what a harness reports."""
    if trace and not trial.manifest.usage.calls:
        trace.events = trial.job.masker.value(trace.events)
        trial.folder.replace(traces.TRACE, trace.dumps())
        trial.folder.replace(TRAJECTORY, trajectory_of_trace(trace, trial.job.agent.name, "unknown"))


def _log(trial: Trial) -> str:
    """Its end."""
    with (trial.folder.data / sandboxed_agent.AGENT_LOG).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 2000))
        return log.read().decode(errors="replace")


def _last_words(trial: Trial) -> str:
    return _log(trial).strip().rpartition("\n")[2][-300:]
