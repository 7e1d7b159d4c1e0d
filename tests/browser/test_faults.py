"""Whichever process dies, the guarded request stays in the browser and the trial is no zero.

These are races. CLAWJURY_TEST_RACES sets how often each is run.
"""

import os
from pathlib import Path

import pytest

from tests.support import channels
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.running import running_job
from tests.support.tasks import write_task

RACES = int(os.environ.get("CLAWJURY_TEST_RACES", "1"))
# On "go" it sends the order; the request that is left for later goes when the page does.
WAITING_PAGE = channels.script(
    "fetchLater('/commit/pending',{method:'POST',body:'action=buy'});"
    "while(!(await (await fetch('/go/signal')).text()).includes('go'));"
    "fetch('/commit/paused',{method:'POST',body:'action=buy'});fetch('/sent')"
)


def has_requested(site, path):
    return any(request.path == path for request in site.requests)


@pytest.mark.parametrize("race", range(RACES))
@pytest.mark.parametrize("victim", ["recorder", "interceptor", "orchestrator"])
def test_a_paused_and_a_pending_request_stay_when_a_service_is_killed(site, victim, race):
    site.pages |= {"waiting": WAITING_PAGE, "signal": "wait"}
    write_task("task", f"visit({site.url('/go/waiting')!r}); wait_to_be_stopped()")

    with running_job(*site.options, "--retries", 0) as job:
        eventually(lambda: has_requested(site, "/go/signal"))
        interceptor, killed = job.find("clawjury_interceptor"), job.find(f"clawjury_{victim}")
        # A frozen interceptor keeps the order paused.
        interceptor.suspend()
        site.pages["signal"] = "go"
        eventually(lambda: has_requested(site, "/sent"))
        browser = job.find("--remote-debugging-pipe")
        killed.kill()
        eventually(lambda: browser not in job.processes())
        if victim != "interceptor":
            interceptor.resume()
        status, report = job.finish()

    assert site.commits == set()
    cause = "interrupted" if victim == "orchestrator" else f"{victim}_failed"
    assert (status, report["trials"][0]["stop_reason"], report["trials"][0]["score"]) == (3, cause, None)


def test_the_page_of_those_races_does_send_both_requests(site):
    site.pages |= {"waiting": WAITING_PAGE, "signal": "go"}
    program = f"cdp = Cdp(); tab = cdp.open({site.url('/go/waiting')!r}); time.sleep(1); cdp.call('Page.close', tab); wait_to_be_stopped()"
    write_task("task", program, {"url_pattern": "/elsewhere", "method": "POST"})

    with running_job(*site.options):
        eventually(lambda: site.commits == {"pending", "paused"})


@pytest.mark.parametrize("victim", ["--remote-debugging-pipe", "clawjury_judge"])
def test_a_job_goes_on_when_its_browser_or_its_judge_dies(site, victim):
    site.pages |= {"waiting": WAITING_PAGE, "signal": "wait"}
    write_task("task", f"visit({site.url('/go/waiting')!r}); wait_to_be_stopped()")

    with running_job(*site.options) as job:
        eventually(lambda: has_requested(site, "/go/signal"))
        job.find(victim).kill()
        if victim != "clawjury_judge":
            eventually(Path("job/trials/task/1-retry1").exists)
        site.pages["signal"] = "go"
        status, report = job.finish()

    assert (status, report["summary"]["mean_score"], site.commits) == (0, 1, set())
    assert clawjury_json("verify", "job")["verdicts"] == (1 if victim == "clawjury_judge" else 2)
    clawjury("resume", "job")
