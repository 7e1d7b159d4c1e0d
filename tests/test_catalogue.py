"""`suite add`, against a stand-in on the loopback."""

import shutil
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from clawjury.suites import catalogue
from tests.support.cli import clawjury, clawjury_json
from tests.support.workspace_tasks import write_files, write_task


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def mirror(tmp_path):
    write_task("served/top/tasks/math/sum")
    shutil.make_archive("served/suite", "gztar", "served", "top")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def added():
    return [suite["name"] for suite in clawjury_json("suite", "list")["suites"] if suite["added"]]


def test_an_added_suite_goes_by_its_name(mirror):
    assert "run `clawjury suite add claw-bench`" in clawjury("suite", "show", "claw-bench", status=2).stderr
    entry = replace(catalogue.ENTRIES["claw-bench"], digest=catalogue.digest_of_tree(Path("served/top")))
    progress = []

    catalogue.add(entry, f"{mirror}/suite.tar.gz", lambda *sizes: progress.append(sizes))
    assert progress[-1] == (Path("served/suite.tar.gz").stat().st_size,) * 2
    assert added() == ["demo", "claw-bench"]
    assert [task["id"] for task in clawjury_json("suite", "show", "claw-bench/tasks/math")["tasks"]] == [
        "sum"
    ]


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("suite.tar.gz", "not the pinned"), ("gone", "404"), ("top/tasks/math/sum/task.toml", "damaged")],
)
def test_anything_but_the_pinned_files_is_refused_and_leaves_nothing(mirror, name, complaint):
    done = clawjury("suite", "add", "claw-bench", "--from", f"{mirror}/{name}", status=2)
    assert complaint in done.stderr
    assert list(Path("cache/clawjury/suites").iterdir()) == []


def test_of_the_wheel_only_tasks_and_persona_are_read(monkeypatch):
    wanted = {
        "_bundled/test-cases/v2/a/task.json": "{}",
        "runtime/shared/alex_green_personal_info.json": "{}",
    }
    Path("index").mkdir()
    with zipfile.ZipFile(wheel := Path("index/clawbench_eval-0.11.0-py3-none-any.whl"), "w") as packed:
        for name, text in {**wanted, "_bundled/.env": "PASSWORD=abc", "cli.py": ""}.items():
            packed.writestr(f"clawbench/{name}", text)
        about = "clawbench_eval-0.11.0.dist-info"
        packed.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: clawbench-eval\nVersion: 0.11.0\n")
        packed.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\n")
    # Reading this member would now fail its checksum.
    wheel.write_bytes(wheel.read_bytes().replace(b"PASSWORD=abc", b"PASSWORD=xyz"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel.parent.absolute()))
    entry = replace(
        catalogue.ENTRIES["clawbench"], digest=catalogue.digest_of_tree(write_files("want", wanted))
    )

    catalogue.add(entry, None, print)
    kept = {str(path.relative_to(entry.folder)) for path in entry.folder.rglob("*") if path.is_file()}
    assert kept == set(wanted)
