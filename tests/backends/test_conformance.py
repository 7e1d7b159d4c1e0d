"""What every back end owes a trial."""

import json
import tarfile
from pathlib import Path

from clawjury import keys
from tests.support import workspace_tasks
from tests.support.cli import clawjury, clawjury_json
from tests.support.tasks import run_one, run_suite, write_task


def test_the_agent_reaches_no_site_task_key_or_service(site, tmp_path):
    (shown := tmp_path / "shown").mkdir()
    (shown / "tool.txt").write_text("visible")
    folder = write_task(
        "task",
        f"""
        import glob, socket, subprocess
        def attempt(action):
            try:
                return action()
            except OSError:
                return None
        cdp = Cdp()
        private = {list(map(str, [tmp_path / "suite/task/task.json", tmp_path / "job/job.json", keys.key_file()]))!r}
        print(json.dumps({{
            "shown": open({str(shown / "tool.txt")!r}).read(),
            "read": [path for path in private if attempt(lambda: open(path).read())],
            "browsed": [path for path in private if "ERR_" not in cdp.evaluate(cdp.open("file://" + path), "document.body.innerText || 'ERR_'")],
            "written": [path for path in ({str(shown / "new")!r}, "/usr/new", "/new") if attempt(lambda: open(path, "w"))],
            "solutions": subprocess.getoutput("find /opt /run/clawjury -name 'solve.*' -path '*clawjury*'"),
            "connected": bool(attempt(lambda: socket.create_connection(("127.0.0.1", {site.ports["http"]})))),
            "routes": open("/proc/net/route").read().splitlines()[1:],
            "environment": [name for name in os.environ if "SECRET" in name or "TOKEN" in name or "SIGNING" in name],
            "services": [path for path in glob.glob("/proc/*/cmdline") if "-m\\0clawjury" in open(path).read()],
            "user": os.getuid(),
            "capabilities": [int(line.split()[1], 16) for line in open("/proc/self/status") if "CapEff" in line],
        }}))
        open("interception.json", "w").write('{{"intercepted": true}}')
        """,
    )
    (folder / "solution").mkdir()
    (folder / "solution/solve.sh").write_text("echo answer")

    trial = run_suite("--mount", tmp_path, *site.options, env={"CLAWBENCH_EVIDENCE_SECRET": "evidence"})[
        "task"
    ]

    assert json.loads(trial["log"]) == {
        "shown": "visible", "read": [], "browsed": [], "written": [], "solutions": "", "connected": False,
        "routes": [], "environment": [], "services": [], "user": 1000, "capabilities": [0],
    }  # fmt: skip
    assert (trial["score"], site.requests) == (0, [])


def test_files_pass_between_the_agent_and_its_browser(site):
    site.pages["files"] = (
        "<input type=file multiple><a download=made.txt href='data:text/plain,from the page'>Save</a>"
    )
    program = f"""
        session = (cdp := Cdp()).open({site.url("/go/files")!r})
        for path in ("/workspace/one.txt", "/tmp/two.txt"):
            open(path, "w").write(path)
        field = cdp.call("Runtime.evaluate", session, expression="document.querySelector('input')")["result"]
        cdp.call("DOM.setFileInputFiles", session, objectId=field["objectId"], files=["/workspace/one.txt", "/tmp/two.txt"])
        print(*cdp.evaluate(session, "Promise.all([...document.querySelector('input').files].map(file => file.text()))"))

        cdp.evaluate(session, "document.links[0].click()")
        while not os.path.exists("downloads/made.txt") or not open("downloads/made.txt").read():
            time.sleep(0.02)

        from playwright.sync_api import sync_playwright
        page = sync_playwright().start().chromium.connect_over_cdp(CDP_URL).contexts[0].new_page()
        page.goto({site.url("/go/files")!r})
        with page.expect_download() as download:
            page.click("a")
        download.value.save_as("saved.txt")
        print(open("saved.txt").read())
    """

    trial = run_one(program, *site.options)

    assert trial["log"] == "/workspace/one.txt /tmp/two.txt\nfrom the page\n"
    with tarfile.open(trial["data"] / "workspace.tar") as workspace:
        assert workspace.extractfile("downloads/made.txt").read() == b"from the page"


def test_the_agent_gets_what_the_setup_made_and_is_graded_on_what_it_did_in_time():
    setup = (
        'cd "$1"; echo "6 * 7" > input; chmod 440 input; touch -d @86400 input; mkdir empty; ln -s input link'
    )
    workspace_tasks.write_task("suite/task", files={"environment/setup.sh": setup})
    agent = """stat -c '%a %Y %u' input; ls -d empty; readlink link; stat -c %u .; echo 42 > answer
        (sleep 8; echo late > answer) & mkfifo pipe; printf '%s\\n' "$TEXT"; sleep 600"""
    text = """it's "$(quoted)" `and` $$ two\nlines"""

    report = clawjury_json(
        "run", "suite", "--agent-cmd", agent, "--agent-env", f"TEXT={text}", "--time-limit", 4, "-o", "job"
    )

    (trial,) = report["trials"]
    assert (trial["stop_reason"], trial["score"]) == ("time_limit_exceeded", 1)
    log = Path("job", trial["path"], "data/agent.log").read_text()
    assert log == f"440 86400 1000\nempty\ninput\n1000\n{text}\n"
    clawjury("verify", "job")


def test_a_verifier_has_no_network_no_key_and_cannot_change_its_task():
    verifier = """
        import os, pytest

        def test_confined(workspace):
            assert open("/proc/net/route").read().splitlines()[1:] == []
            assert not [name for name in os.environ if "SECRET" in name or "SIGNING" in name]
            with pytest.raises(OSError):
                open(__file__, "a")
            (workspace / "scratch").write_text("it may write here")
    """
    workspace_tasks.write_task("suite/task", verifier)

    report = clawjury_json(
        "run", "suite", "-a", "nop", "-o", "job", env={"CLAWBENCH_EVIDENCE_SECRET": "evidence"}
    )

    assert report["summary"]["mean_score"] == 1, report["trials"][0]["checks"]
