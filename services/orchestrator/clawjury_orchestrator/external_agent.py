"""An agent's turn in an external harness."""

import asyncio
import io
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from clawjury import archive, traces
from clawjury.spec import HUMAN
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator.endings import Ending
from clawjury_orchestrator.lease import Lease
from clawjury_orchestrator.trial_context import Trial

HARNESS_RECORD = "harness.json"
# After it is told to stop, a harness has this long to hand back the work that was done in time.
_HAND_BACK_SECONDS = 30
_OUTSIDE = (
    "An external harness ran the agent: outside clawjury's sandbox, answers and sites were in its reach."
)
_BY_HAND = "The browser was driven from the page for people, outside clawjury's sandbox."
_CAUSES = {
    pb.EXECUTION_STATUS_TIMEOUT: Cause.CAUSE_TIME_LIMIT_EXCEEDED,
    pb.EXECUTION_STATUS_HARNESS_FAILED: Cause.CAUSE_HARNESS_FAILED,
}


@asynccontextmanager
async def working(
    trial: Trial, lease: Lease, assignment: pb.Assignment, sockets: Mapping[int, str]
) -> AsyncIterator[asyncio.Task[Ending]]:
    """Yields the harness's own ending. On leaving, the trial's stop reason must be set."""
    trial.manifest.caveats.append(_BY_HAND if trial.job.spec.agent.name == HUMAN else _OUTSIDE)
    packed, handed_back = io.BytesIO(), trial.scratch / "handed-back"
    await asyncio.to_thread(archive.pack_workspace, trial.workspace, packed)
    assignment.workspace_archive = packed.getvalue()
    async with AsyncExitStack() as opened:
        for inner_port, path in sockets.items():
            inner, outer = (
                f"http://127.0.0.1:{inner_port}/",
                await opened.enter_async_context(lease.expose(path, lease.cut_off)),
            )
            for url in ("cdp_url", "model_url"):
                setattr(
                    assignment, url, f"{getattr(assignment, url)}/".replace(inner, f"{outer}/").rstrip("/")
                )
        own_ending = asyncio.create_task(_ending(trial, lease, lease.grant(assignment, handed_back)))
        try:
            yield own_ending
            # With the browser and the model closed to it, a harness has nothing left to wait for.
            await opened.aclose()
            lease.stop_reason = trial.manifest.stop_reason
            if lease.stop_reason != Cause.CAUSE_INTERRUPTED:
                await asyncio.wait([own_ending], timeout=_HAND_BACK_SECONDS)
        finally:
            own_ending.cancel()
            lease.is_open = False
    if lease.finished.done() and handed_back.exists():
        trial.workspace.rename(trial.scratch / "seeded")
        handed_back.rename(trial.workspace)
    _keep_record(trial, lease)


def reported_trace(lease: Lease) -> traces.Trace | None:
    workspace = lease.finished.result().workspace_path if lease.finished.done() else ""
    return traces.Trace(lease.events, workspace=workspace) if lease.events else None


async def _ending(trial: Trial, lease: Lease, is_granted: bool) -> Ending:
    if is_granted:
        running_out = asyncio.create_task(lease.run_out())
        try:
            either: list[asyncio.Future[Any]] = [lease.finished, lease.cut, running_out]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            running_out.cancel()
    if lease.cut.done():
        return Ending(Cause.CAUSE_LEASE_LOST, "the replica that led the harness to its browser went away")
    if not lease.finished.done():
        return Ending(Cause.CAUSE_LEASE_LOST, f"the harness gave no sign of life for {lease.seconds:g} s")
    finish = lease.finished.result()
    trial.manifest.agent_exit_code = finish.exit_code or int(finish.status == pb.EXECUTION_STATUS_ERROR)
    return Ending(_CAUSES.get(finish.status, Cause.CAUSE_AGENT_EXITED), finish.detail[:1000])


def _keep_record(trial: Trial, lease: Lease) -> None:
    masker = trial.job.masker
    if lease.links_left_out:
        trial.manifest.caveats.append(archive.LINKS_LEFT_OUT)
    for label in lease.labels:
        trial.manifest.reported.add(
            name=f"harness:{masker.text(label.name)[:100]}", detail=masker.text(label.detail)[:1000]
        )
    status = lease.finished.result().status if lease.finished.done() else None
    record = {
        **lease.counts,
        "events": len(lease.events),
        "status": None
        if status is None
        else pb.ExecutionStatus.Name(status)
        if status in pb.ExecutionStatus.values()
        else status,
    }
    trial.folder.append(HARNESS_RECORD, json.dumps(record, indent=2).encode() + b"\n")
