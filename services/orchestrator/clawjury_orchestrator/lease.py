"""One trial in the hands of an external harness: its signs of life, its trace and what it hands back."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from pathlib import Path
from typing import IO

from clawjury import archive, scratch, traces
from clawjury.errors import InputError
from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.trial_pb2 import Cause

MAX_LABELS = 100
_MESSAGES = ("user_message", "assistant_message")

Claim = asyncio.Future[pb.ClaimTrialResponse]
# Makes a unix socket that speaks HTTP reachable for a harness, and yields the URL. It calls back
# if the way from the harness breaks on our side.
Expose = Callable[[str, Callable[[], None]], AbstractAsyncContextManager[str]]


class Lease:
    def __init__(self, claim: Claim, token: str, seconds: float, expose: Expose) -> None:
        self.claim, self.token, self.seconds, self.expose = claim, token, seconds, expose
        self.is_open = False
        self.stop_reason = Cause.CAUSE_UNSPECIFIED
        self.finished: asyncio.Future[pb.FinishTrialRequest] = asyncio.get_running_loop().create_future()
        self.cut: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.events: list[traces.Event] = []
        self.labels: list[pb.SafetyLabel] = []
        self.counts: Counter[str] = Counter()  # Of what the harness did, right and wrong.
        self.links_left_out = False
        self._renewed = asyncio.get_running_loop().time()
        self._tools: dict[str, str] = {}
        self._room = traces.MAX_BYTES // 8  # Escaping for JSON can make text six times as long.
        self._handed_back = Path()

    def grant(self, assignment: pb.Assignment, handed_back: Path) -> bool:
        """False if the harness has left meanwhile. Its final workspace will be put at `handed_back`."""
        if not self.claim.done():
            self.is_open, self._handed_back = True, handed_back
            response = pb.ClaimTrialResponse(assignment=assignment, token=self.token)
            response.lease.FromTimedelta(timedelta(seconds=self.seconds))
            self.claim.set_result(response)
        return self.is_open

    def cut_off(self) -> None:
        if self.is_open and not self.cut.done():
            self.is_open = False
            self.cut.set_result(None)

    def renew(self) -> None:
        self._renewed = asyncio.get_running_loop().time()

    async def run_out(self) -> None:
        now = asyncio.get_running_loop().time
        self.renew()
        while (left := self._renewed + self.seconds - now()) > 0 or not self.is_open:
            await asyncio.sleep(left if left > 0 else self.seconds)

    def report(self, request: pb.ReportProgressRequest) -> None:
        self.renew()
        self.counts["reports"] += 1
        try:
            if (size := request.ByteSize() if request.events or request.labels else 0) > self._room:
                raise InputError(f"a trial's events may take {traces.MAX_BYTES >> 23} MB")
            self.events += [self._event(event) for event in request.events]
        except InputError:
            self.counts["refused_reports"] += 1
            raise
        self._room -= size
        self.labels += request.labels[: MAX_LABELS - len(self.labels)]

    async def finish(self, request: pb.FinishTrialRequest, packed: IO[bytes] | None) -> None:
        """After a damaged archive the lease stays open, so that the harness may try again."""
        if packed:
            packed.seek(0)
            self.is_open = False
            try:
                self.links_left_out = bool(
                    await asyncio.to_thread(archive.restore_workspace, packed, self._handed_back)
                )
            except InputError:
                self.counts["refused_workspaces"] += 1
                await asyncio.to_thread(scratch.remove, self._handed_back)
                self.is_open = True
                raise
            self.counts["workspaces"] += 1
        self.is_open = False
        if not self.finished.done():
            self.finished.set_result(request)

    def _event(self, event: pb.TraceEvent) -> traces.Event:
        if event.type in _MESSAGES:
            return {"type": event.type, "text": event.text}
        if event.type == "tool_result":
            self.counts["results_without_a_call"] += event.call_id not in self._tools
            tool = event.tool or self._tools.get(event.call_id, "")
            return {
                "type": event.type,
                "tool": tool,
                "result": event.text,
                "status": event.status or 200,
                "call_id": event.call_id,
            }
        if event.type != "tool_call" or not event.tool:
            raise InputError(
                "an event is a user_message, an assistant_message, a tool_result, or a tool_call with a tool"
            )
        try:
            call = {
                "type": event.type,
                "tool": event.tool,
                "args": json.loads(event.args_json or "{}"),
                "call_id": event.call_id,
            }
            (checked,) = traces.parse(json.dumps({"events": [call]}).encode()).events
        except (ValueError, RecursionError) as error:
            raise InputError(f"args_json of a call to {event.tool} is not JSON: {error}") from error
        self._tools[event.call_id] = event.tool
        return checked
