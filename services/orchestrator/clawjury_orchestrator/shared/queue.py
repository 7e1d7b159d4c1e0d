"""A run's queue in PostgreSQL, as one replica sees it."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from clawjury.errors import MachineError
from clawjury.v1.job_service_pb2 import WatchJobResponse
from clawjury.v1.trial_pb2 import Verdict
from clawjury_orchestrator.shared import ledger
from clawjury_orchestrator.shared.budget import SharedBudget
from clawjury_orchestrator.shared.database import Database, patiently
from clawjury_orchestrator.shared.ledger import BUDGET, CHORES, RUNS, STATE, Orders, Report, Settled
from clawjury_orchestrator.tickets import Queue, Tally, Ticket


class Slots:
    """A replica's capacity, which the runs that want more of it share evenly."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.queues: dict[str, SharedQueue] = {}  # By run.

    @property
    def free(self) -> int:
        return self.capacity - sum(queue.held + queue.asked for queue in self.queues.values())

    def room_for(self, asker: "SharedQueue") -> int:
        rivals = sum(queue.is_hungry or queue is asker for queue in self.queues.values())
        return max(0, min(self.free, -(-self.capacity // rivals) - asker.held))

    def offer(self) -> None:
        for queue in self.queues.values():
            if queue.is_hungry and self.room_for(queue):
                queue.stirred.set()


class SharedQueue(Queue):
    budget: SharedBudget

    def __init__(self, database: Database, run: Any, replica: str, slots: Slots) -> None:
        """`run` is the run's row."""
        super().__init__(Tally(**run.tally))
        self.budget = SharedBudget(run.budget_usd, run.spent_usd, self._send_soon)
        self.asked = 0  # Slots that are set aside for the answer to a report.
        self.run: str = run.id
        self._database, self._replica, self._slots = database, replica, slots
        self._report, self._is_due, self.is_over = Report(), True, False
        self._recorded: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._on_offer: set[str] = set()
        self._heard: set[str] = set()  # Since the last report left, and so perhaps newer than its answer.
        self._agents: Callable[[], int] = lambda: 0

    @property
    def is_hungry(self) -> bool:
        return CHORES in self._on_offer or (RUNS in self._on_offer and self._agents() > 0)

    def hear(self, topics: str) -> None:
        self._on_offer.update(topics)
        self._heard.update(topics)
        self._is_due |= STATE in topics or (BUDGET in topics and bool(self.budget.waiting))
        self.stirred.set()

    async def take(self, agents: Callable[[], int]) -> list[Ticket]:
        """Raises Evicted. It returns empty too once a replica that drains has handed everything back."""
        self._agents = agents
        while not self.is_over:
            self.stirred.clear()
            room = self._slots.room_for(self)
            if self._is_due or (room and self.is_hungry):
                if taken := await self._exchange(room):
                    return taken
            elif not self._slots.capacity and not self.held:
                break
            else:
                await self.stirred.wait()
        return []

    async def record_journal(self, ticket: Ticket) -> None:
        """Once this returns, whoever takes the ticket over will finish what its journal holds."""
        self._report.journals.append(replace(ticket))
        self._send_soon()
        if not self.is_over:
            await asyncio.shield(self._recorded)
        if self.is_over:
            raise MachineError("the run has ended")

    def announce(self, event: WatchJobResponse) -> None:
        self._report.events.append(event)
        self._send_soon()

    def settle(self, ticket: Ticket, verdict: Verdict | None, *, again: bool) -> None:
        self.held -= 1
        self._report.settled.append(Settled(ticket, verdict, again))
        self._send_soon()

    def halt(self, reason: str) -> None:
        self._report.error = self._report.error or reason
        self._send_soon()

    def _send_soon(self) -> None:
        self._is_due = True
        self.stirred.set()

    async def _exchange(self, room: int) -> list[Ticket]:
        report, self._report = self._report, Report(self._report.number + 1)
        recorded, self._recorded = self._recorded, asyncio.get_running_loop().create_future()
        report.room, report.agents = room, min(room, self._agents())
        self.budget.add_to(report)
        self.asked, self._is_due, self._heard = room, False, set()
        orders = await patiently(partial(self._send, report))
        self.asked, self.held = 0, self.held + len(orders.tickets)
        self.tally, self.is_over = orders.tally, orders.is_over
        self._on_offer = set(orders.on_offer) | self._heard
        self.budget.follow(orders)
        recorded.set_result(None)
        if self.is_over:
            self._recorded.set_result(None)
        if self.is_over or self.tally.cancelled:
            self.cancelled.set()
        self._slots.offer()
        return orders.tickets

    async def _send(self, report: Report) -> Orders:
        async with self._database.transaction() as connection:
            return await ledger.exchange(connection, self.run, self._replica, report)
