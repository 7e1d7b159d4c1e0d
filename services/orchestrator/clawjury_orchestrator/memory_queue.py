"""The queue of a run that one process has to itself."""

import os
import struct
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import IO

from clawjury.v1.job_service_pb2 import WatchJobResponse
from clawjury.v1.trial_pb2 import Verdict
from clawjury_orchestrator.gateway.budget import Budget
from clawjury_orchestrator.news import News
from clawjury_orchestrator.owed import Owed
from clawjury_orchestrator.tickets import Queue, Step, Ticket

_LENGTH = struct.Struct("!I")


class MemoryQueue(Queue):
    def __init__(self, owed: Owed, log: IO[bytes]) -> None:
        """Events go to `log`, an unbuffered file, since a large job's would fill the memory."""
        super().__init__(owed.tally)
        self.log, self._logged, self._news = log, 0, News()
        self.budget = Budget(owed.budget_usd, owed.spent_usd, self._news.tell)
        self._reviews = deque(ticket for ticket in owed.tickets if ticket.step == Step.REVIEW)
        self._runs = deque(ticket for ticket in owed.tickets if ticket.step == Step.RUN)
        self._last = [Ticket(0, Step.SEAL)]
        self._end: WatchJobResponse | None = None

    async def take(self, agents: Callable[[], int]) -> list[Ticket]:
        while True:
            self.stirred.clear()
            taken: list[Ticket] = []
            idle = agents()
            while not self.tally.is_stopping and self.held + len(taken) < self.tally.concurrency:
                if not (lines := [line for line in (self._reviews, idle and self._runs) if line]):
                    break
                taken.append(min(lines, key=lambda line: line[0].position).popleft())
                idle -= taken[-1].step == Step.RUN
            self.tally.waiting -= len(taken)
            if not taken and not self.held and (self.tally.is_stopping or not self.tally.waiting):
                taken, self._last = self._last, []
            elif not taken:
                await self.stirred.wait()
                continue
            self.held += len(taken)
            return taken

    def announce(self, event: WatchJobResponse) -> None:
        record = _LENGTH.pack(event.ByteSize()) + event.SerializeToString()
        try:
            os.pwrite(self.log.fileno(), record, self._logged)
        except OSError as error:
            self.halt(str(error))
            return
        self._logged += len(record)
        self._news.tell()

    def settle(self, ticket: Ticket, verdict: Verdict | None, *, again: bool) -> None:
        self.held -= 1
        goes_back, events = self.tally.settle(ticket, verdict, again, self.budget.spent_usd)
        if goes_back:
            self._runs.appendleft(ticket)
        for event in events:
            self.announce(event)
        self.stirred.set()

    def halt(self, reason: str) -> None:
        self.tally.halt(reason)
        self.stirred.set()

    def cancel(self) -> None:
        self.tally.cancelled = True
        self.cancelled.set()
        self.stirred.set()

    def end(self) -> None:
        self._end = self.tally.end()
        self._news.tell()

    async def events(self, after: int) -> AsyncIterator[WatchJobResponse]:
        spent = 0.0
        while True:
            if spent != self.budget.spent_usd:
                yield WatchJobResponse(spent_usd=(spent := self.budget.spent_usd), cursor=after)
            elif 0 <= after < self._logged:
                (size,) = _LENGTH.unpack(os.pread(self.log.fileno(), _LENGTH.size, after))
                data = os.pread(self.log.fileno(), min(size, self._logged), after + _LENGTH.size)
                event = WatchJobResponse.FromString(data)
                event.cursor = after = after + _LENGTH.size + size
                yield event
            elif self._end:
                yield self._end
                return
            else:
                await self._news.next().wait()
