"""Creates jobs and starts their runs, for whichever replicas take them up."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping
from dataclasses import asdict
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from clawjury import jobs
from clawjury.access.tokens import fingerprint
from clawjury.spec import HARNESSED
from clawjury.v1.job_service_pb2 import RegradeJobRequest, RunJobRequest, RunJobResponse, WatchJobResponse
from clawjury_orchestrator import owed, sealing
from clawjury_orchestrator.job_run import check_request
from clawjury_orchestrator.news import News
from clawjury_orchestrator.runs import Runs, not_run
from clawjury_orchestrator.shared.database import CHANNEL, notice
from clawjury_orchestrator.shared.ledger import STATE, row_of
from clawjury_orchestrator.shared.replica import Replica
from clawjury_orchestrator.shared.tables import events, runs, tickets
from clawjury_orchestrator.shared.working_copy import names_in
from clawjury_orchestrator.shelves import PAGE, for_each
from clawjury_orchestrator.store import JobBusy, StoredJob
from clawjury_orchestrator.tickets import Step, Ticket

# Each holds a connection for as long as its upload takes.
_CREATIONS_AT_ONCE = 2


class SharedRuns(Runs):
    def __init__(self, replica: Replica) -> None:
        self._replica, self._database, self._shelves = replica, replica.database, replica.shelves
        self._creating = asyncio.Semaphore(_CREATIONS_AT_ONCE)

    async def create(self, name: str, files: Mapping[str, Path]) -> None:
        *rest, plan = named = {f"{name}/{file}": path for file, path in files.items()}
        async with self._creating, self._database.transaction(lengthy=True) as connection:
            is_ours = await connection.scalar(
                sa.select(sa.func.pg_try_advisory_xact_lock(1, sa.func.hashtext(name)))
            )
            left = await self._shelves.below(name)
            # A creation that was cut short has left no more than this.
            if not is_ours or not all(file.startswith((f"{name}/inputs/", rest[-1])) for file in left):
                raise FileExistsError(f"a job named {name} exists; `clawjury resume` continues it")
            if left:
                await self._shelves.delete(left)
            await self._shelves.put({file: named[file] for file in rest})
            await self._shelves.put({plan: named[plan]})
            await connection.execute(runs.delete().where(runs.c.job == name))

    async def start(self, request: RunJobRequest, regrade: RegradeJobRequest | None) -> RunJobResponse:
        name, workshop = request.name, self._replica.workshop
        earlier = await self._database.rows(sa.select(runs.c.id, runs.c.ended).where(runs.c.job == name))
        if earlier and not earlier[0].ended:
            raise JobBusy(f"{name} is being run already")
        async with workshop.backend.trial_scratch() as folder:
            job = await self._results(folder / name)
            capacity = sum(member.capacity for member in self._replica.members.living.values())
            due = await asyncio.to_thread(owed.work_out, job, request, regrade, capacity or 1)
        response = due.response(job)
        if due.tickets and regrade is None:
            check_request(job.job.spec, request)
            await workshop.backend.install(job.job.spec.agent)
            response.harness_token = request.harness_token if job.job.spec.agent.name in HARNESSED else ""
        await self._enter(request, due, response.harness_token, earlier[0].id if earlier else "")
        return response

    async def watch(self, name: str, after: int) -> AsyncIterator[WatchJobResponse]:
        if not (found := await self._database.rows(sa.select(runs.c.id).where(runs.c.job == name))):
            raise not_run(name)
        run, spent = found[0].id, 0.0
        while True:
            change = self._replica.watched.setdefault(run, News()).next()
            later = (events.c.run == runs.c.id) & (events.c.cursor > after)
            page = sa.select(runs.c.spent_usd, events.c.cursor, events.c.event).outerjoin(events, later)
            rows = await self._database.rows(
                page.where(runs.c.id == run).order_by(events.c.cursor).limit(PAGE)
            )
            if not rows:
                raise not_run(name)
            if rows[0].spent_usd != spent:
                yield WatchJobResponse(spent_usd=(spent := rows[0].spent_usd), cursor=after)
            for row in rows if rows[0].event is not None else ():
                event = WatchJobResponse.FromString(row.event)
                if event.HasField("ended"):
                    event.cursor = after
                    yield event
                    return
                event.cursor = after = row.cursor
                yield event
            if len(rows) < PAGE:
                await change.wait()

    async def cancel(self, name: str) -> None:
        cancelled = runs.c.tally.concat({"cancelled": True})
        told = sa.func.pg_notify(CHANNEL, runs.c.id + f" {STATE}")
        if not await self._database.rows(
            runs.update().where(runs.c.job == name).values(tally=cancelled).returning(told)
        ):
            raise not_run(name)

    async def running(self) -> set[str]:
        return {row.job for row in await self._database.rows(sa.select(runs.c.job).where(~runs.c.ended))}

    async def drain(self, seconds: float) -> None:
        await self._replica.drain(seconds)

    async def _results(self, path: Path) -> StoredJob:
        """A checked copy of the job, without its tasks and evidence."""
        names = await names_in(self._shelves, path.name)
        elsewhere = set(filter(jobs.can_withhold, names))
        await for_each(
            set(names) - elsewhere, lambda name: self._shelves.download(f"{path.name}/{name}", path / name)
        )
        for folder in {"/".join(name.split("/")[:3]) for name in elsewhere if name.startswith("trials/")}:
            (path / folder).mkdir(parents=True, exist_ok=True)
        job = StoredJob(path)
        await sealing.check_seals(job, self._replica.workshop.judge, elsewhere)
        return job

    async def _enter(self, request: RunJobRequest, due: owed.Owed, harness_token: str, earlier: str) -> None:
        run = secrets.token_hex(16)
        row = insert(runs).values(
            id=run,
            job=request.name,
            ended=False,
            request=self._replica.vault.lock(request, run),
            harness_token_sha256=harness_token and fingerprint(harness_token),
            files={name: data.decode() for name, data in due.files.items()},
            budget_usd=due.budget_usd,
            spent_usd=due.spent_usd,
            tally=asdict(due.tally),
            shares={},
        )
        everything = [*due.tickets, Ticket(-1, Step.SEAL)]
        async with self._database.transaction() as connection:
            # If another run has begun since the job was read, its row is not the earlier one, and stays.
            await connection.execute(runs.delete().where(runs.c.id == earlier))
            if not await connection.scalar(row.on_conflict_do_nothing().returning(runs.c.id)):
                raise JobBusy(f"{request.name} is being run already")
            for first in range(0, len(everything), PAGE):
                rows = [{"run": run, **row_of(ticket)} for ticket in everything[first : first + PAGE]]
                await connection.execute(tickets.insert(), rows)
            await connection.execute(sa.select(notice(run, STATE)))
