"""Promise 5: finished work is never lost or paid for twice."""

import shutil
import signal
from pathlib import Path

import pytest

from tests.support import channels
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.running import running_job
from tests.support.tasks import run_suite, write_task


def visits(site, name):
    return sum(request.path == f"/go/{name}" for request in site.requests)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_job_stopped_twice_resumes_without_running_a_finished_trial_again(site, stop):
    order = channels.SENDERS["fetch"]
    site.pages |= {"a": order, "b": "stuck", "c": "stuck"}
    for name in "abc":
        write_task(name, f"visit({site.url(f'/go/{name}')!r}); wait_to_be_stopped()")

    with running_job(*site.options, "-n", 1) as job:
        eventually(lambda: visits(site, "b"))
        assert "being run already" in clawjury("resume", "job", status=2).stderr
        job.processes()
        job.command.send_signal(stop)
        assert job.finish()[0] == (130 if stop == signal.SIGINT else -stop)
    first = contents("job/trials/a")
    clawjury("verify", "job", status=1)
    if stop == signal.SIGINT:
        assert not clawjury_json("verify", "job", "--allow-partial")["complete"]

    site.pages["b"] = order
    with running_job(arguments=["resume", "job", "-n", 1]) as job:
        eventually(lambda: visits(site, "c"))
        job.processes()
        job.command.send_signal(stop)
        job.finish()
    site.pages["c"] = order
    report = clawjury_json("resume", "job")

    assert [trial["score"] for trial in report["trials"]] == [1, 1, 1]
    assert [visits(site, name) for name in "abc"] == [1, 2, 2]
    assert contents("job/trials/a") == first
    assert clawjury_json("verify", "job")["complete"]


def test_a_trial_with_a_manifest_is_graded_and_not_run_again(site):
    write_task("task", f"visit({site.url('/go/fetch')!r}); wait_to_be_stopped()")
    run_suite(*site.options)
    shutil.rmtree("job/trials/task/1/verdicts")
    Path("job/seals/1.json").unlink()

    assert clawjury_json("resume", "job")["summary"]["mean_score"] == 1
    assert visits(site, "fetch") == 1
    clawjury("verify", "job")


def test_an_unscored_trial_is_run_again_and_an_altered_job_is_not(site):
    write_task("task", "Cdp().open('http://shop.test/go/fetch')")
    run_suite(status=3)
    result = Path("job/trials/task/1/verdicts/1/result.json")
    honest = result.read_text()

    result.write_text(honest.replace('"score": null', '"score": 1'))
    assert "result.json: changed" in clawjury("resume", "job", status=2).stderr
    result.write_text(honest)

    assert clawjury_json("resume", "job", status=3)["trials"][0]["path"] == "trials/task/1-retry1"
    assert clawjury_json("verify", "job")["verdicts"] == 2
