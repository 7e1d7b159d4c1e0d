"""`-a human`, with a browser playing the person."""

import re
import shutil
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from clawjury.chromium import find_chromium
from tests.support.cli import clawjury, eventually, read_lines
from tests.support.judges import JUDGE, write_models
from tests.support.model import Call, ScriptedModel
from tests.support.running import running_job
from tests.support.tasks import COMMIT, run_suite, write_task

# Three bands of 200 pixels: a field, a file's field and a button.
ORDER_PAGE = (
    "<style>*{margin:0}input,button{display:block;box-sizing:border-box;width:100%;height:200px}</style>"
    "<form method=post action=/commit/NAME enctype=multipart/form-data onsubmit=\"return confirm('Sure?')\">"
    "<input name=item><input type=file name=cv onchange=\"fetch('/chosen')\"><button>Order</button></form>"
    "<script>requestAnimationFrame(()=>fetch('/drawn'))</script>"
)


def play_the_human(site, job="job"):
    """Do one task and give up another, through the web page. Returns the job's report."""
    site.pages["order"] = ORDER_PAGE
    folder = write_task(
        "a-order", "Order <b>Tea</b>.", {**COMMIT, "body": {"item": "Tea"}}, extra_info=[{"path": "cv.txt"}]
    )
    (folder / "cv.txt").write_text("my life")
    write_task("b-give-up")

    def has_requested(path):
        return lambda: any(request.path == path for request in site.requests)

    with (
        running_job(arguments=["run", "suite", "-a", "human", "-o", job, *site.options]) as running,
        sync_playwright() as playwright,
    ):
        url = next(line for line in running.command.stderr if "Open this page" in line).split()[-1]
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(url.rsplit("/", 2)[0] + "/socket")
        expect.set_options(timeout=60_000)
        page = playwright.chromium.launch(executable_path=find_chromium().program).new_page()
        page.goto(url)
        page.get_by_role("button", name="Start").click()
        expect(page.locator("#instruction")).to_contain_text("Order <b>Tea</b>.")
        page.get_by_label("Address").fill(site.url("/go/order"))
        page.keyboard.press("Enter")
        eventually(has_requested("/drawn"))
        screen = page.locator("#screen[src]")

        def click_band(number):
            screen.click(
                position={"x": 100, "y": (number * 200 + 100) * screen.bounding_box()["width"] / 1920}
            )

        click_band(0)
        page.keyboard.type("Teax")
        page.keyboard.press("Backspace")
        click_band(1)
        page.get_by_role("button", name="my-info/cv.txt").click()
        eventually(has_requested("/chosen"))
        click_band(2)
        page.get_by_role("button", name="OK").click()

        page.get_by_role("button", name="Start").click()
        page.get_by_role("button", name="End this task").click()
        expect(page.get_by_role("heading", name="That was all")).to_be_visible()
        status, report = running.finish()
    assert status == 0 and "Traceback" not in running.errors
    return report


def test_a_person_drives_the_recorded_and_guarded_browser(site):
    done, given_up = play_the_human(site)["trials"]

    assert (done["score"], given_up["score"], site.commits) == (1, 0, set())
    data = Path("job", done["path"], "data")
    assert "cv.txt" in (data / "interception.json").read_text()
    assert {"click", "keydown", "submit"} <= {action["type"] for action in read_lines(data / "actions.jsonl")}
    clawjury("verify", "job")


def test_the_evaluator_compares_an_agents_run_with_the_persons(site):
    play_the_human(site, "person")
    # The same task with no rule, so that only the evaluator can score it.
    shutil.rmtree("suite")
    no_rule = {**COMMIT, "url_pattern": "__PLACEHOLDER_WILL_NOT_MATCH__"}
    write_task("a-order", f"Cdp().open({site.url('/go/order')!r})", no_rule)

    def answer(request):
        lines = [int(re.match(r"\d+", result)[0]) for result in request.results]
        citations = [
            {"file": "reference/actions.jsonl", "line": lines[0], "quote": "submit"},
            {"file": "agent/requests.jsonl", "line": lines[1], "quote": "/go/order"},
        ]
        return Call("answer", {"reason": "It never submitted.", "citations": citations, "passed": False})

    searches = {"reference/actions.jsonl": "submit", "agent/requests.jsonl": "/go/order"}
    with ScriptedModel(
        [[Call("search", {"file": f, "text": t}) for f, t in searches.items()], answer]
    ) as model:
        write_models(model)
        trial = run_suite(*site.options, *JUDGE, "--allow-unguarded", "--reference", "person")["a-order"]

    assert (
        trial["score"] == 0 and "never submitted. [reference/actions.jsonl:" in trial["checks"][0]["detail"]
    )
    clawjury("verify", "job")
    refused = clawjury("run", "suite", "-a", "nop", "--dry-run", *JUDGE, "--reference", "job", status=2)
    assert "job: a reference is a job of -a human" in refused.stderr
