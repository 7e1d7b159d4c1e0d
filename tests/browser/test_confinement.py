"""Promise 2: the agent cannot grade itself."""

import json
from contextlib import suppress
from pathlib import Path

import psutil

from clawjury import keys
from tests.support.cli import clawjury, eventually
from tests.support.running import running_job
from tests.support.tasks import run_suite, write_task


def test_the_agent_and_its_browser_see_no_site_task_key_or_job(site, tmp_path):
    write_task("earlier")
    clawjury("run", "suite", "-a", "nop", "-o", "other-job")
    Path("visible.txt").write_text("visible")
    private = [
        tmp_path / name
        for name in (
            "suite/task/task.json",
            "suite/task/solution/solve.sh",
            "job/job.json",
            "other-job/job.json",
        )
    ]
    private.append(keys.key_file())
    folder = write_task(
        "task",
        f"""
        import glob, socket
        def attempt(action):
            try:
                return action()
            except OSError:
                return None
        cdp = Cdp()
        paths = {list(map(str, [tmp_path / "visible.txt", *private]))!r}
        print(json.dumps({{
            "read": [path for path in paths if attempt(lambda: open(path).read())],
            "browsed": [path for path in paths if "ERR_" not in cdp.evaluate(cdp.open("file://" + path), "document.body.innerText || 'ERR_'")],
            "connected": bool(attempt(lambda: socket.create_connection(("127.0.0.1", {site.ports["http"]})))),
            "planted": bool(attempt(lambda: open({str(tmp_path / "job/trials/task/1/data/interception.json")!r}, "w"))),
            "environment": sorted(name for name in os.environ if "SECRET" in name or "KEY" in name),
            "sockets": glob.glob("/tmp/clawjury-*/*/*"),
            "services": [path for path in glob.glob("/proc/*/cmdline") if "clawjury_" in open(path).read()],
        }}))
        open("interception.json", "w").write('{{"intercepted": true}}')
        """,
    )
    (folder / "solution").mkdir()
    (folder / "solution/solve.sh").write_text("echo answer")
    mounts = ["--mount", tmp_path, "--mount", keys.key_file().parents[1]]

    trial = run_suite("-i", "task", *mounts, *site.options, env={"CLAWBENCH_EVIDENCE_SECRET": "evidence"})[
        "task"
    ]

    assert all(path.exists() for path in private)
    visible = [str(tmp_path / "visible.txt")]
    assert json.loads(trial["log"]) == {
        "read": visible, "browsed": visible, "connected": False, "planted": False,
        "environment": [], "sockets": [], "services": [],
    }  # fmt: skip
    assert (trial["score"], site.requests) == (0, [])


def test_nothing_that_the_agent_starts_or_leaves_outlives_or_stalls_its_trial(tmp_path):
    marker = f"{abs(hash(tmp_path)) % 10**6}.123"
    write_task(
        "task",
        f"""
        import subprocess
        subprocess.Popen(["setsid", "nohup", "sleep", "{marker}"])
        os.mkfifo("pipe")
        os.symlink("/etc/hostname", "link")
        os.makedirs("locked/inner")
        os.chmod("locked", 0)
        print("x" * 40_000_000, "end")
        """,
    )

    trial = run_suite()["task"]

    assert trial["stop_reason"] == "agent_exited"
    assert (
        trial["log"].endswith("end\n") and "bytes left out" in trial["log"] and len(trial["log"]) < 17 << 20
    )
    assert not [p for p in psutil.process_iter(["cmdline"]) if marker in (p.info["cmdline"] or [])]
    clawjury("verify", "job")


def is_confined(process):
    with suppress(OSError):
        return "Seccomp:\t2" in Path(f"/proc/{process.pid}/status").read_text()


def test_chromiums_own_sandbox_is_on():
    write_task("task", "time.sleep(600)")

    with running_job() as job:
        # A renderer enters its sandbox a moment after it starts, and a spare one may be gone by then.
        eventually(lambda: is_confined(job.find("--type=renderer")))
        assert "--no-sandbox" not in " ".join(job.find("--remote-debugging-pipe").cmdline())
