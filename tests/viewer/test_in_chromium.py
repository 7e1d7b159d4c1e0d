"""The pages as a user meets them: served, exported, and while a job runs."""

import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from clawjury.chromium import find_chromium
from clawjury.v1.trial_pb2 import Check
from clawjury.viewer.catalogue import key_of
from tests.support.cli import clawjury, eventually
from tests.support.jobs import verdict, write_job
from tests.support.viewer import action, seal, viewing, write_lines, write_recording

MARKUP = "'\"><img src=x onerror=alert(1)><script>alert(2)<\\script>{{7*7}}"
DOMAIN = MARKUP[:30]
ODD_TASK = f"a#?%41{MARKUP}"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """`new` fixes the odd task and one attempt at `flaky`, and has no score for `outage`."""
    folder = tmp_path_factory.mktemp("jobs")
    for name, odd, flaky, outage in (("new", 1, 1, None), ("old", 0, 0, 1)):
        checks = [Check(name=MARKUP, passed=bool(odd), detail=f"because {MARKUP}")]
        told = {"checks": checks, "audit": checks, "caveats": [MARKUP], "labels": {"domain": DOMAIN}}
        verdicts = [
            *(verdict(ODD_TASK, odd, n, "browser", detail=MARKUP, **told) for n in (1, 2)),
            *(verdict("flaky", s, n, "browser", labels={"domain": DOMAIN}) for n, s in ((1, flaky), (2, 0))),
            *(verdict("outage", outage, n, "browser", labels={"domain": "mail"}) for n in (1, 2)),
        ]
        job = write_job(folder / name, verdicts, MARKUP, MARKUP, f"{name}{MARKUP}", MARKUP)
        write_recording(job / "trials" / ODD_TASK / "1", MARKUP)
        seal(job)
    return folder


@pytest.fixture(scope="module")
def served(jobs):
    with viewing(jobs) as url:
        yield url


@pytest.fixture(scope="module")
def exported(jobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    assert clawjury("view", jobs, "--export", folder).stdout.strip() == str(folder / "index.html")
    return folder


@contextmanager
def hosting(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{host.server_port}/"
        finally:
            host.shutdown()


@pytest.fixture
def as_files(exported):
    return f"{exported.as_uri()}/"


@pytest.fixture
def hosted(exported):
    with hosting(exported.parent) as url:
        yield f"{url}{exported.name}/"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium().program)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield page
    page.close()
    assert faults == []


def odd_trial(job):
    return f"trial-{key_of(job)}-1-1.html"


def video_time(page):
    video = page.locator("video")
    eventually(lambda: video.evaluate("video => video.readyState > 1 && !video.seeking"))
    return video.evaluate("video => video.currentTime")


@pytest.mark.parametrize("form", ["served", "as_files", "hosted"])
def test_every_page_is_reached_by_clicks_and_keeps_markup_as_text(page, form, request):
    def is_text(within=page):
        expect(within.locator("main")).to_contain_text(MARKUP)
        assert within.locator("main img, main script, [href^=javascript]").count() == 0

    page.goto(f"{request.getfixturevalue(form)}index.html")
    is_text()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#flipped")).to_contain_text("broken")
    is_text()
    page.get_by_role("link", name="Side by side").click()
    for side, outcome in (("First trial", "passed 1.00"), ("Second trial", "failed 0.00")):
        frame = page.frame_locator(f"[title='{side}']")
        expect(frame.locator("h1")).to_contain_text(outcome)
        is_text(frame)
    page.get_by_role("link", name="clawjury").click()
    page.get_by_role("link", name="old", exact=True).first.click()
    expect(page.locator("h1")).to_have_text("old")
    is_text()
    page.locator(".cell").first.click()
    for part in ("#reason", "#blocked", "#checks", "#audit", "#spans", "#events"):
        expect(page.locator(part)).to_contain_text(MARKUP)
    is_text()
    expect(page.locator(".byline")).to_contain_text("seal intact")
    eventually(lambda: page.locator("video").evaluate("video => video.duration"))
    page.get_by_role("link", name="data/page.html").click()
    expect(page.locator("body")).to_have_text(MARKUP)


def test_video_events_and_playhead_share_one_clock(page, served, jobs):
    page.goto(served + odd_trial(jobs / "new"))
    titles, current = page.locator(".event:visible summary b"), page.locator(".current summary b")
    expect(titles).to_have_text(["GET", "pageLoad", "assistant", "press", "click", "blocked POST"])

    page.locator(".event.model summary").first.click()
    assert video_time(page) == 3
    page.keyboard.press("j")
    expect(current).to_have_text("press")
    page.keyboard.press("j")
    assert (video_time(page), page.locator("#clock").input_value()) == (4, "4")
    page.locator("video").evaluate("video => video.currentTime = 0.75")
    expect(current).to_have_text("GET")
    page.keyboard.press("b")
    expect(current).to_have_text("blocked POST")

    page.get_by_label("Assets").check()
    page.get_by_label("Model").uncheck()
    expect(titles).to_have_text(["GET", "pageLoad", "GET", "click", "blocked POST"])


@pytest.mark.parametrize("form", ["served", "as_files"])
def test_two_trials_side_by_side_share_the_clock(page, jobs, form, request):
    page.goto(f"{request.getfixturevalue(form)}side.html#{odd_trial(jobs / 'new')},{odd_trial(jobs / 'old')}")
    first, second = (page.frame_locator(f"[title='{side} trial']") for side in ("First", "Second"))
    for side in (first, second):
        expect(side.locator(".current summary b")).to_have_text("pageLoad")

    first.locator(".event.action summary").last.click()

    expect(second.locator(".current summary b")).to_have_text("click")
    assert video_time(second) == 4


def test_side_by_side_frames_only_trials(page, served):
    page.goto(f"{served}side.html#index.html,javascript:alert(1)")

    expect(page.locator("#no-pair")).to_be_visible()
    assert {frame.url for frame in page.main_frame.child_frames} <= {"", "about:blank"}


def test_the_grid_is_filtered_and_walked_by_keys(page, served, jobs):
    page.goto(f"{served}job-{key_of(jobs / 'new')}.html")
    tasks = page.locator(".row:visible .task")

    page.get_by_label("Outcome").select_option("unscored")
    expect(tasks).to_have_text(["outage"])
    page.get_by_label("Outcome").select_option("mixed")
    expect(tasks).to_have_text(["flaky"])
    page.get_by_label("Outcome").select_option("")
    page.get_by_label("domain").select_option(DOMAIN)
    expect(tasks).to_have_text([ODD_TASK, "flaky"])
    for key in ("Escape", "/", "F", "l", "Escape", "j", "l", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text("flaky failed 0.00")

    page.go_back()
    expect(page.locator("#count")).to_have_text("1 of 3 tasks")
    for key in "jhxlx":
        page.keyboard.press(key)
    expect(page.frame_locator("[title='First trial']").locator("h1")).to_have_text("flaky passed 1.00")


def test_an_unscored_trial_is_no_zero(page, served, jobs):
    page.goto(f"{served}job-{key_of(jobs / 'new')}.html")

    expect(page.locator(".tile").first).to_contain_text("0.750")
    expect(page.locator(".row", has_text="outage").locator(".cell")).to_have_text(["\N{EN DASH}"] * 2)
    for name in ("mail", "provider failed"):
        row = page.locator("tr", has_text=name)
        expect(row).to_contain_text("unscored")
        assert "0.0" not in row.inner_text() and row.locator("circle").count() == 0
    page.locator(".cell.unscored").first.click()
    expect(page.locator("h1")).to_have_text("outage unscored")


def test_the_theme_follows_the_system_until_it_is_chosen(page, served):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    page.goto(served)
    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.keyboard.press("t")
    page.reload()
    assert background() == light


def test_pages_follow_a_job_as_it_runs(page, browser):
    finished = write_job(Path("finished"), [verdict("early", 1), verdict("late", 0.5)])
    running = shutil.copytree(finished, "running", ignore=shutil.ignore_patterns("late"))
    Path("jobs").mkdir()
    with viewing() as url:
        page.goto(url)
        expect(page.locator("main")).to_contain_text("No jobs yet")
        job = Path(running).rename("jobs/job")
        page.get_by_role("link", name="job", exact=True).click()
        expect(page.locator("#progress")).to_contain_text("1 of 2 trials have no verdict yet")
        expect(page.locator("#count")).to_have_text("2 tasks")
        page.get_by_role("searchbox").fill("lat")
        write_lines(job / "trials/late/1/data/actions.jsonl", action(1, "click"))
        trial = browser.new_page()
        trial.goto(f"{url}trial-{key_of(job)}-2-1.html")
        expect(trial.locator(".event")).to_have_count(1)

        (finished / "trials/late/1/verdicts").rename(job / "trials/late/1/verdicts")

        expect(page.locator(".cell:visible")).to_have_text(["0.50"])
        expect(page.get_by_role("searchbox")).to_be_focused()
        expect(trial.locator("h1")).to_have_text("late failed 0.50")
        trial.close()
    expect(page.locator("#live")).to_have_text("the viewer has stopped")


def test_another_site_reads_nothing_even_with_the_token(page, served, jobs):
    Path("index.html").write_text("<title>Another site</title>")
    result = f"{served}files/{key_of(jobs / 'new')}/trials/flaky/1/verdicts/1/result.json"
    reach = """async url => [
        await fetch(url).then(() => 'read', () => 'refused'),
        await new Promise(done => document.head.append(Object.assign(
            document.createElement('script'), {src: url, onload: () => done('read'), onerror: () => done('refused')}))),
    ]"""
    with hosting(Path.cwd()) as other:
        page.goto(other)
        for url in (served, f"{served}shell.js", result):
            assert page.evaluate(reach, url) == ["refused", "refused"]
