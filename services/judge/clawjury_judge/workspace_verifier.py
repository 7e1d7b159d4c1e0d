"""The runner's script that runs a workspace task's verifier. It imports nothing of clawjury.

pytest is configured once, and each call forks from its collection hook. No workspace is in sight until then,
so none can give pytest a setting or a plugin.
"""

import linecache
import os
import shutil
import sys
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

_WORKSPACE, _VERIFIER = "/workspace", "/task/verifier"
_UNUSED_PLUGINS = (
    "assertion", "cacheprovider", "debugging", "doctest", "faulthandler", "junitxml", "logging", "pastebin",
    "setuponly", "setupplan", "stepwise", "terminal", "threadexception", "unraisableexception", "warnings",
)  # fmt: skip
_OPTIONS = ["-s", "-c", os.devnull, "--rootdir=/tmp", "--confcutdir=/tmp"]
_OPTIONS += [f"-pno:{name}" for name in _UNUSED_PLUGINS]
_REHEARSAL = """
import csv, datetime, importlib.util, json, subprocess, pytest

@pytest.fixture
def text(workspace):
    return json.loads("[]"), list(csv.DictReader(["a", "b"])), b"a".decode("utf-8-sig")

@pytest.mark.parametrize("number", range(8))
def test_one(text, number):
    assert number % 2
"""
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn")


def _in_workspace(path: object) -> bool:
    return f"{os.path.abspath(str(path))}/".startswith((f"{_WORKSPACE}/", "/task/workspace/"))


class _Watch:
    """Says when the agent's code is about to run, on a pipe, from which that code cannot take it back."""

    def __init__(self, pipe: int, planted: list[str]) -> None:
        self._pipe, self._planted = pipe, planted
        self._modules = {Path(name).name.partition(".")[0] for name in planted}
        self.said: set[str] = set()
        self.missing_program = ""

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            source, caller = arguments[0].co_filename, sys._getframe(1).f_code.co_filename
            if (_in_workspace(source) and not source.startswith("<")) or caller.startswith(_VERIFIER):
                self._say("imported")
        elif event in _STARTS_A_PROGRAM:
            name = os.fsdecode(arguments[0])
            if event == "subprocess.Popen" and not self.said and "/" not in name and not shutil.which(name):
                self.missing_program = name
            self._say("started")
            self._remove_planted()
        elif event == "import" and arguments[0] in self._modules and any(map(_in_workspace, sys.path)):
            self._remove_planted()

    def _say(self, word: str) -> None:
        if word not in self.said:
            self.said.add(word)
            os.write(self._pipe, f"{word}\n".encode())

    def _remove_planted(self) -> None:
        """Only once they could take effect: until then they are plain files, which tests may count."""
        while self._planted:
            self._say("removed")
            path = Path(_WORKSPACE, self._planted.pop())
            with suppress(OSError):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


class _Plugin:
    """Offers what claw-bench's conftest.py does, and records outcomes."""

    session: pytest.Session
    watch: _Watch | None = None

    def __init__(self, serve: Callable[[], None] | None) -> None:
        self._serve = serve
        self.outcomes: dict[pytest.Item, tuple[str, str]] = {}
        self.load_error = self.fault = ""

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        self._parser = parser

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "weight(n): what the test is worth")
        config.option.workspace = _WORKSPACE

    def pytest_collection(self, session: pytest.Session) -> None:
        self.session = session
        if self._serve:
            self._serve()

    def pytest_pycollect_makemodule(self) -> None:
        # This late, because the task's own conftest.py may add the option.
        if self.session.config.getoption("--workspace", None) is None:
            self._parser.addoption("--workspace")

    @pytest.fixture
    def workspace(self) -> Path:
        return Path(_WORKSPACE)

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed and (caught := report.call.excinfo):
            # pytest wraps what went wrong in an import.
            error = getattr(caught.value, "cause", None) or caught.value.__cause__ or caught.value
            self.load_error = self._explain(error, (ImportError, SyntaxError, NameError))
        return report

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        """In place of pytest's own, which spends more on a traceback than most tests take."""
        error = call.excinfo.value if call.excinfo else None
        outcome: Any = (
            "skipped" if isinstance(error, pytest.skip.Exception) else "failed" if error else "passed"
        )
        detail = self._explain(error, (ModuleNotFoundError,)) if error else ""
        assert call.when != "collect"
        return pytest.TestReport(item.nodeid, ("", 0, ""), {}, outcome, ("", 0, detail), call.when, item=item)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            outcome = "errored" if report.failed and report.when != "call" else report.outcome
            detail = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
            if report.when != "teardown" or self.outcomes.get(report.item, ("passed",))[0] == "passed":
                self.outcomes[report.item] = (outcome, detail)

    def _explain(self, error: BaseException, faults: tuple[type[Exception], ...]) -> str:
        """Describes an error, and notes one of `faults` as the task's if no workspace can have caused it."""
        places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        own = [place for place in places if place[0].startswith(_VERIFIER)]
        message = str(error) or (linecache.getline(*own[-1]).strip() if own else "")
        text = f"{type(error).__name__}: {message}"[:500]
        if self.watch and "imported" not in self.watch.said and isinstance(error, faults):
            if isinstance(error, SyntaxError):
                is_ours = str(error.filename).startswith(_VERIFIER)
            else:
                is_ours = not isinstance(error, ImportError) or not any(map(_in_workspace, sys.path))
            self.fault = self.fault or text * is_ours
        return text


def warm(serve: Callable[[], None]) -> None:
    global _plugin
    # pytest imports and compiles much on its first run.
    (rehearsal := Path("/tmp/test_rehearsal.py")).write_text(_REHEARSAL)
    pytest.main([*_OPTIONS, str(rehearsal)], [_Plugin(None)])
    sys.path.remove("/tmp")
    _plugin = _Plugin(serve)
    pytest.main(_OPTIONS, [_plugin])


def main(request: dict[str, Any]) -> dict[str, Any]:
    pipe, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    for number in (1, 2):
        os.dup2(nowhere, number)
    _plugin.watch = watch = _Watch(pipe, request["planted"])
    sys.addaudithook(watch.on_event)
    session = _plugin.session
    with suppress(pytest.UsageError):  # The file did not load, and the plugin knows why.
        session.perform_collect([f"{_VERIFIER}/test_output.py"])
    items = [] if _plugin.load_error else session.items
    # Before any test runs, since the agent's code can reach the markers.
    tests = [{"name": _name(item), "weight": _weight(item)} for item in items]
    for item, following in zip(items, [*items[1:], None], strict=False):
        session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
    for test, item in zip(tests, items, strict=True):
        test["outcome"], test["detail"] = _plugin.outcomes.get(item, ("errored", "did not run"))
    missing = watch.missing_program and f"the program {watch.missing_program} is not installed"
    empty = "" if tests or _plugin.load_error else "it holds no test"
    return {"tests": tests, "load_error": _plugin.load_error, "fault": _plugin.fault or missing or empty}


def _name(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[2]


def _weight(item: pytest.Item) -> Any:
    marker = item.get_closest_marker("weight")
    given = [*marker.args, *marker.kwargs.values()] if marker else []
    return None if not given else given[0] if isinstance(given[0], int | float) else str(given[0])


_plugin: _Plugin
