"""Orchestrators that share a real PostgreSQL and a folder. tests/server has the slower faults, on S3."""

import asyncio
import subprocess

import grpc
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from clawjury.v1 import agent_service_pb2 as pb
from clawjury.v1.job_service_pb2 import WatchJobResponse
from clawjury_orchestrator.shared import ledger, tables
from clawjury_orchestrator.shared.database import Database
from clawjury_orchestrator.shared.members import Members
from clawjury_orchestrator.tickets import Step, Ticket
from tests.support.agents import KEY, model_options
from tests.support.cli import eventually
from tests.support.cluster import Cluster, external_job, outcome
from tests.support.model import ScriptedModel
from tests.support.stores import Postgres


@pytest.fixture(scope="module")
def postgres():
    with Postgres("fsync=off") as running:
        yield running


async def test_migrations_give_the_tables_and_a_report_counts_once_and_only_under_a_lease(postgres):
    async def exchange(report):
        async with database.transaction() as connection:
            return await ledger.exchange(connection, "run", members.id, report)

    database = Database(url := postgres.new_database(), 30)
    await database.migrate()
    await database.migrate()
    members = Members(database, "here", "", 30)
    async with database.transaction() as connection:
        differences = await connection.run_sync(
            lambda sync: compare_metadata(MigrationContext.configure(sync), tables.metadata)
        )
        assert differences == []
        await members.join(connection, 1)
        tally = {"concurrency": 2, "waiting": 2, "unfinished": 2}
        await connection.execute(
            tables.runs.insert().values(
                id="run",
                job="job",
                ended=False,
                harness_token_sha256="",
                files={},
                spent_usd=0,
                tally=tally,
                shares={},
            )
        )
        await connection.execute(
            tables.tickets.insert(),
            [{"run": "run", **ledger.row_of(Ticket(n, Step.RUN, n))} for n in range(2)],
        )

    report = ledger.Report(room=1, agents=1, charged_usd=1, events=[WatchJobResponse()])
    answers = await asyncio.gather(exchange(report), exchange(report))
    assert [(orders.tickets, orders.spent_usd) for orders in answers] == [([Ticket(0, Step.RUN, 0)], 1)] * 2
    await members.leave()
    with pytest.raises(ledger.Evicted):
        await exchange(ledger.Report(2, events=[WatchJobResponse()]))
    assert postgres.query(url, "SELECT count(*) FROM events") == "1"
    await database.close()


def test_a_killed_replica_loses_no_finished_trial_and_another_runs_the_rest(postgres):
    url = postgres.new_database()
    with (
        ScriptedModel(["Done."]) as model,
        Cluster(
            ".", variables={"CLAWJURY_DATABASE_URL": url}, options=["--capacity=2", "--replica-lease=4"]
        ) as cluster,
    ):
        kept, killed = cluster.add(), cluster.add()
        with external_job(cluster, kept, "-k", 3, "-n", 3, *model_options(model), name="granted") as (
            job,
            agent,
        ):
            finished, unfinished = agent.claim(killed), agent.claim(killed)
            # Through the other replica, a trial's tokens open that trial and no other.
            door, other_door = (
                f"https://127.0.0.1:{kept.ports[1]}/{claim.assignment.model_url.rpartition('/')[2]}"
                for claim in (finished, unfinished)
            )
            assert cluster.access.ask_model(door, finished.assignment.model_token) == 200
            assert cluster.access.ask_model(other_door[:-1], unfinished.assignment.model_token) == 403
            dump = postgres.dump(url)
            assert KEY not in dump and KEY.encode().hex() not in dump

            # The trial's evidence gets as far as its journal.
            (obstacle := cluster.store / "job/trials").touch()
            agent.solve(kept, finished)
            eventually(lambda: postgres.query(url, "SELECT 1 FROM tickets WHERE journal <> ''"))
            with pytest.raises(grpc.RpcError, match="no running trial"):
                agent.stub(kept).ReportProgress(pb.ReportProgressRequest(token=finished.token))
            assert cluster.access.ask_model(other_door, finished.assignment.model_token) == 401
            killed.kill()
            killed.wait()
            obstacle.unlink()

            assert sorted(agent.solve_the_rest(kept)) == [(2, 1), (3, 0)]
            assert outcome(job) == [(1, 0), (1, 1), (1, 0)]

    assert postgres.query(url, "SELECT count(request), (SELECT count(*) FROM tickets) FROM runs") == "0|0"
    assert not subprocess.check_output(["find", cluster.store / ".journals", "-type", "f"])
