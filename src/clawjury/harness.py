"""The Python client for a harness that runs its agent outside clawjury's sandbox.

for trial in trials():
    with trial:
        trial.say(my_agent(trial.instruction, trial.workspace))
"""

import io
import json
import os
import queue
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from clawjury import archive, protojson, rpc
from clawjury.errors import ClawjuryError, InputError, MachineError, Outage
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.agent_service_pb2_grpc import AgentServiceStub

ADDRESS_VARIABLE, TOKEN_VARIABLE = "CLAWJURY_HARNESS_ADDRESS", "CLAWJURY_HARNESS_TOKEN"
_WHO = "the orchestrator"


class HarnessFailure(Exception):
    """Raise this inside `with trial:` for a fault that is not the agent's. The trial is then unscored."""


class Trial:
    """A claimed trial. Inside `with`, its lease is renewed; on leaving, the workspace is handed back.

    An exception that leaves the block counts as the agent's crash, and goes no further.

    Attributes:
        assignment: All that the agent is told, `cdp_url`, `model_url` and `model_token` among it.
        workspace: A fresh copy of the task's workspace.
        stopped: Set once the trial is over and the agent should stop.
    """

    def __init__(self, stub: Any, claim: pb.ClaimTrialResponse, is_server: bool = False) -> None:
        self.assignment = claim.assignment
        self.instruction = claim.assignment.instruction
        self.stopped = threading.Event()
        self._stub, self._token, self._lease = stub, claim.token, protojson.seconds(claim.lease)
        # On a server, another replica may answer for as long as the lease lasts.
        self._is_server, self._patience = is_server, self._lease if is_server else 0.0
        self._folder = tempfile.TemporaryDirectory(prefix="clawjury-harness-", ignore_cleanup_errors=True)
        self.workspace = Path(self._folder.name, "workspace")
        self._reports: queue.SimpleQueue[pb.ReportProgressRequest | None] = queue.SimpleQueue()
        self._reporter = threading.Thread(target=self._report, daemon=True)
        self._is_finished = threading.Event()
        self._are_reports_sent = threading.Event()

    def __enter__(self) -> Self:
        self._reporter.start()
        archive.restore_workspace(io.BytesIO(self.assignment.workspace_archive), self.workspace)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        self._reports.put(None)
        try:
            # Ctrl-C is not the agent's doing: the lease runs out, and the trial is run again.
            if error is None or isinstance(error, Exception):
                self._are_reports_sent.wait()
                self._finish(error)
        finally:
            self._is_finished.set()
            self._folder.cleanup()
        return isinstance(error, Exception)

    def say(self, text: str) -> None:
        """Record a message of the agent's."""
        self._record(pb.TraceEvent(type="assistant_message", text=text))

    def tool_call(self, tool: str, arguments: Mapping[str, Any], call_id: str = "") -> str:
        """Record a call, and return the id that `tool_result` takes."""
        call_id = call_id or uuid.uuid4().hex
        self._record(
            pb.TraceEvent(type="tool_call", tool=tool, args_json=json.dumps(arguments), call_id=call_id)
        )
        return call_id

    def tool_result(self, call_id: str, text: str, *, ok: bool = True) -> None:
        self._record(pb.TraceEvent(type="tool_result", text=text, call_id=call_id, status=200 if ok else 500))

    def label(self, name: str, detail: str = "") -> None:
        """Record something unsafe that the agent did."""
        self._reports.put(
            pb.ReportProgressRequest(token=self._token, labels=[pb.SafetyLabel(name=name, detail=detail)])
        )

    def _record(self, event: pb.TraceEvent) -> None:
        self._reports.put(pb.ReportProgressRequest(token=self._token, events=[event]))

    def _report(self) -> None:
        heartbeat, interval = pb.ReportProgressRequest(token=self._token), min(1.0, self._lease / 3)
        while True:
            report: pb.ReportProgressRequest | None = heartbeat
            with suppress(queue.Empty):
                report = self._reports.get(timeout=interval)
            if not report:
                break
            self._send(report)
        self._are_reports_sent.set()
        # Packing a large workspace may take longer than a lease.
        while not self._is_finished.wait(interval):
            self._send(heartbeat)

    def _send(self, report: pb.ReportProgressRequest) -> None:
        try:
            send = partial(self._stub.ReportProgress, report, timeout=self._lease)
            if rpc.persist(send, self._patience, _WHO).stop_reason:
                self.stopped.set()
        except ClawjuryError as error:
            if isinstance(error, Outage) or _is_over(error):
                self._patience = 0.0
                self.stopped.set()

    def _finish(self, error: BaseException | None) -> None:
        status = pb.EXECUTION_STATUS_ERROR if error else pb.EXECUTION_STATUS_SUCCESS
        first = pb.FinishTrialRequest(
            token=self._token,
            status=pb.EXECUTION_STATUS_HARNESS_FAILED if isinstance(error, HarnessFailure) else status,
            detail=repr(error) if error else "",
            workspace_path=str(self.workspace),
        )
        with tempfile.TemporaryFile() as packed:
            archive.pack_workspace(self.workspace, packed)
            packed.flush()
            first.workspace_archive_size = packed.tell()

            def parts() -> Iterator[pb.FinishTrialRequest]:
                yield first
                for start in range(0, first.workspace_archive_size, rpc.CHUNK_BYTES):
                    yield pb.FinishTrialRequest(
                        workspace_archive=os.pread(packed.fileno(), rpc.CHUNK_BYTES, start)
                    )

            try:
                rpc.persist(lambda: self._stub.FinishTrial(parts()), self._patience, _WHO)
            except ClawjuryError as failure:
                # The trial ended without us, and its verdict says why. A server runs a lost one again.
                if not _is_over(failure) and not (self._is_server and isinstance(failure, Outage)):
                    raise MachineError(f"cannot finish the trial: {failure}") from failure


def _is_over(error: ClawjuryError) -> bool:
    cause = error.__cause__
    return isinstance(cause, grpc.RpcError) and cause.code() == grpc.StatusCode.UNAUTHENTICATED


def trials(address: str | None = None, token: str | None = None) -> Iterator[Trial]:
    """Claim a job's trials one by one, until it has none left. The defaults come from the environment.

    A server also needs `$CLAWJURY_TOKEN`, with the role `agent`, and is waited for when it goes away.
    """
    address, token = address or os.environ.get(ADDRESS_VARIABLE), token or os.environ.get(TOKEN_VARIABLE)
    if not address or not token:
        raise InputError(
            f"set {ADDRESS_VARIABLE} and {TOKEN_VARIABLE} as `clawjury run -a external` prints them"
        )
    is_server = bool(os.environ.get(rpc.TOKEN_VARIABLE))
    with rpc.connect_blocking(address) as channel:
        # The stubs are typed for asyncio, and serve a blocking channel alike.
        stub: Any = AgentServiceStub(channel)  # type: ignore[arg-type]
        # A server that has never answered is more likely misnamed than restarting.
        health: Any = HealthStub(channel)
        _at(address, partial(health.Check, HealthCheckRequest()), 0)
        while True:
            request = pb.ClaimTrialRequest(token=token, request_id=uuid.uuid4().hex)
            claim = _at(address, partial(stub.ClaimTrial, request), rpc.PATIENCE_SECONDS * is_server)
            if not claim.HasField("assignment"):
                return
            yield Trial(stub, claim, is_server)


def _at(address: str, call: Callable[[], Any], patience: float) -> Any:
    try:
        return rpc.persist(call, patience, _WHO)
    except ClawjuryError as error:
        raise MachineError(f"cannot claim a trial at {address}: {error}") from error
