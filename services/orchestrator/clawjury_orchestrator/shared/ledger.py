"""The one transaction in which a replica says what it has done in a run, and is given more to do.

It holds the run's row, so a run's transactions happen one after another, and each carries all that has
piled up since the replica's last. It is also the fence: that of a replica whose lease was taken away changes
nothing.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection

from clawjury.v1.job_service_pb2 import WatchJobResponse
from clawjury.v1.trial_pb2 import Verdict
from clawjury_orchestrator.shared.database import CHANNEL
from clawjury_orchestrator.shared.tables import events, replicas, runs, tickets
from clawjury_orchestrator.tickets import Step, Tally, Ticket

# The topics of a notice: for watchers; tickets without and with an agent; money set free; a start or a stop.
EVENTS, CHORES, RUNS, BUDGET, STATE = "ecrbs"
FIELDS = [column.name for column in fields(Ticket)]


class Settled(NamedTuple):
    ticket: Ticket
    verdict: Verdict | None
    again: bool


@dataclass
class Report:
    number: int = 1  # A report whose answer was lost is sent again, and must count once.
    journals: list[Ticket] = field(default_factory=list)
    settled: list[Settled] = field(default_factory=list)
    events: list[WatchJobResponse] = field(default_factory=list)
    error: str = ""
    room: int = 0
    agents: int = 0
    charged_usd: float = 0.0  # Since the last report.
    at_stake_usd: float = 0.0  # In calls to the model that are under way.
    wanted_usd: list[float] = field(default_factory=list)  # For calls that wait.


@dataclass
class Share:
    """A replica's part in a run, as of its last report."""

    number: int = 0
    held: int = 0
    taken: list[int] = field(default_factory=list)
    at_stake_usd: float = 0.0
    granted: int = 0
    is_short: bool = False


class Orders(NamedTuple):
    tally: Tally
    spent_usd: float
    tickets: list[Ticket]
    granted: int  # How many of the calls that wait may start.
    on_offer: str  # CHORES and RUNS, if more could be taken.
    is_over: bool


class Evicted(Exception):
    """The replica's lease was taken away."""


def row_of(ticket: Ticket) -> dict[str, Any]:
    return {name: getattr(ticket, name) for name in FIELDS}


# Built once, since building a statement takes longer than running it.
_RUN = sa.bindparam("the_run", type_=sa.Text)
_OURS = tickets.c.run == _RUN
_AMONG = _OURS & (tickets.c.position == sa.any_(sa.bindparam("positions", type_=sa.ARRAY(sa.Integer))))
_TICKETS = sa.select(*(tickets.c[name] for name in FIELDS))
_STATE = (runs.c.ended, runs.c.budget_usd, runs.c.spent_usd, runs.c.tally, runs.c.shares)
_LOCK = sa.select(*_STATE).where(runs.c.id == _RUN).with_for_update(key_share=True)
_LIVING = sa.select(replicas.c.id, replicas.c.capacity)
_CHANGE = tickets.update().where(_OURS, tickets.c.position == sa.bindparam("at"))
_DELETE, _HOLD, _HELD = tickets.delete().where(_AMONG), tickets.update().where(_AMONG), _TICKETS.where(_AMONG)
_WAITING = sa.union_all(
    *(
        _TICKETS.where(
            _OURS, tickets.c.holder.is_(None), tickets.c.step == sa.literal_column(str(step.value))
        )
        .where(tickets.c.losses >= sa.bindparam("least_losses"))
        .order_by(tickets.c.position)
        .limit(sa.bindparam(step.name, type_=sa.Integer))
        for step in Step
    )
)
_WAS_RUNNING = tickets.c.step == Step.RUN.value
_FREE = (
    tickets.update()
    .where(_OURS, tickets.c.holder == sa.bindparam("dead"))
    .values(
        holder=None,
        losses=tickets.c.losses + 1,
        runs=tickets.c.runs + sa.cast(_WAS_RUNNING, sa.Integer),
        step=sa.case((_WAS_RUNNING, Step.REVIEW.value), else_=tickets.c.step),
    )
    .returning(tickets.c.step)
)
_SAVE = runs.update().where(runs.c.id == _RUN)
_SAVE_AND_TELL = _SAVE.returning(sa.func.pg_notify(CHANNEL, sa.bindparam("notice", type_=sa.Text)))
_ADD_EVENT = events.insert().inline()


async def exchange(connection: AsyncConnection, run: str, replica: str, report: Report) -> Orders:
    row = (await connection.execute(_LOCK, {"the_run": run})).first()
    if not row or row.ended:
        return Orders(Tally(0, 0, 0), 0.0, [], 0, "", is_over=True)
    # Read after the lock is held, so that it is no older than what the run's last transaction saw.
    living = {found.id: found.capacity for found in await connection.execute(_LIVING)}
    if replica not in living:
        raise Evicted
    return await _Exchange(connection, run, replica, row).answer(report, living)


async def end(connection: AsyncConnection, run: str, tally: Tally) -> None:
    """The caller holds the run's row."""
    await connection.execute(_ADD_EVENT, {"run": run, "event": tally.end().SerializeToString()})
    await connection.execute(tickets.delete().where(_OURS), {"the_run": run})
    last = {"ended": True, "request": None, "notice": f"{run} {EVENTS}{STATE}"}
    await connection.execute(_SAVE_AND_TELL, {"the_run": run, **last})


class _Exchange:
    def __init__(self, connection: AsyncConnection, run: str, replica: str, row: Any) -> None:
        self._connection, self._run, self._replica = connection, run, replica
        self._tally, self._spent, self._limit = Tally(**row.tally), row.spent_usd, row.budget_usd
        self._shares = {holder: Share(**share) for holder, share in row.shares.items()}
        self._own = self._shares.setdefault(replica, Share())
        self._topics = ""

    async def answer(self, report: Report, living: dict[str, int]) -> Orders:
        tally, own = self._tally, self._own
        if own.number == report.number:
            taken = [Ticket(**row._mapping) for row in await self._execute(_HELD, positions=own.taken)]
            return Orders(tally, self._spent, taken, own.granted, CHORES + RUNS, is_over=False)
        own.number, was_stopping = report.number, tally.is_stopping
        at_stake = self._at_stake()
        await self._bury(living)
        self._account(report, at_stake)
        is_over = await self._record(report)
        taken, on_offer = ([], "") if is_over else await self._take(report, living)
        if report.settled or taken or self._topics.count(STATE):
            self._topics += on_offer
        self._topics += STATE * (tally.is_stopping != was_stopping)
        shares = {holder: vars(share) for holder, share in self._shares.items()}
        state = {"tally": asdict(tally), "shares": shares, "spent_usd": self._spent}
        if self._topics:
            await self._execute(_SAVE_AND_TELL, **state, notice=f"{self._run} {self._topics}")
        else:
            await self._execute(_SAVE, **state)
        if is_over:
            await end(self._connection, self._run, tally)
        return Orders(tally, self._spent, taken, own.granted, on_offer, is_over)

    async def _bury(self, living: dict[str, int]) -> None:
        """What a dead replica held is reviewed by another, which finds out how far it got."""
        for dead in self._shares.keys() - living.keys():
            if self._shares.pop(dead).held:
                self._tally.waiting += sum(
                    row.step != Step.SEAL for row in await self._execute(_FREE, dead=dead)
                )
                self._topics += STATE

    def _account(self, report: Report, at_stake_before: float) -> None:
        """The rule of `Budget`, over the calls of all replicas."""
        own = self._own
        self._spent += report.charged_usd
        self._topics += EVENTS * bool(report.charged_usd)
        own.at_stake_usd, own.granted = report.at_stake_usd, 0
        has_changed = report.charged_usd or self._at_stake() < at_stake_before
        for ceiling in report.wanted_usd:
            if self._spent + self._at_stake() >= self._limit - 1e-12:
                break
            own.at_stake_usd, own.granted = own.at_stake_usd + ceiling, own.granted + 1
        own.is_short = own.granted < len(report.wanted_usd)
        if has_changed and any(share.is_short for share in self._shares.values() if share is not own):
            self._topics += BUDGET

    async def _record(self, report: Report) -> bool:
        """Whether the run is over."""
        if report.error:
            self._tally.halt(report.error)
        changes, done, news = [(ticket, self._replica) for ticket in report.journals], [], list(report.events)
        for ticket, verdict, again in report.settled:
            goes_back, told = self._tally.settle(ticket, verdict, again, self._spent)
            news += told
            if goes_back:
                changes.append((ticket, ""))
            else:
                done.append(ticket.position)
        self._own.held -= len(report.settled)
        if changes:
            rows = [
                {**row_of(ticket), "holder": holder or None, "at": ticket.position, "the_run": self._run}
                for ticket, holder in changes
            ]
            await self._connection.execute(_CHANGE, rows)
        if done:
            await self._execute(_DELETE, positions=done)
        if news:
            await self._connection.execute(
                _ADD_EVENT, [{"run": self._run, "event": event.SerializeToString()} for event in news]
            )
            self._topics += EVENTS
        return any(settled.ticket.step == Step.SEAL for settled in report.settled)

    async def _take(self, report: Report, living: dict[str, int]) -> tuple[list[Ticket], str]:
        tally, held = self._tally, sum(share.held for share in self._shares.values())
        self._own.taken = []
        free = max(tally.concurrency, 1) - held
        if free <= 0 or (held and not tally.waiting):
            return [], ""
        # A replica's even part at a time, so that the first to ask does not get them all.
        room = min(
            report.room, free, -(-max(tally.concurrency, 1) // max(1, sum(map(bool, living.values()))))
        )
        agents = min(room, report.agents)
        limits = {Step.REVIEW.name: room + 1, Step.RUN.name: 0 if tally.is_stopping else agents + 1}
        # A run that stops still reviews what dead replicas left, or it would lie in the job unsealed.
        found = await self._execute(_WAITING, **limits, SEAL=0, least_losses=int(tally.is_stopping))
        if (
            not (
                waiting := sorted(
                    (Ticket(**row._mapping) for row in found), key=lambda ticket: ticket.position
                )
            )
            and not held
        ):
            waiting = [
                Ticket(**row._mapping)
                for row in await self._execute(_WAITING, REVIEW=0, RUN=0, SEAL=1, least_losses=0)
            ]
        taken: list[Ticket] = []
        on_offer = set()
        for ticket in waiting:
            needs_agent = ticket.step == Step.RUN
            if len(taken) < room and (agents or not needs_agent):
                taken.append(ticket)
                agents -= needs_agent
            else:
                on_offer.add(RUNS if needs_agent else CHORES)
        self._own.taken = [ticket.position for ticket in taken]
        if taken:
            await self._execute(_HOLD, positions=self._own.taken, holder=self._replica)
            self._own.held += len(taken)
            tally.waiting -= sum(ticket.step != Step.SEAL for ticket in taken)
        return taken, "".join(on_offer) if len(taken) < free else ""

    def _at_stake(self) -> float:
        return sum(share.at_stake_usd for share in self._shares.values())

    async def _execute(self, statement: sa.Executable, **values: Any) -> sa.CursorResult[Any]:
        return await self._connection.execute(statement, {"the_run": self._run, **values})
