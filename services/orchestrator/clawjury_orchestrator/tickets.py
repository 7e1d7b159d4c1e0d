"""The steps of a run, and the queue that hands them out: in memory on a laptop, in PostgreSQL on a server."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum

from clawjury import protojson
from clawjury.causes import Policy, is_failure, policy_of
from clawjury.v1.job_service_pb2 import JobEnd, WatchJobResponse
from clawjury.v1.trial_pb2 import Cause, Verdict
from clawjury_orchestrator.gateway.budget import Budget

# A job halts when this many trials, its first, all fail for one cause.
HOPELESS_START = 5
# These say nothing of the next trial.
_NO_OMEN = (Cause.CAUSE_NOT_APPLICABLE, Cause.CAUSE_TASK_BROKEN, Cause.CAUSE_INTERRUPTED)


class Step(IntEnum):
    REVIEW = 1  # Grade what a trial has left, and see whether it must run again. No agent is needed.
    RUN = 2
    SEAL = 3  # The last of a run.


@dataclass(slots=True)
class Ticket:
    position: int  # In the queue.
    step: int
    trial: int = -1  # In the plan.
    runs: int = 0  # That are known to have begun.
    tries: int = 0  # Runs that failed, in this run of the job.
    counts: bool = True  # Whether the job is incomplete without it.
    losses: int = 0  # How often a replica died with it.
    journal: str = ""  # The files that its holder last set out to publish.
    graded: bool = False  # Whether a verdict is among those.


def is_sound(verdict: Verdict) -> bool:
    return policy_of(verdict.stop_reason) in (Policy.GRADE, Policy.REGRADE)


def budget_is_spent(spent_usd: float) -> str:
    return f"the budget is spent (${spent_usd:.2f}); `resume --budget` sets a new one"


@dataclass
class Tally:
    """How a run stands."""

    concurrency: int
    waiting: int  # Tickets of trials that nobody holds.
    unfinished: int
    is_regrading: bool = False
    cancelled: bool = False
    # After a halt the running trials go on: they are paid for, and their manifests can be graded later.
    error: str = ""
    first_causes: list[int] = field(default_factory=list)

    @property
    def is_stopping(self) -> bool:
        return self.cancelled or bool(self.error)

    def halt(self, reason: str) -> None:
        self.error = self.error or reason

    def end(self) -> WatchJobResponse:
        return WatchJobResponse(
            ended=JobEnd(complete=not self.unfinished and not self.error, error=self.error)
        )

    def settle(
        self, ticket: Ticket, verdict: Verdict | None, again: bool, spent_usd: float
    ) -> tuple[bool, list[WatchJobResponse]]:
        """Whether the ticket goes back to the queue, and what watchers are told."""
        if again and not self.is_stopping:
            self.waiting += 1
            return True, [WatchJobResponse(retried=verdict)] if verdict else []
        if not verdict:
            return False, []
        self.unfinished -= ticket.counts and verdict.stop_reason != Cause.CAUSE_INTERRUPTED
        # How a trial once ended is no reason to halt a regrading.
        if not self.is_regrading:
            self._heed(verdict, spent_usd)
        return False, [WatchJobResponse(finished=verdict)]

    def _heed(self, verdict: Verdict, spent_usd: float) -> None:
        cause = verdict.stop_reason
        if cause == Cause.CAUSE_JOB_BUDGET_SPENT:
            self.halt(budget_is_spent(spent_usd))
        if cause in _NO_OMEN or len(self.first_causes) == HOPELESS_START:
            return
        self.first_causes.append(cause)
        # A run that only lacks its judge is not wasted.
        is_wasted = is_failure(cause) and not is_sound(verdict)
        if self.first_causes == [cause] * HOPELESS_START and is_wasted and self.waiting:
            name = protojson.enum_name(Cause.DESCRIPTOR, cause)
            self.halt(
                f"halted, since the first {HOPELESS_START} trials all failed as {name}: {verdict.detail}"
            )


class Queue(ABC):
    """One run's queue, as one process sees it."""

    budget: Budget

    def __init__(self, tally: Tally) -> None:
        self.tally = tally
        self.held = 0  # Tickets, by this process.
        self.cancelled = asyncio.Event()
        self.stirred = asyncio.Event()  # Makes `take` look again.

    @abstractmethod
    async def take(self, agents: Callable[[], int]) -> list[Ticket]:
        """Waits for tickets, with no more to run than there are `agents`. Empty once no more will come."""

    @abstractmethod
    def announce(self, event: WatchJobResponse) -> None: ...

    @abstractmethod
    def settle(self, ticket: Ticket, verdict: Verdict | None, *, again: bool) -> None:
        """Hand a ticket back. With `again`, its trial is yet to run."""

    @abstractmethod
    def halt(self, reason: str) -> None: ...
