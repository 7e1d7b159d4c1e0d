"""The command as a user meets it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from clawjury import doctor
from clawjury.chromium import find_chromium
from tests.support.cli import clawjury, clawjury_json, eventually
from tests.support.tasks import run_suite, write_task


def test_the_demo_earns_full_marks_and_doing_nothing_earns_none():
    solved = clawjury_json("demo", "-o", "solved")
    idle = clawjury_json("run", "demo", "-a", "nop")

    assert sum(trial["kind"] == "browser" for trial in solved["trials"]) >= 6
    assert {trial["score"] for trial in solved["trials"]} == {1}
    assert {trial["score"] for trial in idle["trials"]} == {0}
    audits = [check for trial in solved["trials"] if trial["kind"] == "browser" for check in trial["audit"]]
    assert {check["detail"] for check in audits} == {"the site's own page sent it"}
    assert clawjury_json("report", "solved") == solved
    clawjury("verify", "solved")


def test_the_report_plays_the_video_and_keeps_text_as_text(site):
    markup = "<img src=x onerror=document.title='broken'>\x1b[31m[bold]"
    site.pages["odd"] = (
        f"<button onclick=\"fetch('/commit/NAME',{{method:'POST',body:this.innerText.replaceAll('=','')}})\">{markup.replace('<', '&lt;')}"
    )
    write_task(
        f"a#{markup}",
        f"print({markup!r}); page.goto({site.url('/go/odd')!r}); page.click('button')",
        playwright=True,
    )
    run_suite(*site.options)
    assert "\x1b" not in clawjury("report", "job").stdout

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=find_chromium().program).new_page()
        page.goto(Path("job/report/index.html").absolute().as_uri())
        page.locator(".row", has_text="onerror").get_by_role("link").click()
        page.wait_for_url("**/trial-*")
        step = page.locator(".event.action", has=page.locator("summary", has_text="click<img src=x"))
        step.click()
        video = page.locator("video")
        eventually(lambda: video.evaluate("video => video.readyState > 1 && !video.seeking"))

        shown = video.evaluate("video => video.currentTime")
        assert shown == pytest.approx(float(step.get_attribute("data-seconds")), abs=0.01)
        assert page.locator(".event.request", has_text="/commit/odd").count() == 1
        assert f"POST {site.url('/commit/odd')}" in page.inner_text("#blocked")
        assert page.locator("main img").count() == 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ([], "name one agent"),
        (["-a", "gpt"], "no agent is named 'gpt'"),
        (["-a", "nop", "--mount", "absent"], "absent: cannot be mounted"),
        (["-a", "nop", "--mount", "/"], "the sandbox has its own"),
        (["-a", "nop", "--map-host", "shop.test=localhost"], "lacks its port"),
        (["-a", "nop", "--allow-host", "http://shop.test"], "is not HOST"),
        (["-a", "nop", "--ca-cert", "full/file"], "full/file: not a certificate"),
        (["-a", "nop", "--secret", "UNSET_NAME"], "UNSET_NAME has no value"),
        (["-a", "nop", "--signing-key", "full/file"], "full/file: not an unencrypted Ed25519"),
        (["-a", "nop", "-o", "full"], "full exists and is not empty"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(options, complaint):
    Path("full").mkdir()
    Path("full/file").write_text("mine")

    assert complaint in clawjury("run", "demo", *options, status=2).stderr
    assert sorted(map(str, Path().rglob("*"))) == ["full", "full/file"]


def test_a_dry_run_runs_nothing():
    assert clawjury_json("run", "demo", "-a", "nop", "-i", "book-*", "-k", 3, "--dry-run")["trials"] == 3
    assert os.listdir() == []


def test_help_loads_nothing_heavy():
    probe = "import sys, clawjury.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {"grpc", "pydantic", "cryptography", "aiohttp", "google.protobuf"}.isdisjoint(loaded)


def test_doctor_passes_here_and_names_the_fix_for_what_is_missing():
    assert clawjury_json("doctor")["ok"]

    checks = clawjury_json("doctor", env={"PATH": "/nowhere", "CLAWJURY_CHROMIUM": "/nowhere"}, status=1)[
        "checks"
    ]

    fixes = {check["name"]: check["fix"] for check in checks}
    assert "bubblewrap" in fixes["sandbox"] and "chromium" in fixes["chromium"]


def test_doctor_names_ubuntus_apparmor_rule(tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")

    assert "profile bwrap /usr/bin/bwrap flags=(unconfined)" in doctor.namespace_fix(
        "/usr/bin/bwrap", tmp_path
    )


def test_the_python_example_of_the_docs_runs():
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    example = page.partition("```python\n")[2].partition("```")[0]

    assert "Mean score 1.000" in subprocess.check_output([sys.executable, "-c", example], text=True)
