"""What holds for a job whose trials run on several replicas."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from clawjury import harness
from clawjury.v1 import agent_service_pb2 as pb
from tests.support.agents import (
    PYTHON_HARNESS,
    SOLVE_LOG,
    TYPESCRIPT_HARNESS,
    harness_environment,
    model_options,
)
from tests.support.cli import eventually
from tests.support.cluster import Agent, external_job, outcome
from tests.support.model import ScriptedModel
from tests.support.workspace_tasks import write_task


def test_the_demo_earns_full_marks_on_replicas_that_start_together(cluster):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(cluster.add, ["--capacity=1"] * 2)

    assert cluster.json(first, "demo", "-o", "job")["summary"]["mean_score"] == 1
    assert cluster.json(second, "verify", "job")["valid"]
    # Doing nothing earns a point in this task, which the check finds.
    checked = cluster.json(second, "suite", "check", write_task("odd/100% é+&?#"), status=1)
    assert checked["summary"]["checks"]["reference"]["pass"] == checked["summary"]["failed"] == 1


def test_a_secret_reaches_every_replica_and_lies_nowhere(cluster, postgres, seaweed):
    replicas, secret = [cluster.add("--capacity=1"), cluster.add("--capacity=1")], "42-is-the-secret"
    write_task("suite/sum")
    options = ["--agent-cmd", "env; echo ${ANSWER%%-*} > answer", "--secret", "ANSWER", "-k", 6, "-o", "job"]

    assert (
        cluster.json(replicas[0], "run", "suite", *options, env={"ANSWER": secret})["summary"]["mean_score"]
        == 1
    )
    stored = [bytes(seaweed.bucket.get(name).bytes()) for name in cluster.stored()]
    assert any(b"ANSWER=" in data for data in stored)
    for hidden in (secret, "CLAWJURY_TOKEN", "CLAWJURY_DATABASE_URL", "AWS_"):
        assert not any(hidden.encode() in data for data in stored)
    assert (
        postgres.query(
            cluster.database,
            "SELECT count(request), (SELECT count(*) FROM jsonb_object_keys((SELECT shares FROM runs))) FROM runs",
        )
        == "0|2"
    )
    assert (
        "--secret ANSWER"
        in cluster.clawjury(replicas[1], "resume", "job", env={"ANSWER": secret}, status=2).stderr
    )


def test_the_budget_holds_across_replicas(cluster):
    def spend(claim):
        while cluster.access.ask_model(claim.assignment.model_url, claim.assignment.model_token) == 200:
            pass

    replicas = [cluster.add(), cluster.add()]
    with (
        ScriptedModel(["Done."]) as model,
        external_job(
            cluster, replicas[0], "-k", 9, "-n", 4, "--budget", 0.205, *model_options(model), name="granted"
        ) as (job, agent),
        ThreadPoolExecutor(8) as pool,
    ):
        claims = [agent.claim(replica) for replica in replicas * 2]
        list(pool.map(spend, claims * 2))
        for claim in claims:
            agent.solve(replicas[0], claim)
        status, report = job.finish()

    assert len(model.requests) == 21
    assert (status, report["summary"]["unscored"]) == (3, 9) and "the budget is spent ($0.21)" in job.errors


def test_a_hopeless_job_halts_on_all_replicas(cluster):
    first, _ = cluster.add("--capacity=1"), cluster.add("--capacity=1")
    write_task("suite/sum")

    done = cluster.clawjury(
        first, "run", "suite", "--agent-cmd", "no-such-program", "-k", 40, "-o", "job", status=3
    )

    assert "the first 5 trials all failed" in done.stderr
    assert 5 <= len(list(Path("job/trials/sum").iterdir())) <= 6


def test_a_long_job_leaves_room_for_another_and_the_queue_is_measured(cluster):
    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.end_headers()

    sent = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        replica = cluster.add(
            variables={"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": endpoint, "OTEL_METRIC_EXPORT_INTERVAL": "200"}
        )
        write_task("suite/sum")
        with cluster.running(replica, "run", "suite", "-a", "nop", "-k", 10_000, "-o", "long") as long:
            long.command.stderr.readline()
            with external_job(cluster, replica) as (job, agent):
                assert agent.solve_the_rest(replica) == [(1, 0)]
                assert outcome(job) == [(1, 0)]
            assert [(job["name"], job["running"]) for job in cluster.json(replica, "jobs")["jobs"]] == [
                ("job", False),
                ("long", True),
            ]
            eventually(
                lambda: any(
                    b"clawjury.queue.depth" in body and b"clawjury.claim.duration" in body for body in sent
                )
            )
            cluster.clawjury(replica, "cancel", "long")
            assert long.finish()[0] == 130
        collector.shutdown()


def test_a_new_judge_is_stored_once_and_the_viewer_exports_all_jobs(cluster):
    first, second = cluster.add("--capacity=1"), cluster.add("--capacity=1")
    write_task("suite/sum")
    cluster.clawjury(first, "run", "suite", "-a", "oracle", "-k", 3, "-o", "job", name="granted")
    with ScriptedModel() as model:
        cluster.clawjury(second, "regrade", "job", "--judge", *model_options(model)[1:], name="granted")

    assert [path.name for path in Path("job/judging").iterdir()] == ["1.json"]
    assert cluster.json(first, "verify", "job", name="read")["verdicts"] == 6
    cluster.clawjury(first, "view", "--export", "site", name="read")
    assert len(list(Path("site").glob("files/*/trials/sum/*/data/workspace.tar"))) == 3


@pytest.mark.parametrize("command", [PYTHON_HARNESS, TYPESCRIPT_HARNESS], ids=["python", "typescript"])
def test_the_examples_work_over_tls(cluster, command):
    replica = cluster.add()
    with ScriptedModel([SOLVE_LOG, "Done."]) as model:
        arguments = ["run", "demo", "-i", "summarise-log", "-a", "external", *model_options(model)]
        with cluster.running(replica, *arguments, name="granted") as job:
            trust = dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(cluster.access.authority))
            subprocess.run(
                command, env=harness_environment(job) | cluster.access.variables("agent") | trust, check=True
            )
            assert job.finish()[1]["summary"]["mean_score"] == 1


def test_a_browser_is_reached_through_another_replica_whose_death_is_no_zero(cluster, monkeypatch):
    between = cluster.add()
    holder = cluster.add(f"--public-url=https://127.0.0.1:{between.ports[1]}")
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(cluster.access.authority))
    arguments = [
        "run",
        "demo",
        "-i",
        "answer-question",
        "-a",
        "external",
        "-k",
        2,
        "-n",
        1,
        "--retries",
        0,
        "--lease",
        600,
        "-o",
        "job",
    ]
    with cluster.running(holder, *arguments) as job, sync_playwright() as playwright:
        agent = Agent(cluster, harness_environment(job)[harness.TOKEN_VARIABLE])
        claim = agent.claim(holder)
        page = playwright.chromium.connect_over_cdp(claim.assignment.cdp_url).contexts[0].pages[0]
        page.goto("http://127.0.0.1:7878/submit")
        page.fill("textarea", "1987")
        page.evaluate("setTimeout(() => document.querySelector('button').click(), 100)")
        eventually(
            lambda: (
                agent.stub(between).ReportProgress(pb.ReportProgressRequest(token=claim.token)).stop_reason
            )
        )
        agent.solve(between, claim)

        playwright.chromium.connect_over_cdp(agent.claim(holder).assignment.cdp_url)
        between.kill()
        report = job.finish()[1]

    assert [(trial["score"], trial["stop_reason"]) for trial in report["trials"]] == [
        (1, "eval_matched"),
        (None, "lease_lost"),
    ]
