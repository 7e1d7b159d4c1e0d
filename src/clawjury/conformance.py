"""Runs an adapter's harness on three short trials, and says where it keeps to the contract and where not."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from clawjury import archive, harness, local, protojson, rpc
from clawjury.processes import exit_status
from clawjury.report import Report
from clawjury.suites import Suite, load_suite
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Verdict

LEASE_SECONDS = 10
_WORKSPACE, _BROWSER, _STOPPED = "summarise-log", "answer-question", "told-to-stop"
_EXIT_SECONDS = 10


@dataclass(frozen=True)
class Finding:
    name: str
    ok: bool | None  # None for what the contract leaves open, or the run could not show.
    detail: str


async def check(command: str, spec: JobSpec, keys: tuple[str, ...], store: Path) -> list[Finding]:
    """The harness's own output goes to standard error."""
    spec.agent.name, spec.attempts = "external", 1
    spec.lease.FromTimedelta(timedelta(seconds=LEASE_SECONDS))
    async with local.services(store) as client:
        await client.create_job("check", _suite(), spec)
        plan = await client.run_job("check", concurrency=1, model_keys=keys)
        where = {harness.ADDRESS_VARIABLE: plan.harness_address, harness.TOKEN_VARIABLE: plan.harness_token}
        process = subprocess.Popen(
            command,
            shell=True,
            env=os.environ | where | {rpc.TOKEN_VARIABLE: ""},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            process_group=0,
        )
        status = None

        async def cancel_once_it_has_left() -> None:
            await exit_status(process)
            await asyncio.sleep(LEASE_SECONDS + 1)  # So that a lease which it left behind shows as lost.
            await client.cancel_job("check")

        cancelling = asyncio.create_task(cancel_once_it_has_left())
        try:
            async for _ in client.watch_job("check"):
                pass
            with suppress(TimeoutError):
                status = await asyncio.wait_for(exit_status(process), _EXIT_SECONDS)
        finally:
            cancelling.cancel()
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return list(_findings(Report.of(store / "check"), status))


def _suite() -> Suite:
    demo = load_suite("demo").select([_WORKSPACE, _BROWSER])
    tasks = {task.id: task for task in demo.tasks}
    stopped = Task()
    stopped.CopyFrom(tasks[_WORKSPACE])
    stopped.id = _STOPPED
    stopped.time_limit.FromMilliseconds(1)
    return replace(demo, tasks=[tasks[_WORKSPACE], tasks[_BROWSER], stopped])


def _findings(report: Report, status: int | None) -> Iterator[Finding]:
    verdicts = {verdict.task_id: verdict for verdict in report.verdicts}

    def data(verdict: Verdict) -> Path:
        return report.folder.path / verdict.path / "data"

    records: dict[str, dict[str, Any]] = {
        name: json.loads(path.read_bytes())
        for name, verdict in verdicts.items()
        if (path := data(verdict) / "harness.json").exists()
    }

    def total(count: str) -> int:
        return sum(record.get(count, 0) for record in records.values())

    def finding(name: str, ok: bool, advice: str, *, required: bool = True) -> Finding:
        return Finding(name, ok or (False if required else None), "" if ok else advice)

    yield finding(
        "claims every trial",
        len(records) == len(verdicts),
        f"claimed {len(records)} of {len(verdicts)}: call ClaimTrial until it has no assignment",
    )
    if not records:
        return
    lost = [name for name, verdict in verdicts.items() if verdict.stop_reason == Cause.CAUSE_LEASE_LOST]
    yield finding(
        "keeps its lease",
        not lost,
        f"lost it on {', '.join(lost)}: call ReportProgress more often than `lease`",
    )
    unfinished = [name for name, record in records.items() if record["status"] is None]
    yield finding(
        "finishes, also when told to stop",
        not unfinished,
        f"no FinishTrial for {', '.join(unfinished)}: call it when the agent ends,"
        " and when ReportProgress gives a stop_reason",
    )
    yield finding(
        "hands back the workspace",
        bool(records.get(_WORKSPACE, {}).get("workspaces")) and not total("refused_workspaces"),
        "send it in FinishTrial, as a tar archive of relative paths",
    )
    if records.get(_WORKSPACE, {}).get("workspaces"):
        seeded, final = (
            archive.names_in(data(verdicts[_WORKSPACE]) / name)
            for name in (archive.SEEDED_WORKSPACE, archive.FINAL_WORKSPACE)
        )
        yield finding(
            "keeps the workspace's layout",
            seeded <= final,
            f"{min(seeded - final, default='')} is missing: pack the folder that the seed was unpacked in",
        )
    yield finding(
        "sends valid events",
        not total("refused_reports") and not total("results_without_a_call"),
        "ReportProgress refused an event, or a tool_result had no tool_call with its call_id",
    )
    has_trace = bool(total("events") or any(verdict.usage.calls for verdict in verdicts.values()))
    yield finding(
        "leaves a trace",
        has_trace,
        "no events and no calls through the gateway, so scenarios lose their process score",
        required=False,
    )
    actions = data(verdicts[_BROWSER]) / "actions.jsonl"
    yield finding(
        "uses the trial's browser",
        actions.exists() and bool(actions.stat().st_size),
        "no action was recorded: browser tasks need cdp_url",
        required=False,
    )
    yield finding(
        "exits when no work is left",
        status == 0,
        "it went on running" if status is None else f"exit status {status}",
    )
    for name in (_WORKSPACE, _BROWSER):
        shown = protojson.to_dict(verdicts[name])
        yield finding(
            f"solves {name}",
            verdicts[name].passed,
            f"score {shown['score']}, {shown['stop_reason']}",
            required=False,
        )
