"""A short fault run, and proof that each of its checks can fail."""

import json
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path

from tests.faults import checks, machine
from tests.faults.job import watched_job
from tests.support.cli import eventually

SHORT = ("kill orchestrator", "freeze and thaw judge", "kill Chromium")


def test_a_short_fault_run_finds_nothing():
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "tests.faults",
            "--count=1",
            "--trials=2",
            *(f"--only={name}" for name in SHORT),
        ],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def kinds_of(problems):
    return {problem.partition(":")[0] for problem in problems}


def test_each_check_of_a_job_can_fail():
    with watched_job(["workspace"]) as job:
        job.scratch.mkdir()
        assert job.start().wait() == 0, job.log.read_text()
        assert not [*checks.at_any_moment(job), *checks.at_the_end(job), *checks.each_agent_ran_once(job)]

        (result,) = job.folder.rglob("result.json")
        result.write_text(json.dumps(json.loads(result.read_text()) | {"score": 0.75}))
        assert kinds_of(checks.at_any_moment(job)) == {"a fault lowered a score"}
        assert kinds_of(checks.at_the_end(job)) == {"the job does not verify"}
        assert kinds_of(checks.seals_hold(job)) == {"the job does not verify"}

        shutil.rmtree(job.folder / "trials")
        (job.scratch / "clawjury-0/left").mkdir(parents=True)
        assert kinds_of(checks.at_any_moment(job)) == {"a finished trial was lost"}
        assert kinds_of(checks.at_the_end(job)) >= {"a trial was never run and scored", "scratch was left"}

        shutil.rmtree(job.folder)
        assert job.start().wait() == 0
        assert "a finished trial was run again" in kinds_of(checks.at_any_moment(job))
        assert kinds_of(checks.each_agent_ran_once(job)) == {"a trial was run again for no reason"}

        urllib.request.urlopen(job.site.url("/commit/order"), b"action=buy").close()
        assert "a guarded request arrived" in kinds_of(checks.at_any_moment(job))


def test_a_process_that_is_left_is_found():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE):
        eventually(lambda: "cat" in machine.descendants().values())
        assert "a process was left: cat" in checks.no_process_is_left(0)
