"""Who the viewer answers, and with which files."""

from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from clawjury.viewer.catalogue import key_of
from tests.support.cli import clawjury
from tests.support.jobs import verdict, write_job
from tests.support.viewer import viewing

PRIVATE = "not for the viewer"


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    job = write_job(tmp_path_factory.mktemp("jobs") / "job", [verdict("task", 1), verdict("linked", 1)])
    write_job(job.with_name("unnamed"), [verdict("task", 1)])
    (outside := job.with_name("outside")).mkdir()
    (outside / "agent.log").write_text(PRIVATE)
    (data := job / "trials/task/1/data").mkdir()
    (data / "page.svg").write_text("<svg onload=alert(1)>")
    (data / "agent.log").symlink_to(outside / "agent.log")
    (job / "trials/linked/1/data").symlink_to(outside)
    return job


@pytest.fixture(scope="module")
def get(job):
    def get(path="", token=None, method="GET", **headers):
        connection = HTTPConnection(url.netloc)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request(method, (url.path if token is None else token) + path, headers=named)
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    with viewing(job) as printed:
        url = urlsplit(printed)
        assert url.hostname == "127.0.0.1"
        yield get


@pytest.mark.parametrize(
    "options",
    [
        {"token": "/"},
        {"token": "/guess/"},
        {"token": "/%FF%C3%A9/"},
        {"Host": "rebound.test"},
        {"Host": "127.0.0.1.rebound.test"},
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site", "Sec_Fetch_Dest": "iframe"},
    ],
)
def test_only_the_users_own_tab_is_answered(get, options):
    assert get(**options).status == 403


def test_a_page_may_load_nothing_foreign_and_shares_nothing(get):
    page = get(Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document")

    assert page.status == 200
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "frame-ancestors 'self'" in policy and "unsafe" not in policy
    assert page.getheader("Referrer-Policy") == "no-referrer"
    assert page.getheader("Access-Control-Allow-Origin") is None
    assert get(method="POST").status == 405


def test_evidence_is_served_inert_and_in_ranges(get, job):
    file = get(f"files/{key_of(job)}/trials/task/1/data/page.svg", Range="bytes=0-3")

    assert (file.status, file.text) == (206, "<svg")
    assert file.getheader("Content-Type") == "text/plain; charset=utf-8"
    assert file.getheader("X-Content-Type-Options") == "nosniff"
    assert file.getheader("Content-Security-Policy").startswith("sandbox")


@pytest.mark.parametrize(
    "path",
    [
        "files/{job}/trials/../../outside/agent.log",
        "files/{job}/trials/%2e%2e/%2e%2e%2foutside/agent.log",
        "files/{job}/trials/task/1/data/agent.log",
        "files/{job}/trials/linked/1/data/agent.log",
        "files/{job}/trials/task/1/data",
        "files/{job}/trials/%00",
        "files/{job}/trials/" + "x" * 300,
        "files/{job}/job.json",
        "files/{other}/trials/task/1/verdicts/1/result.json",
        "job-{other}.html",
        "trial-{job}-3-1.html",
        "trial-{job}-0-0.html",
        "trial-{job}-x-1.html",
        "compare-{job}.html",
    ],
)
def test_nothing_but_the_named_jobs_evidence_is_served(get, job, path):
    assert get(path.format(job=key_of(job), other=key_of(job.with_name("unnamed")))).status == 404


def test_a_link_in_a_job_reaches_no_page_or_export(job):
    clawjury("view", job, "--export", "site")

    assert len(list(Path("site").glob("trial-*.html"))) == 2
    assert not any(PRIVATE in path.read_text() for path in Path("site").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "jobs: not a job or a folder of jobs"),
        (["full", "--export", "site"], "there is no job to export"),
        (["full", "--export", "full"], "full exists and is not empty"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    Path("full").mkdir()
    Path("full/file").touch()

    assert complaint in clawjury("view", *arguments, status=2).stderr
    assert not Path("site").exists()
