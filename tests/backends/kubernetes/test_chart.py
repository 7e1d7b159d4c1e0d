"""The chart on a real cluster, with PostgreSQL and SeaweedFS."""

import shutil
import subprocess
from pathlib import Path

import grpc
import pytest

from clawjury import demo, rpc
from clawjury.containers import pods
from clawjury.containers.fleet import UNENFORCED
from clawjury.v1.porter_service_pb2 import StopRequest
from clawjury.v1.porter_service_pb2_grpc import PorterServiceStub
from tests.support import workspace_tasks
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.collector import SERVICES, exported_spans, kept_spans
from tests.support.kubernetes import POD_NETWORK, TRIALS, kubectl, leftovers, running_pods
from tests.support.running import running_job


def test_the_demo_earns_full_marks_is_pulled_and_verifies(server):
    report = clawjury_json("demo", "-o", "demo")
    clawjury("pull", "demo", "-o", "pulled")

    summary = report["summary"]
    assert (summary["mean_score"], summary["unscored"]) == (1, 0)
    assert summary["caveats"][UNENFORCED] == summary["trials"]
    key = clawjury("key", "show").stdout.strip()
    assert clawjury_json("verify", "./pulled", "--key", key)["verdicts"] == summary["trials"]
    kept = kept_spans(Path("pulled/trials/book-table"))
    assert {service for service, *_ in kept} == SERVICES
    eventually(lambda: exported_spans(server.received, kept[0][1]) == kept)
    eventually(lambda: not leftovers(), 120)


@pytest.mark.parametrize("victim", ["orchestrator", "judge", "agent", "browser", "runner"])
def test_a_deleted_pod_loses_no_finished_trial_and_leaves_nothing(server, victim):
    # Slow enough for the second trial to be caught under way.
    if victim == "browser":
        shutil.copytree(demo.SUITE / "book-table", "suite/task")
        solution = Path("suite/task/solution/solve.py")
        solution.write_text(f"import time; time.sleep(5)\n{solution.read_text()}")
    else:
        verifier = (
            f"    import time; time.sleep({5 * (victim in ('judge', 'runner'))})\n{workspace_tasks.VERIFIER}"
        )
        workspace_tasks.write_task("suite/task", verifier, {"solution/solve.sh": "sleep 5; echo 42 > answer"})
    run = ["run", "suite", "-a", "oracle", "-k", 2, "-n", 1, "-o", victim]

    with running_job(arguments=run) as job:
        next(line for line in job.command.stderr if "1.00" in line)
        namespace = "clawjury" if victim in ("orchestrator", "judge") else TRIALS
        if namespace == TRIALS:
            # Those of the finished trial are gone, or going.
            (pod,) = eventually(lambda: running_pods(f"clawjury/role={victim}"), 120)
            selector = f"clawjury/box={pod['metadata']['name']}"
        else:
            eventually(
                lambda: running_pods(
                    "clawjury/role=agent" if victim == "orchestrator" else "clawjury/role=runner"
                ),
                120,
            )
            selector = f"app.kubernetes.io/component={victim}"
        kubectl("delete", "pods", "-l", selector, "--grace-period=1", "--wait=false", namespace=namespace)
        status, report = job.finish(600)

    assert (status, [trial["score"] for trial in report["trials"]]) == (0, [1, 1]), job.errors
    runs = sorted(path.name for path in Path(victim, "trials/task").iterdir())
    assert runs == ["1", "2", *["2-retry1"] * (victim not in ("judge", "runner"))]
    assert not list(Path(victim).glob("trials/*/*/verdicts/2"))
    assert sorted(path.name for path in Path(victim, "seals").iterdir()) == ["0.json", "1.json"]
    assert clawjury_json("verify", f"./{victim}")["verdicts"] == len(runs)
    eventually(lambda: not leftovers(), 180)


def test_a_rolling_restart_of_every_service_runs_no_trial_again(server):
    run = ["run", "demo", "-i", "book-table", "-a", "oracle", "-k", 4, "-o", "rolled"]

    with running_job(arguments=run) as job:
        eventually(lambda: running_pods("clawjury/role=agent"), 120)
        kubectl("rollout", "restart", "deployment")
        kubectl("rollout", "status", "deployment")
        status, report = job.finish(600)

    assert (status, [(trial["score"], trial["retry"]) for trial in report["trials"]]) == (0, [(1, 0)] * 4), (
        job.errors
    )


def test_a_trials_pod_opens_to_no_other_token_and_an_agent_that_runs_out_of_memory_is_graded(server):
    workspace_tasks.write_task("suite/task")
    agent = "echo 42 > answer; until [ -e /tmp/go ]; do sleep .1; done; exec tail /dev/zero"

    with running_job(arguments=["run", "suite", "--agent-cmd", agent, "-o", "greedy"]) as job:
        (pod,) = eventually(lambda: running_pods("clawjury/role=agent,clawjury/job"), 120)
        certificate = pod["metadata"]["annotations"]["clawjury/tls-cert"].encode()
        options = [("grpc.ssl_target_name_override", pods.SERVER_NAME)]
        address = f"{pod['status']['podIP']}:{pods.PORT}"
        with grpc.secure_channel(address, grpc.ssl_channel_credentials(certificate), options) as channel:
            for token in (None, server.variables[rpc.TOKEN_VARIABLE], pods.Access.make().token):
                metadata = [("authorization", f"Bearer {token}")] * bool(token)
                with pytest.raises(grpc.RpcError) as refusal:
                    PorterServiceStub(channel).Stop(StopRequest(), metadata=metadata, wait_for_ready=True)
                assert refusal.value.code() == grpc.StatusCode.UNAUTHENTICATED
        kubectl("exec", pod["metadata"]["name"], "-c", pods.MAIN, "--", "touch", "/tmp/go", namespace=TRIALS)
        status, report = job.finish(600)

    (trial,) = report["trials"]
    assert (status, trial["score"], trial["detail"]) == (0, 1, "exit status 137")


def test_the_services_may_only_start_and_watch_trials(release):
    def may(account, verb, resource, namespace):
        asking = ["kubectl", "auth", "can-i", "-q", verb, resource, "-n", namespace]
        return not subprocess.run(
            [*asking, f"--as=system:serviceaccount:clawjury:clawjury-{account}"]
        ).returncode

    assert may("orchestrator", "create", "pods", TRIALS) and not may("interceptor", "create", "pods", TRIALS)
    assert not any(
        may("orchestrator", *asked, "clawjury") for asked in (("create", "pods"), ("get", "secrets"))
    )


def test_no_agent_runs_unless_the_cluster_confines_it(release):
    """From outside the cluster, with no server. A firewall rule stands in for a plugin that enforces policies."""
    Path("settings.yaml").write_text("image_pull_policy: Never\n")
    run = ["run", "demo", "-i", "download-report", "-a", "oracle", "--backend", "kubernetes", "-o", "job"]
    settings = {"CLAWJURY_CONTAINERS": "settings.yaml"}
    rule = ["FORWARD", "-s", POD_NETWORK, "-d", POD_NETWORK, "-j", "DROP"]

    assert "does not enforce" in clawjury(*run, env=settings, status=2).stderr
    assert not Path("job").exists()
    subprocess.run(["iptables", "-I", *rule], check=True)
    try:
        summary = clawjury_json(*run, env=settings)["summary"]
    finally:
        subprocess.run(["iptables", "-D", *rule], check=True)

    assert summary["mean_score"] == 1 and UNENFORCED not in summary["caveats"]
