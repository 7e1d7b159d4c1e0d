"""What is particular to Docker. Each test finds its containers by its job's label."""

import json
import os
import subprocess
from pathlib import Path

import docker
import pytest

from clawjury.containers.settings import Settings
from tests.browser.test_faults import WAITING_PAGE, has_requested
from tests.support import workspace_tasks
from tests.support.agents import SOLVE_LOG, model_options
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.model import Call, ScriptedModel
from tests.support.running import running_job
from tests.support.tasks import write_task


def label():
    return {"label": f"clawjury/job={json.loads(Path('job/job.json').read_text())['id']}"}


def containers(**options):
    """By name, less the random part: agent, agent-sidecar, browser, browser-sidecar."""
    found = docker.from_env().containers.list(filters=label(), ignore_removed=True, **options)
    return {"-".join(part for part in one.name.split("-")[1::2]): one for one in found}


def leftovers():
    return [*containers(all=True), *docker.from_env().volumes.list(filters=label())]


@pytest.fixture
def waiting(site):
    site.pages |= {"waiting": WAITING_PAGE, "signal": "wait"}
    write_task("task", f"visit({site.url('/go/waiting')!r}); wait_to_be_stopped()")
    return site


def test_only_the_recorder_has_a_network_and_nothing_of_the_host_is_shared(waiting):
    with running_job(*waiting.options) as job:
        eventually(lambda: has_requested(waiting, "/go/signal"), 120)
        running = containers()
        waiting.pages["signal"] = "go"
        status, _ = job.finish()

    networks = {name: one.attrs["HostConfig"]["NetworkMode"] for name, one in running.items()}
    assert networks.pop("agent").startswith("container:")
    assert networks == {"agent-sidecar": "none", "browser": "none", "browser-sidecar": "bridge"}
    for one in running.values():
        host = one.attrs["HostConfig"]
        assert {mount["Type"] for mount in one.attrs["Mounts"]} == {"volume"} and not host["PortBindings"]
        assert host["Memory"] and host["PidsLimit"] and host["NanoCpus"] and host["ReadonlyRootfs"]
    assert (status, leftovers()) == (0, [])


@pytest.mark.parametrize(
    ("victim", "cause"),
    [
        ("browser-sidecar", "recorder_failed"),
        ("browser", "browser_failed"),
        ("agent", "container_lost"),
        ("agent-sidecar", "container_lost"),
    ],
)
def test_a_container_that_is_killed_lets_nothing_through_and_is_no_zero(waiting, victim, cause):
    with running_job(*waiting.options, "--retries", 0) as job:
        eventually(lambda: has_requested(waiting, "/go/signal"), 120)
        if victim.startswith("browser"):
            # A frozen interceptor keeps the order paused.
            (interceptor := job.find("clawjury_interceptor")).suspend()
            waiting.pages["signal"] = "go"
            eventually(lambda: has_requested(waiting, "/sent"))
        containers()[victim].kill()
        if victim.startswith("browser"):
            eventually(lambda: "agent" not in containers())
            interceptor.kill()
        status, report = job.finish()

    (trial,) = report["trials"]
    assert (status, trial["stop_reason"], trial["score"]) == (3, cause, None)
    assert (waiting.commits, leftovers()) == (set(), [])


def test_the_containers_of_a_killed_orchestrator_stop_and_are_reclaimed(waiting):
    with running_job(*waiting.options) as job:
        eventually(lambda: has_requested(waiting, "/go/signal"), 120)
        assert len(containers()) == 4
        job.find("clawjury_orchestrator").kill()
        eventually(lambda: not containers())
        job.finish()
    waiting.pages["signal"] = "go"

    assert clawjury_json("resume", "job")["summary"]["mean_score"] == 1
    assert (waiting.commits, leftovers()) == (set(), [])


@pytest.mark.parametrize(
    "greed",
    [
        "python -c 'bytearray(b\"x\") * (1 << 30)'",
        "cat /dev/zero > /tmp/flood",
        "while sleep 60 & do :; done",
    ],
)
def test_an_agent_that_passes_a_limit_is_graded(greed):
    Path("limits.yaml").write_text("agent: {memory_mb: 200, processes: 50}\nfiles_mb: 50\n")
    workspace_tasks.write_task("suite/task")

    report = clawjury_json(
        "run",
        "suite",
        "--agent-cmd",
        f"echo 42 > answer; {greed}",
        "-o",
        "job",
        env={"CLAWJURY_CONTAINERS": "limits.yaml"},
    )

    (trial,) = report["trials"]
    assert (trial["stop_reason"], trial["score"]) == ("agent_exited", 1) and "exit status" in trial["detail"]


def test_an_agents_own_image_needs_only_a_shell():
    recipe = "FROM localhost/rig-base:1\nRUN rm -r /usr/local && echo 42 > /known\nENV FROM=/known\nENTRYPOINT false\nUSER root"
    subprocess.run(["docker", "build", "-q", "-t", "own-agent", "-"], input=recipe, text=True, check=True)
    workspace_tasks.write_task("suite/task")
    run = ["run", "suite", "--agent-cmd", 'test "$(id -u)" = 1000 && ! which python3 && cp "$FROM" answer']

    assert clawjury_json(*run, "--agent-image", "own-agent", "-o", "job")["summary"]["mean_score"] == 1
    assert "no image absent" in clawjury(*run, "--agent-image", "absent", status=2).stderr


def test_a_runtime_runs_in_the_image_from_its_recipe():
    steps = [Call("exec_command", {"cmd": SOLVE_LOG.arguments["command"]}), "Done."]
    with ScriptedModel(steps) as model:
        run = ["run", "demo", "-i", "summarise-log", *model_options(model, "openai-responses")]
        report = clawjury_json(*run, "-a", "codex", "-o", "job")
        wrong = clawjury(*run, "-a", "codex@0.1.0", status=2)

    assert report["summary"]["mean_score"] == 1
    assert f"{Settings().image('codex')} does not hold codex 0.1.0" in wrong.stderr


def test_the_host_needs_no_bubblewrap_chromium_or_call_of_linux_alone(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "del os.pidfd_open, os.memfd_create, os.sched_getaffinity, signal.pidfd_send_signal\n"
    )
    elsewhere = {"PYTHONPATH": str(tmp_path), "PATH": str(tmp_path), "CLAWJURY_CHROMIUM": os.devnull}

    report = clawjury_json(
        "run", "demo", "-a", "oracle", "-i", "book-table", "-i", "fix-slugs", "-o", "job", env=elsewhere
    )

    assert report["summary"]["mean_score"] == 1
