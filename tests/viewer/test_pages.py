"""What the pages say of jobs that are damaged, unfinished or huge."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from clawjury.jobs import WITHHELD
from clawjury.report import Report
from clawjury.report.html import write_html
from clawjury.viewer import catalogue, evidence, formats, grid, static, timeline
from clawjury.viewer.catalogue import Catalogue, key_of
from clawjury.viewer.pages import Site
from tests.support.cli import eventually
from tests.support.jobs import verdict, write_job
from tests.support.viewer import action, request, seal, write_lines, write_recording

TRIAL = Path("jobs/job/trials/task/1")
RESULT = TRIAL / "verdicts/1/result.json"


@pytest.fixture
def job():
    job = write_job(Path("jobs/job"), [verdict("task", 1, kind="browser"), verdict("other", 0)])
    write_recording(TRIAL, "hello")
    return seal(job)


def render(name="trial-{}-1-1.html"):
    site = Site(Catalogue([Path("jobs")]).jobs(), is_one_job=False)
    return site.render(name.format(key_of(Path("jobs/job")))).decode()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda: (TRIAL / "data/agent.log").write_text("x"), "data/agent.log: changed since it was sealed"),
        (lambda: RESULT.write_text(RESULT.read_text().replace("1.0", "0.5")), "result.json: changed since"),
        (lambda: (TRIAL / "data/recording.mp4").unlink(), "data/recording.mp4: missing"),
        (lambda: (TRIAL / "data/added").touch(), "data/added: not covered by the seal"),
        (lambda: (TRIAL / "verdicts/1/seal.json").write_text("{}"), "it is not a seal"),
        (lambda: shutil.copy("jobs/job/trials/other/1/verdicts/1/seal.json", RESULT.parent), "another trial"),
        (
            lambda: shutil.copy(
                seal(write_job(Path("x"), [verdict("a", 1)])) / "seals/0.json", "jobs/job/seals"
            ),
            "not signed by the key of",
        ),
    ],
)
def test_a_change_breaks_the_seal(job, change, problem):
    assert "seal intact" in render()
    change()
    assert "seal broken" in (page := render()) and problem in page


def test_a_report_does_not_vouch_for_evidence_that_it_did_not_hash(job):
    page = write_html(Report.of(job)).with_name("trial-0-1-1.html").read_text()

    assert "verdict signed" in page and "were not hashed" in page and "seal intact" not in page
    assert 'href="../trials/task/1/data/agent.log"' in page
    assert 'href="../trials/task/1/data/page.html"' not in page


@pytest.mark.parametrize(
    "junk",
    [b'{"type": "cli', b"\xff\xfe[", b"[]\nnull\n7", b"[" * 100_000, b'{"timestamp": NaN}'],
    ids=range(5),
)
def test_damaged_evidence_is_named_and_the_rest_is_shown(job, junk):
    for path in TRIAL.glob("data/*.json*"):
        path.write_bytes(path.read_bytes() + junk)

    page = render()

    for name in (
        "actions.jsonl",
        "requests.jsonl",
        "agent-messages.jsonl",
        "spans.jsonl",
        "interception.json",
    ):
        assert f"data/{name} could not be read" in page
    assert "<b>click</b>" in page


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("job.json", "{"),
        ("trials/task/1/verdicts/1/result.json", "{"),
        ("trials/task/1/verdicts/1/result.json", '{"task_id": "unplanned", "attempt": 1}'),
        ("trials/task/1/verdicts/1/result.json", '{"task_id": "task", "attempt": 1, "score": NaN}'),
    ],
)
def test_a_damaged_job_is_named_and_hides_no_other(job, name, text):
    shutil.copytree(job, "jobs/sound")
    (job / name).write_text(text)

    assert "cannot be read" in (index := render("index.html")) and "<b>sound</b>" in index
    assert "job cannot be read" in render("job-{}.html")
    assert str(Path.cwd()) not in index


def test_a_job_with_no_verdict_has_pages_and_no_figure(job):
    shutil.copytree(job, "jobs/sound")
    shutil.rmtree(job / "trials")

    assert "nothing is scored" in (page := render("job-{}.html")) and "0.000" not in page
    assert "has left no evidence yet" in render()
    assert "2 to go" in render("index.html")
    assert "nothing to compare" in render(f"compare-{{}}-{key_of(Path('jobs/sound'))}.html")


def test_a_public_bundle_is_no_broken_job(job):
    shutil.rmtree(job / "inputs")
    shutil.rmtree(TRIAL / "data")
    (job / WITHHELD).write_text("{}")

    assert "verdict signed" in (page := render()) and "files of evidence are withheld" in page
    (TRIAL / "manifest.json").unlink()
    assert "seal broken" in render()


def test_a_finished_job_is_read_again_once_it_is_regraded(job):
    os.utime(job / "seals", (0, 1))
    jobs = Catalogue([job])
    assert jobs.jobs()[0].report.summary["mean_score"] == 0.5

    regraded = shutil.copytree(RESULT.parent, TRIAL / "verdicts/2")
    (regraded / RESULT.name).write_text(RESULT.read_text().replace("1.0", "0.5"))
    (job / "seals/1.json").touch()

    assert eventually(lambda: jobs.jobs()[0].report.summary["mean_score"] == 0.25)


def test_a_rerun_is_shown_in_place_of_the_run_before(job):
    shutil.copytree(TRIAL, rerun := TRIAL.with_name("1-retry1"))
    (rerun / "data/agent.log").write_text("the second time")

    assert "rerun 1" in (page := render()) and "the second time" in page


def test_a_reported_trace_stands_in_for_the_models_messages(job):
    (TRIAL / "data/agent-messages.jsonl").write_text("")
    events = [
        {"type": "tool_call", "tool": "search", "args": {}},
        {"type": "assistant_message", "text": "Found."},
    ]
    (TRIAL / "data/trace.json").write_text(json.dumps({"events": events}))

    assert "<b>search</b>" in (page := render()) and "<b>assistant</b><span>Found.</span>" in page


def test_huge_logs_are_cut_and_say_so(job, monkeypatch):
    count = timeline.MAX_EVENTS + 5
    write_lines(TRIAL / "data/requests.jsonl", *(request(n / 1000, f"/{n}") for n in range(count)))
    write_lines(TRIAL / "data/actions.jsonl", *[action(1, "input", value="x" * (formats.MAX_TEXT + 7))] * 30)
    (TRIAL / "data/agent.log").write_text("y" * evidence.MAX_OUTPUT_BYTES + "the end")
    monkeypatch.setattr(evidence, "MAX_LOG_BYTES", 200_000)

    page = render()

    assert "the first 1,000 of 1,005 events" in page and "<b>blocked POST</b>" in page
    assert "MB of data/actions.jsonl are shown" in page and "could not be read" not in page
    assert "[cut after 10,000 characters" in page
    assert "the first 7 bytes are left out" in page and "the end" in page


def test_a_deep_body_or_an_odd_file_name_does_not_stop_a_report(job):
    line = json.dumps(request(1, "/deep") | {"body": "BODY"}).replace('"BODY"', "[" * 800 + "]" * 800)
    (TRIAL / "data/requests.jsonl").write_text(line)
    (TRIAL / "data" / os.fsdecode(b"\xff.log")).touch()

    page = write_html(Report.of(job)).with_name("trial-0-1-1.html").read_text()

    assert "[cut after 10,000 characters" in page and 'data/%FF.log"' in page


def test_a_large_report_has_pages_for_the_failures_first_and_no_dead_link(monkeypatch):
    job = write_job(Path("job"), [verdict(f"t{n}", n != 3) for n in range(6)])
    assert len(list(write_html(Report.of(job)).parent.glob("trial-*"))) == 6
    monkeypatch.setattr(static, "MAX_WHOLE_REPORT", 5)
    monkeypatch.setattr(static, "LARGE_REPORT_PAGES", 2)
    monkeypatch.setattr(grid, "MAX_CELLS", 5)

    index = write_html(Report.of(job))

    written = {path.name for path in index.parent.glob("trial-*")}
    linked = {
        name
        for page in index.parent.glob("*.html")
        for name in re.findall(r"trial-[\d-]+\.html", page.read_text())
    }
    assert written == linked == {"trial-0-1-1.html", "trial-0-4-1.html"}
    assert "2 trials have a page" in index.read_text() and "cut after its first 5 tasks" in index.read_text()


def test_a_slow_job_is_read_behind_the_pages(job, monkeypatch):
    monkeypatch.setattr(catalogue, "_QUICK_SECONDS", 0)
    TRIAL.rename("aside")
    jobs = Catalogue([job])
    assert jobs.jobs()[0].pending == 1

    Path("aside").rename(TRIAL)

    assert jobs.jobs()[0].pending == 1
    assert eventually(lambda: jobs.jobs()[0].pending == 0)
