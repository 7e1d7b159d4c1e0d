"""Replicas on PostgreSQL and SeaweedFS, while parts of the server fail."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from clawjury import harness
from tests.support.cli import eventually
from tests.support.cluster import external_job, outcome

# Twice the replicas' lease. CLAWJURY_TEST_OUTAGE=60 tries a minute.
OUTAGE_SECONDS = float(os.environ.get("CLAWJURY_TEST_OUTAGE", 12))


def test_a_frozen_replica_that_wakes_changes_nothing_and_works_again(cluster, seaweed, postgres):
    kept, frozen = cluster.add(), cluster.add()
    with external_job(cluster, kept, "-k", 2, "-n", 2, "--lease", 600) as (job, agent):
        storing, running = agent.claim(frozen), agent.claim(frozen)
        # It freezes on its way to the store, with one trial done and one under way.
        seaweed.process.send_signal(signal.SIGSTOP)
        agent.solve(frozen, storing)
        frozen.send_signal(signal.SIGSTOP)
        seaweed.process.send_signal(signal.SIGCONT)
        assert sorted(agent.solve_the_rest(kept)) == [(1, 1), (2, 1)]
        assert outcome(job) == [(1, 1), (1, 1)]
    before = cluster.stored()

    frozen.send_signal(signal.SIGCONT)
    eventually(lambda: postgres.query(cluster.database, "SELECT count(*) FROM replicas") == "2")
    with pytest.raises(grpc.RpcError, match="no running trial"):
        agent.solve(frozen, running)
    assert cluster.stored() == before
    kept.kill()
    assert cluster.json(frozen, "regrade", "job")["summary"]["mean_score"] == 1
    assert cluster.json(frozen, "verify", "job")["verdicts"] == 6


def test_a_rolling_restart_runs_no_trial_again(cluster, monkeypatch):
    def work(token):
        for trial in harness.trials(replicas[0].address, token):
            with trial:
                (trial.workspace / "answer").write_text("42\n")
                for number, replica in enumerate(replicas):
                    # Each replica is told to stop while a trial runs, and the next trial waits for its successor.
                    if trial.assignment.trial.attempt == 2 * number + 1:
                        replica.terminate()

    replicas = [cluster.add(), cluster.add()]
    for name, value in cluster.access.variables("agent").items():
        monkeypatch.setenv(name, value)
    with external_job(cluster, replicas[0], "-k", 5, "-n", 1) as (job, agent), ThreadPoolExecutor() as pool:
        working = pool.submit(work, agent.token)
        for replica in replicas:
            assert replica.wait(120) == 0
            cluster.add(ports=replica.ports)
        working.result(120)
        assert outcome(job) == [(1, 0)] * 5


def test_what_outlasts_a_drain_goes_to_another_replica_at_once(cluster):
    kept, stopped = cluster.add("--replica-lease=600"), cluster.add("--replica-lease=600", "--drain=0")
    with external_job(cluster, kept, "--lease", 600) as (job, agent):
        agent.claim(stopped)
        stopped.terminate()
        assert stopped.wait(60) == 0
        assert agent.solve_the_rest(kept) == [(1, 1)]
        assert outcome(job) == [(1, 1)]


@pytest.mark.parametrize("part", ["postgres", "seaweed"])
def test_an_outage_loses_no_work(cluster, request, part):
    failing, replicas = request.getfixturevalue(part), [cluster.add(), cluster.add()]
    with external_job(cluster, replicas[0], "-k", 3, "-n", 2, "--lease", 600) as (job, agent):
        claims = [agent.claim(replica) for replica in replicas]
        failing.crash()
        try:
            for replica, claim in zip(replicas, claims, strict=True):
                agent.solve(replica, claim)
            time.sleep(OUTAGE_SECONDS)  # The fault itself, and no wait for something to happen.
        finally:
            failing.start()
        assert agent.solve_the_rest(replicas[1]) == [(3, 0)]
        assert outcome(job) == [(1, 0)] * 3


def test_a_judge_that_dies_costs_no_trial(cluster):
    replica = cluster.add()
    with external_job(cluster, replica, "-k", 2, "-n", 2) as (job, agent):
        cluster.judge.send_signal(signal.SIGSTOP)
        agent.solve(replica, agent.claim(replica))
        eventually(lambda: any(name.endswith("manifest.json") for name in cluster.stored()))
        cluster.replace_judge()
        assert agent.solve_the_rest(replica) == [(2, 0)]
        assert outcome(job) == [(1, 0)] * 2


def test_a_job_outlives_its_command_and_once_cancelled_resumes_from_the_store_alone(cluster, postgres):
    first, second = cluster.add(), cluster.add()
    with external_job(cluster, first, "-k", 2, "-n", 1) as (job, agent):
        job.command.kill()
        agent.solve(first, agent.claim(first))
        agent.claim(first)
    assert "being run already" in cluster.clawjury(second, "resume", "job", status=2).stderr
    cluster.clawjury(second, "cancel", "job")
    assert not agent.claim(second).HasField("assignment")
    assert not cluster.json(second, "verify", "job", "--allow-partial")["complete"]

    second = cluster.add(variables={"CLAWJURY_DATABASE_URL": postgres.new_database()})
    with cluster.running(second, "resume", "job", env={harness.TOKEN_VARIABLE: agent.token}) as job:
        job.command.stderr.readline()
        assert agent.solve_the_rest(second) == [(2, 1)]
        assert job.finish()[1]["summary"]["mean_score"] == 1
    assert cluster.json(first, "verify", "job")["verdicts"] == 3
