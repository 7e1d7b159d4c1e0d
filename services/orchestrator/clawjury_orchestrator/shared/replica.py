"""One replica: keeps its lease, and takes part in every run that is under way."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from clawjury.errors import ClawjuryError, Outage
from clawjury_orchestrator.job_run import JobRun, Workshop
from clawjury_orchestrator.news import News
from clawjury_orchestrator.shared import ledger
from clawjury_orchestrator.shared.database import Database, patiently
from clawjury_orchestrator.shared.ledger import EVENTS, STATE, Evicted
from clawjury_orchestrator.shared.members import Members
from clawjury_orchestrator.shared.queue import SharedQueue, Slots
from clawjury_orchestrator.shared.tables import runs
from clawjury_orchestrator.shared.vault import Vault
from clawjury_orchestrator.shared.working_copy import WorkingCopy
from clawjury_orchestrator.shelves import Shelves
from clawjury_orchestrator.tickets import Tally

_RENEWALS_PER_LEASE = 6
_LEAVING_SECONDS = 3
_log = logging.getLogger(__name__)


class Replica:
    def __init__(
        self,
        database: Database,
        shelves: Shelves,
        vault: Vault,
        members: Members,
        slots: Slots,
        workshop: Workshop,
    ) -> None:
        self.database, self.shelves, self.vault = database, shelves, vault
        self.members, self.workshop, self._slots = members, workshop, slots
        self.watched: dict[str, News] = {}  # By run, for as long as it is under way.
        self._parts: dict[str, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._has_listened = False

    async def live(self) -> None:
        """Until it is cancelled."""
        while True:
            try:
                await self._listen()
            except Outage as error:
                if self._has_listened:
                    _log.warning("%s; trials go on, and wait for it to store their results", error)
                self._has_listened = False
                await asyncio.sleep(min(1, self.members.lease_seconds / _RENEWALS_PER_LEASE))

    async def drain(self, seconds: float) -> None:
        self._slots.capacity = 0
        self._changed.set()
        for queue in self._slots.queues.values():
            queue.stirred.set()
        assert self.workshop.reception
        for harnesses in self.workshop.reception.runs.values():
            harnesses.close(is_over=False)
        if self._parts:
            await asyncio.wait(self._parts.values(), timeout=seconds)

    async def leave(self) -> None:
        """What it still holds goes to the others at once, and not when its lease runs out."""
        await self._abandon()
        with suppress(Outage, TimeoutError):
            await asyncio.wait_for(self.members.leave(), _LEAVING_SECONDS)

    async def _listen(self) -> None:
        async with self.database.listening(self._hear) as connection:
            self._has_listened = True
            while True:
                self._changed.clear()
                if not await self.members.renew(connection, self._slots.capacity):
                    _log.warning(
                        "this replica's lease ran out, and its trials went to others; it starts anew"
                    )
                    await self._abandon()
                    await self.members.join(connection, self._slots.capacity)
                    continue
                under_way = set(await connection.scalars(sa.select(runs.c.id).where(~runs.c.ended)))
                if self._slots.capacity and (new := under_way - self._parts.keys()):
                    for run in await connection.execute(
                        runs.select().where(runs.c.id.in_(new), ~runs.c.ended)
                    ):
                        self._parts[run.id] = asyncio.create_task(self._take_part(run))
                        self._parts[run.id].add_done_callback(partial(self._forget, run.id))
                # Notices are not kept for a replica that is not listening.
                for run_id in {*self._slots.queues, *self.watched}:
                    self._pass_on(run_id, STATE + EVENTS)
                self.watched = {run: news for run, news in self.watched.items() if run in under_way}
                with suppress(TimeoutError):
                    await asyncio.wait_for(
                        self._changed.wait(), self.members.lease_seconds / _RENEWALS_PER_LEASE
                    )

    def _hear(self, run: str, topics: str) -> None:
        if STATE in topics and run not in self._parts:
            self._changed.set()
        self._pass_on(run, topics)

    def _pass_on(self, run: str, topics: str) -> None:
        if queue := self._slots.queues.get(run):
            queue.hear(topics)
        if EVENTS in topics and (news := self.watched.get(run)):
            news.tell()

    def _forget(self, run: str, part: asyncio.Task[None]) -> None:
        del self._parts[run]
        if not part.cancelled() and (error := part.exception()):
            _log.error("a run failed on this replica", exc_info=error)

    async def _abandon(self) -> None:
        for part in (parts := list(self._parts.values())):
            part.cancel()
        if parts:
            await asyncio.wait(parts)

    async def _take_part(self, row: Any) -> None:
        queue = self._slots.queues[row.id] = SharedQueue(self.database, row, self.members.id, self._slots)
        try:
            async with AsyncExitStack() as opened:
                folder = await opened.enter_async_context(self.workshop.backend.trial_scratch())
                job = await WorkingCopy.open(folder / row.job, self.shelves, queue, row.files)
                await self._work(row, job, queue, opened)
        except* Evicted:
            self._changed.set()
        except* Exception as errors:  # noqa: BLE001
            # What this replica holds would otherwise be held for ever.
            _log.exception("the run of %s cannot go on", row.job)
            await patiently(partial(self._end, row.id, str(errors.exceptions[0])))
        finally:
            del self._slots.queues[row.id]
            self._slots.offer()

    async def _work(self, row: Any, job: WorkingCopy, queue: SharedQueue, opened: AsyncExitStack) -> None:
        run = JobRun(job, self.workshop, queue, self.vault.unlock(row.request, row.id))
        if not queue.tally.is_regrading and queue.tally.concurrency:
            try:
                await run.prepare(opened)
            except (ClawjuryError, OSError) as error:
                queue.halt(str(error))
        try:
            await run.work()
        finally:
            if run.harnesses and (reception := self.workshop.reception):
                run.harnesses.close(is_over=queue.is_over)
                if reception.runs.get(row.job) is run.harnesses:
                    del reception.runs[row.job]

    async def _end(self, run: str, error: str) -> None:
        async with self.database.transaction() as connection:
            if await connection.scalar(
                sa.select(runs.c.id).where(runs.c.id == run, ~runs.c.ended).with_for_update()
            ):
                await ledger.end(connection, run, Tally(0, 0, 0, error=error))
