"""A browser trial: a recorder, an agent, and ClawBench's layout of evidence."""

import asyncio
import json
import secrets
from contextlib import suppress

import grpc

from clawjury import protojson, rpc, telemetry
from clawjury.causes import Policy, policy_of
from clawjury.errors import MachineError
from clawjury.matching import Matcher
from clawjury.receipts import RECEIPT
from clawjury.sandbox import WORKSPACE
from clawjury.v1 import recorder_service_pb2 as pb
from clawjury.v1.recorder_service_pb2_grpc import RecorderServiceStub
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator.agent_run import assign, failed_to_start, run_agent
from clawjury_orchestrator.endings import Ending
from clawjury_orchestrator.store import RUN_META
from clawjury_orchestrator.trial_context import Trial

CDP_PORT = 9222
DEFAULT_IDLE_SECONDS = 300
_START_SECONDS = 90
_STOP_SECONDS = 60
_UNGUARDED = "The task has no rule, so nothing was blocked: its final request could reach the site."


async def run(trial: Trial) -> None:
    began = asyncio.get_running_loop().time()
    for name in ("actions.jsonl", "requests.jsonl", "agent-messages.jsonl"):
        trial.folder.append(name, b"")
    if not trial.task.browser.HasField("rule"):
        trial.manifest.caveats.append(_UNGUARDED)
    shared = {WORKSPACE: trial.workspace, "/tmp": trial.tmp}
    browser_version = ""
    try:
        async with (
            trial.job.backend.recorder(
                trial.scratch, shared, trial.job.mounts, trial.job.view.covered
            ) as recorder,
            rpc.connect(recorder.address) as channel,
        ):
            recording = _Recording(trial, RecorderServiceStub(channel).Record())
            await recording.run(recorder.cdp_socket)
            browser_version = recording.browser_version
    except MachineError as error:
        trial.stop(Cause.CAUSE_RECORDER_FAILED, str(error))
    _describe(trial, browser_version, asyncio.get_running_loop().time() - began)


class _Recording:
    def __init__(
        self, trial: Trial, call: grpc.aio.StreamStreamCall[pb.RecordRequest, pb.RecordResponse]
    ) -> None:
        self._trial, self._call = trial, call
        self.browser_version = ""
        # For a harness the gateway gets a port on this machine, which others can reach too.
        self._token = secrets.token_hex(16) if trial.lease else ""
        self._is_ready = asyncio.Event()
        self._acted = asyncio.Event()
        self._halt: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._done: pb.RecorderDone | None = None

    async def run(self, cdp_socket: str) -> None:
        trial = self._trial
        await self._send(pb.RecordRequest(start=self._start_command()))
        receiving = asyncio.create_task(self._receive())
        try:
            await asyncio.wait_for(self._is_ready.wait(), _START_SECONDS)
            if not self._halt.done():
                assignment = assign(trial, f"http://127.0.0.1:{CDP_PORT}/{self._token}".rstrip("/"))
                await run_agent(
                    trial, assignment, {CDP_PORT: cdp_socket}, asyncio.shield(self._halt), self._idle()
                )
            async with asyncio.timeout(_STOP_SECONDS):
                settle = trial.manifest.stop_reason == Cause.CAUSE_AGENT_EXITED
                await self._send(pb.RecordRequest(stop=pb.StopRecording(settle=settle)))
                await receiving
        except TimeoutError:
            self._on_halt(Ending(Cause.CAUSE_RECORDER_FAILED, "the recorder stopped answering"))
        finally:
            receiving.cancel()
        self._conclude()

    def _start_command(self) -> pb.StartRecording:
        browser = self._trial.task.browser
        return pb.StartRecording(
            trial=self._trial.manifest.trial,
            rule=browser.rule if browser.HasField("rule") else None,
            sites=browser.sites,
            network=self._trial.job.spec.network,
            secrets=self._trial.job.secrets.values(),
            token=self._token,
            traceparent=telemetry.traceparent(),
        )

    async def _send(self, request: pb.RecordRequest) -> None:
        # `_receive` learns why the call is over.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            await self._call.write(request)

    async def _receive(self) -> None:
        try:
            while isinstance(event := await self._call.read(), pb.RecordResponse):
                match event.WhichOneof("event"):
                    case "ready":
                        self.browser_version = event.ready.browser_version
                        self._is_ready.set()
                    case "evidence":
                        self._trial.folder.append(event.evidence.name, event.evidence.data)
                        if event.evidence.name == "actions.jsonl":
                            self._acted.set()
                    case "halt":
                        self._on_halt(Ending(event.halt.cause, event.halt.detail))
                    case "done":
                        self._done = event.done
                        return
        except grpc.aio.AioRpcError as error:
            self._on_halt(Ending(Cause.CAUSE_RECORDER_FAILED, f"the recorder failed: {error.details()}"))
        except OSError as error:
            self._on_halt(Ending(Cause.CAUSE_PLATFORM_FAILED, f"cannot store evidence: {error}"))
        self._on_halt(Ending(Cause.CAUSE_RECORDER_FAILED, "the recorder hung up"))

    def _on_halt(self, ending: Ending) -> None:
        if not self._halt.done():
            self._halt.set_result(ending)
        self._is_ready.set()

    async def _idle(self) -> Ending:
        limit = protojson.seconds(self._trial.job.spec.idle_limit) or DEFAULT_IDLE_SECONDS
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(self._acted.wait(), limit)
                self._acted.clear()
        return Ending(Cause.CAUSE_AGENT_IDLE, f"no action for {limit:g} s")

    def _conclude(self) -> None:
        """The recorder knows better than the agent's end: an agent also exits because its browser died."""
        trial = self._trial
        if self._done:
            trial.manifest.caveats.extend(self._done.caveats)
        elif self.browser_version:
            trial.manifest.caveats.append("The recording ended early, so the evidence is incomplete.")
        is_agents_doing = (
            policy_of(trial.manifest.stop_reason) is Policy.GRADE or not trial.manifest.stop_reason
        )
        if self._halt.done():
            if is_agents_doing or self._halt.result().cause == Cause.CAUSE_EVAL_MATCHED:
                trial.stop(*self._halt.result())
        elif self._done and not self._done.agent_connected and (ending := failed_to_start(trial)):
            trial.stop(*ending)


def _describe(trial: Trial, browser_version: str, seconds: float) -> None:
    """The two files by which ClawBench's own tools read a run."""
    task, agent, masker = trial.task, trial.job.spec.agent, trial.job.masker
    is_intercepted = (trial.folder.data / RECEIPT).exists()
    if not is_intercepted:
        missed = {
            "intercepted": False,
            "stop_reason": protojson.to_dict(trial.manifest)["stop_reason"],
            "request": None,
            "schema": masker.value(Matcher(task.browser.rule).schema)
            if task.browser.HasField("rule")
            else None,
        }
        trial.folder.append(RECEIPT, json.dumps(missed, indent=2).encode() + b"\n")
    meta = {
        "test_case": task.id,
        **dict(sorted(task.labels.items())),
        "sites_involved": list(task.browser.sites),
        "instruction": task.instruction,
        "model": trial.job.spec.model.name or None,
        "harness": agent.name or agent.command,
        "browser": browser_version,
        "duration_seconds": round(seconds, 3),
        "intercepted": is_intercepted,
    }
    (trial.folder.path / RUN_META).write_text(json.dumps(masker.value(meta), indent=2) + "\n")
