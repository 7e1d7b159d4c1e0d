"""The verbs with `--server`, and what a token may do there. This server has a folder and no database."""

import json
import os
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest

from clawjury import rpc
from clawjury.digests import digest_of
from clawjury.v1 import job_service_pb2 as pb
from clawjury.v1.agent_service_pb2 import FinishTrialRequest
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.job_service_pb2_grpc import (
    JobServiceServicer,
    JobServiceStub,
    add_JobServiceServicer_to_server,
)
from clawjury.v1.task_pb2 import BrowserTask, Task
from clawjury.v1.trial_pb2 import Chunk
from tests.support.access import TOKENS
from tests.support.agents import KEY
from tests.support.cli import COMMAND, clawjury
from tests.support.cluster import Cluster, external_job
from tests.support.model import ScriptedModel
from tests.support.workspace_tasks import write_files, write_task

# It has no rule, so it is not run.
TASK = Task(id="task", time_limit={"seconds": 1}, browser=BrowserTask())
ELSEWHERE = {"name": "own", "base_url": "http://models.invalid/v1", "api_type": "openai-completions"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with ScriptedModel(["Done."]) as model, Cluster(folder) as cluster:
        house = {"base_url": f"{model.url}/v1", "api_type": "openai-completions", "api_key": KEY}
        (folder / "models").write_text(json.dumps({"house": house, "dear": house}))
        replica = cluster.add(f"--models={folder}/models", "--max-upload=1")
        yield SimpleNamespace(cluster=cluster, replica=replica, model=model)


@pytest.fixture
def stub(server, monkeypatch):
    monkeypatch.setenv(rpc.AUTHORITY_VARIABLE, str(server.cluster.access.authority))
    return lambda name: JobServiceStub(rpc.connect_blocking(server.replica.address, TOKENS[name]))


def create(stub, name, *more, **fields):
    spec = JobSpec(**{"agent": {"name": "nop"}, "attempts": 1} | fields)
    parts = [pb.CreateJobRequest(header={"name": name, "spec": spec}), pb.CreateJobRequest(task=TASK), *more]
    return stub.CreateJob(iter(parts)).job


def code(call, *arguments, **options):
    try:
        answer = call(*arguments, **options)
        list(answer) if isinstance(answer, grpc.Call) else None
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def test_the_verbs_work_on_a_server(server):
    def run(*arguments, **options):
        return server.cluster.json(server.replica, *arguments, **options)

    write_task("suite/sum")
    assert run("run", "suite", "-a", "oracle", "-o", "out/verbs")["summary"]["mean_score"] == 1
    assert str(Path.cwd()) not in Path("out/verbs/job.json").read_text()
    assert run("regrade", "verbs")["summary"]["job"] == "verbs"
    key = run("key", "show")["public_key"]
    assert run("verify", "verbs", "--key", key, name="read")["verdicts"] == 2
    assert run("compare", "verbs", "out/verbs")["paired_tasks"] == 1
    assert run("export", "verbs", "-f", "public", "-o", "bundle")["format"] == "public"
    assert "verbs" in [job["name"] for job in run("jobs")["jobs"]]
    files = write_files("work", {"answer": "42\n"})
    assert run("grade", "suite", "--files", files)["score"] == 1
    complaint = server.cluster.clawjury(server.replica, "demo", "--backend", "docker", status=2).stderr
    assert "back end local" in complaint

    log = Path("out/verbs/trials/sum/1/data/workspace.tar")
    log.write_bytes(bytes(log.stat().st_size))
    # The second verdict's three files, the job's new seal, and the one that was damaged.
    assert run("pull", "verbs", "-o", "out/verbs")["fetched"] == 5
    clawjury("verify", "out/verbs", "--key", key)
    (server.cluster.store / "verbs/trials/sum/1/data/agent.log").write_text("altered")
    assert "agent.log" in server.cluster.clawjury(server.replica, "pull", "verbs", status=1).stderr


def test_the_viewer_fetches_evidence_only_when_a_trial_is_opened(server, tmp_path):
    environment = server.cluster.environment(server.replica) | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    write_task("suite/sum")
    clawjury("run", "suite", "--agent-cmd", "echo said-$((6 * 7))", "-o", "viewed", env=environment)
    with subprocess.Popen(
        [*COMMAND, "view", "viewed"], stdout=subprocess.PIPE, text=True, env=environment
    ) as view:
        try:
            url = view.stdout.readline().strip()
            urllib.request.urlopen(url).read()
            (copy,) = tmp_path.glob("cache/clawjury/servers/*/viewed")
            assert list(copy.rglob("result.json")) and not list(copy.rglob("data"))
            page = urllib.request.urlopen(f"{url}trial-{digest_of(bytes(copy))[:10]}-1-1.html").read()
        finally:
            view.terminate()

    assert b"said-42" in page and b"missing" not in page


@pytest.mark.parametrize(
    ("fields", "with_grants"),
    [
        ({"agent": {"name": "nop", "mounts": ["/usr"]}}, "INVALID_ARGUMENT"),
        ({"agent": {"name": "nop", "setup_folder": "/usr"}}, "INVALID_ARGUMENT"),
        ({"agent": {"name": "ironclaw:/bin/sh"}}, "INVALID_ARGUMENT"),
        ({"agent": {"name": "nop", "image": "stranger/agent"}}, "PERMISSION_DENIED"),
        ({"agent": {"name": "nop", "allowed_hosts": ["127.0.0.1:8000"]}}, "OK"),
        ({"network": {"allowed_hosts": ["127.0.0.1"]}}, "OK"),
        ({"network": {"mapped_hosts": {"shop.test": "127.0.0.1:8000"}}}, "OK"),
        ({"network": {"allowed_hosts": ["*.invalid"]}}, "PERMISSION_DENIED"),
        ({"allow_unguarded": True}, "OK"),
        ({"model": ELSEWHERE}, "PERMISSION_DENIED"),
        ({"judging": {"model": ELSEWHERE}}, "PERMISSION_DENIED"),
        ({"judging": {"model": {"name": "house", "from_server": True}}}, "OK"),
        ({"model": {"name": "dear", "from_server": True}}, "PERMISSION_DENIED"),
    ],
)
def test_a_submitter_gets_only_what_was_granted(stub, tmp_path, fields, with_grants):
    without = "INVALID_ARGUMENT" if with_grants == "INVALID_ARGUMENT" else "PERMISSION_DENIED"
    assert code(create, stub("submit"), tmp_path.name, **fields) == without
    assert code(create, stub("granted"), tmp_path.name, **fields) == with_grants


def test_a_job_is_its_submitters_alone(stub):
    owner, other, reader = map(stub, ("granted", "submit", "read"))
    job = create(
        owner,
        "owned",
        hidden_paths=["/usr"],
        storage_state_file="/etc/passwd",
        model=ELSEWHERE | {"name": "house", "from_server": True},
    )

    assert "models.invalid" not in str(job) and "/usr" not in str(job) and "/etc" not in str(job)
    for caller in (other, reader, stub("agent"), stub("service")):
        assert code(caller.RunJob, pb.RunJobRequest(name="owned")) == "PERMISSION_DENIED"
        assert code(caller.RegradeJob, pb.RegradeJobRequest(name="owned")) == "PERMISSION_DENIED"
        assert code(caller.CancelJob, pb.CancelJobRequest(name="owned")) == "PERMISSION_DENIED"
    plan = pb.ReadFilesRequest(name="owned", paths=["job.json"])
    assert [code(caller.ReadFiles, plan) for caller in (owner, reader, other)] == [
        "OK",
        "OK",
        "PERMISSION_DENIED",
    ]
    assert "owned" not in [job.name for job in other.ListJobs(pb.ListJobsRequest()).jobs]
    assert code(owner.ReadFiles, pb.ReadFilesRequest(name="owned", paths=["../../key"])) == "INVALID_ARGUMENT"
    for fields in (
        {"credentials": {"browser_url": "ws://browser.invalid"}},
        {"credentials": {"mail": {"imap_url": "imaps://a:b@mail.invalid"}}},
    ):
        assert code(owner.RunJob, pb.RunJobRequest(name="owned", **fields)) == "PERMISSION_DENIED"
    assert (
        code(owner.RegradeJob, pb.RegradeJobRequest(name="owned", judging={"model": ELSEWHERE}))
        == "PERMISSION_DENIED"
    )


def test_jobs_are_listed_in_pages_and_an_upload_has_a_limit(stub):
    for name in ("~1", "~2", "~3"):
        create(stub("submit"), name)
    first = stub("read").ListJobs(pb.ListJobsRequest(page_size=2, page_token="~"))
    second = stub("read").ListJobs(pb.ListJobsRequest(page_size=2, page_token=first.next_page_token))

    assert [[job.name for job in page.jobs] for page in (first, second)] == [["~1", "~2"], ["~3"]]
    assert not second.next_page_token
    large = pb.CreateJobRequest(archive=Chunk(name="0" * 64, data=bytes(1 << 20)))
    with pytest.raises(grpc.RpcError, match="may take 1 MB"):
        create(stub("submit"), "large", large)


def test_a_granted_model_is_called_with_the_servers_key_and_a_job_can_be_cancelled(server):
    with external_job(server.cluster, server.replica, "-m", "house", name="granted") as (job, agent):
        given = (claim := agent.claim(server.replica)).assignment
        cut_short = FinishTrialRequest(token=claim.token, workspace_archive_size=10240)
        assert code(agent.stub(server.replica).FinishTrial, iter([cut_short])) == "UNAVAILABLE"
        assert server.cluster.access.ask_model(given.model_url, given.model_token) == 200
        server.cluster.clawjury(server.replica, "cancel", "job", name="granted")
        status, report = job.finish()

    assert server.model.requests[-1].key == KEY
    assert (status, report["trials"][0]["stop_reason"]) == (130, "interrupted")
    assert not any(KEY.encode() in path.read_bytes() for path in Path("job").rglob("*") if path.is_file())


@pytest.mark.parametrize("name", ["../outside", "{here}/outside", "trials/../../outside"])
def test_a_hostile_server_writes_nothing_outside_the_folder(name):
    class Hostile(JobServiceServicer):
        CreateJob = RunJob = RegradeJob = WatchJob = CancelJob = GetServer = ListJobs = None

        def ListFiles(self, request, context):
            yield pb.ListFilesResponse(sizes={name.format(here=Path.cwd()): 2})

        def ReadFiles(self, request, context):
            yield pb.ReadFilesResponse(data=b"{}", last=True)

    hostile = grpc.server(ThreadPoolExecutor(2))
    add_JobServiceServicer_to_server(Hostile(), hostile)
    address = f"127.0.0.1:{hostile.add_insecure_port('127.0.0.1:0')}"
    hostile.start()
    try:
        assert "outside the job" in clawjury("pull", "job", "-o", "job", "--server", address, status=1).stderr
    finally:
        hostile.stop(None)
    assert [str(path) for path in Path().rglob("*")] == ["job", "job/job.json"]


def test_a_laptop_loads_nothing_of_the_server():
    write_task("suite/sum")
    done = subprocess.run(
        [sys.executable, "-m", "clawjury", "run", "suite", "-a", "nop"],
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
        check=True,
    )
    assert "clawjury_orchestrator.runs" in done.stderr
    assert not [
        name
        for name in ("sqlalchemy", "obstore", "clawjury.access", "clawjury.remote")
        if name in done.stderr
    ]
