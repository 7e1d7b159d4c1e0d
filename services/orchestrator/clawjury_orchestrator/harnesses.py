"""The harnesses that wait, in this process, for the trials of one run."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable

from clawjury.errors import Outage
from clawjury.v1.agent_service_pb2 import ClaimTrialResponse
from clawjury_orchestrator.lease import Claim, Lease

NONE_YET = "no trial is free yet; ask again"


class Harnesses:
    def __init__(
        self,
        token: str,
        leases: dict[str, Lease],
        lend: Callable[[Claim], Lease],
        on_claim: Callable[[], None],
    ) -> None:
        self.token, self._leases, self._lend, self._on_claim = token, leases, lend, on_claim
        self._waiting: OrderedDict[Claim, None] = OrderedDict()
        self._by_request: dict[str, Claim] = {}
        self._request_ids: dict[Claim, str] = {}
        self._is_closed = self._is_over = False

    @property
    def idle(self) -> int:
        return len(self._waiting)

    async def claim(self, request_id: str, seconds: float | None) -> ClaimTrialResponse:
        """Raises Outage if no trial was set aside for it in `seconds`."""
        claim = self._by_request.get(request_id)
        if not claim or claim.cancelled():
            claim = asyncio.get_running_loop().create_future()
            if request_id:
                self._by_request[request_id], self._request_ids[claim] = claim, request_id
            self._line_up(claim)
        try:
            while not (await asyncio.wait([claim], timeout=seconds))[0]:
                if claim in self._waiting:
                    raise Outage(NONE_YET)
            if claim.cancelled():
                raise Outage(NONE_YET)
            return claim.result()
        finally:
            # A harness that hangs up cancels its claim.
            claim.cancel()
            if claim in self._waiting:
                del self._waiting[claim]
                self._forget(claim)

    def reserve(self) -> Lease | None:
        while self._waiting:
            if not (claim := self._waiting.popitem(last=False)[0]).done():
                lease = self._lend(claim)
                self._leases[lease.token] = lease
                return lease
            self._forget(claim)
        return None

    def release(self, lease: Lease) -> None:
        del self._leases[lease.token]
        if lease.claim.done():
            self._forget(lease.claim)
        else:
            # The trial ended before its agent's turn, so the harness gets the next.
            self._line_up(lease.claim)
            self._waiting.move_to_end(lease.claim, last=False)

    def close(self, *, is_over: bool = True) -> None:
        """Lend no more trials. Unless the run is over, harnesses are told to ask again."""
        self._is_closed, self._is_over = True, is_over
        for claim in self._waiting:
            self._turn_away(claim)

    def _line_up(self, claim: Claim) -> None:
        self._waiting[claim] = None
        if self._is_closed:
            self._turn_away(claim)
        self._on_claim()

    def _turn_away(self, claim: Claim) -> None:
        if not claim.done() and self._is_over:
            claim.set_result(ClaimTrialResponse())
        elif not claim.done():
            claim.set_exception(Outage("this replica lends no more trials; ask again"))

    def _forget(self, claim: Claim) -> None:
        request_id = self._request_ids.pop(claim, "")
        if self._by_request.get(request_id) is claim:
            del self._by_request[request_id]
