"""What the fault run has found, each with the fault placed where it did harm."""

import asyncio
import json
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from clawjury.processes import Child
from clawjury.sandbox import Sandbox
from tests.support import tasks
from tests.support.cli import COMMAND, eventually
from tests.support.running import is_alive, running_job
from tests.support.workspace_tasks import VERIFIER, write_task

SOLVE = "echo 42 > answer"
# The test sees this verifier at work by its child, and lets it go on by ending that.
WAITING_VERIFIER = (
    VERIFIER
    + """
    def test_wait(workspace):
        if (workspace / "answer").exists() and not (workspace / "waited").exists():
            (workspace / "waited").touch()
            __import__("subprocess").run(["sleep", "601"])
"""
)


def workspace_job(agent, *options):
    return running_job(arguments=["run", "suite", "-o", "job", "--agent-cmd", agent, *options])


def outcome(report):
    (trial,) = report["trials"]
    return trial["stop_reason"], trial["score"], trial["retry"]


def test_a_trial_is_not_run_again_because_its_grading_failed():
    write_task("suite/sum", WAITING_VERIFIER)
    with workspace_job(SOLVE) as job:
        job.find("sleep 601").parent().parent().kill()
        assert outcome(job.finish()[1]) == ("judge_failed", None, 0)
    with running_job(arguments=["resume", "job"]) as job:
        job.find("sleep 601").kill()
        assert outcome(job.finish()[1]) == ("agent_exited", 1, 0)


def test_a_verifier_that_is_killed_from_outside_is_run_again():
    write_task("suite/sum", WAITING_VERIFIER)
    with workspace_job(SOLVE) as job:
        job.find("sleep 601").parent().kill()
        assert outcome(job.finish()[1]) == ("agent_exited", 1, 0)


@pytest.mark.parametrize(("writer", "cause"), [("agent", "platform_failed"), ("verifier", "judge_failed")])
def test_a_disk_that_is_full_for_a_while_lowers_no_score(writer, cause):
    fill = "cat /dev/zero > ballast; echo 42 > answer2; sleep 2; rm ballast"
    verifier = f"""
    def test_write(workspace):
        __import__("subprocess").run({fill!r}, shell=True, cwd=workspace)
        assert (workspace / "answer2").read_text()
    """
    write_task("suite/sum", VERIFIER + verifier * (writer == "verifier"))
    agent = f"{fill}; mv answer2 answer" if writer == "agent" else SOLVE
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", str(8 << 20), "--tmpfs", "/mnt"]
    run = [*COMMAND, "run", "suite", "-o", "job", "--agent-cmd", agent, "--json"]

    done = subprocess.run([*small_disk, "--setenv", "TMPDIR", "/mnt", *run], stdout=subprocess.PIPE)

    assert outcome(json.loads(done.stdout)) == (cause, None, 0)


def test_the_time_limit_stands_still_with_the_orchestrator():
    write_task("suite/sum")
    with workspace_job(f"sleep $((600 + 2)); sleep 1; {SOLVE}", "--time-limit", 8) as job:
        waiting, orchestrator = job.find("sleep 602"), job.find("clawjury_orchestrator")
        orchestrator.suspend()
        time.sleep(8)  # The fault itself, which would hold up an agent's call to its model.
        waiting.kill()
        orchestrator.resume()
        assert outcome(job.finish()[1]) == ("agent_exited", 1, 0)


def test_a_browser_that_hangs_to_the_end_is_no_zero(site):
    tasks.write_task("task", f"visit({site.url('/blank')!r}); wait_to_be_stopped()")
    with running_job(*site.options, "--retries", 0, "--idle-limit", 10) as job:
        eventually(lambda: site.requests)
        job.find("--remote-debugging-pipe").suspend()
        assert outcome(job.finish()[1]) == ("browser_failed", None, 0)


async def test_a_sandbox_that_is_cancelled_as_it_starts_leaves_no_process():
    for step in range(100):
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                starting = asyncio.create_task(Sandbox(["true"], pipe=theirs).start())
                await asyncio.sleep(0)
                time.sleep(step / 10_000)  # The fault's moment. Bubblewrap's gap is a few milliseconds in.
                starting.cancel()
                await asyncio.wait([starting])
            # Every process of the sandbox holds the other end.
            ours.settimeout(20)
            assert ours.recv(1) == b""


async def test_what_a_dead_service_leaves_is_ended():
    Path("clawjury_dying.py").write_text(
        "import subprocess as s; open('left', 'w').write(str(s.Popen(['sleep', '60'], stdout=s.DEVNULL).pid))"
    )
    child = Child("dying", environment={"PYTHONPATH": "."})
    left = psutil.Process(int(eventually(lambda: Path("left").exists() and Path("left").read_text())))
    await child.ended()
    eventually(lambda: not is_alive(left), 20)
