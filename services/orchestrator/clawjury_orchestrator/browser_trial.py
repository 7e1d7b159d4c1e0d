"""A browser trial: a recorder, an agent, and ClawBench's layout of evidence."""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack, suppress

import grpc

from clawjury import accounts, protojson, telemetry
from clawjury.accounts import browsers
from clawjury.causes import Policy, policy_of
from clawjury.errors import MachineError
from clawjury.matching import Matcher
from clawjury.receipts import RECEIPT
from clawjury.spec import LOCAL
from clawjury.v1 import recorder_service_pb2 as pb
from clawjury.v1.agent_service_pb2 import Assignment
from clawjury.v1.recorder_service_pb2_grpc import RecorderServiceStub
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator import user_files
from clawjury_orchestrator.agent_run import assign, failed_to_start, run_agent
from clawjury_orchestrator.backends import Recorder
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
    start, browser = _start_command(trial), {}
    assignment = assign(trial, f"http://127.0.0.1:{CDP_PORT}/{start.token}".rstrip("/"))
    assignment.instruction += await asyncio.to_thread(user_files.add, trial.workspace, start.mail_address)
    fault = Cause.CAUSE_BROWSER_FAILED
    try:
        async with AsyncExitStack() as opened:
            if provider := trial.job.spec.hosted_browser:
                hosting = browsers.session(
                    provider, trial.job.credentials, protojson.seconds(assignment.time_limit)
                )
                start.browser_url, browser["replay_url"] = await opened.enter_async_context(hosting)
                start.credentials.extend(
                    accounts.secrets_in_url(start.browser_url) if provider == "cdp" else [start.browser_url]
                )
            fault = Cause.CAUSE_RECORDER_FAILED
            recording = _Recording(trial, await opened.enter_async_context(trial.job.backend.recorder(trial)))
            await recording.run(start, assignment)
            browser["browser"] = recording.browser_version
            if trial.job.backend.name != LOCAL:
                telemetry.pass_on("recorder", trial.folder.data / telemetry.SPANS)
    except MachineError as error:
        trial.fail(fault, error)
    _describe(trial, assignment.instruction, browser, asyncio.get_running_loop().time() - began)


def _start_command(trial: Trial) -> pb.StartRecording:
    browser, job = trial.task.browser, trial.job
    return pb.StartRecording(
        trial=trial.manifest.trial,
        rule=browser.rule if browser.HasField("rule") else None,
        sites=browser.sites,
        instruction=trial.task.instruction,
        network=job.spec.network,
        secrets=job.secrets.values(),
        credentials=accounts.secrets_in(job.credentials),
        # For a harness the gateway gets a port on this machine, which others can reach too.
        token=secrets.token_hex(16) if trial.lease else "",
        traceparent=telemetry.traceparent(),
        shared_browser=job.spec.hosted_browser == "cdp",
        storage_state=job.credentials.storage_state,
        mail_address=user_files.mail_address(trial),
        mail_account=job.credentials.mail if job.spec.mail else None,
    )


class _Recording:
    def __init__(self, trial: Trial, recorder: Recorder) -> None:
        self._trial, self._recorder = trial, recorder
        self._call = RecorderServiceStub(recorder.channel).Record()
        self._sending = asyncio.Lock()
        self.browser_version = ""
        self._is_ready = asyncio.Event()
        self._acted = asyncio.Event()
        self._halt: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()
        self._done: pb.RecorderDone | None = None

    async def run(self, start: pb.StartRecording, assignment: Assignment) -> None:
        trial = self._trial
        await self._send(pb.RecordRequest(start=start))
        receiving = asyncio.create_task(self._receive())
        try:
            await asyncio.wait_for(self._is_ready.wait(), _START_SECONDS)
            if not self._halt.done():
                await run_agent(
                    trial,
                    assignment,
                    {CDP_PORT: self._recorder.cdp_socket},
                    lambda: asyncio.shield(self._halt),
                    self._idle,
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

    async def _send(self, request: pb.RecordRequest) -> None:
        # `_receive` learns why the call is over.
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            async with self._sending:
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
                    case "carry" if self._recorder.carry:
                        await self._recorder.carry(event.carry)
                        await self._send(pb.RecordRequest(carried=pb.Carried()))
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
            trial.manifest.reported.extend(self._done.findings)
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


def _describe(trial: Trial, instruction: str, browser: dict[str, str], seconds: float) -> None:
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
        "instruction": instruction,
        "model": trial.job.spec.model.name or None,
        "harness": agent.name or agent.command,
        **{name: value for name, value in browser.items() if value},
        "duration_seconds": round(seconds, 3),
        "intercepted": is_intercepted,
    }
    (trial.folder.path / RUN_META).write_text(json.dumps(masker.value(meta), indent=2) + "\n")
