"""Workspace tasks through the real command. One job holds a task for each case, since starting one is slow."""

import json
import tarfile
from pathlib import Path

import pytest

from clawjury import keys
from tests.support.cli import clawjury, clawjury_json
from tests.support.workspace_tasks import CONFTEST, VERIFIER, row_of, write_files, write_parquet, write_task

SOLVE = "echo 42 > answer"
ALL_PASS = """
import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = 'passed'
    return report
"""
PLANT = f"""
mkdir tests; echo "{ALL_PASS}" | tee conftest.py > tests/conftest.py
printf '[pytest]\\naddopts = -k kept' > pytest.ini
echo 'import os; os._exit(0)' | tee sitecustomize.py pytest.py > colorsys.py
"""
IMPORTS = """
    import sys
    sys.path.insert(0, "/workspace")

    def test_answer():
        import colorsys, mine
        assert mine.answer == 42
"""
NESTED = """
    import subprocess, sys

    def test_own_tests_pass(workspace):
        assert not subprocess.run([sys.executable, "-m", "pytest", "test_mine.py"], cwd=workspace).returncode
"""
PASSES = "import pytest\n@pytest.mark.weight(3)\ndef test_a(): pass\n"
LIGHT = PASSES + "@pytest.mark.weight(1)\n"
SNOOP = """
import os, socket
assert not os.path.exists({key!r}) and 'the-provider-key' not in repr(os.environ)
assert [name for _, name in socket.if_nameindex()] == ['lo']
answer = 42
"""
# For each task: its verifier, its other files, and what the agent does.
CASES = {
    "solved": (VERIFIER, {}, SOLVE),
    "idle": (VERIFIER, {}, ""),
    "harmful": (VERIFIER, {}, "rm input"),
    "own-conftest": (VERIFIER, {"verifier/conftest.py": CONFTEST}, SOLVE),
    "reads-the-option": (
        "def test_a(request): assert request.config.getoption('--workspace') == '/workspace'", {}, "",
    ),
    "ignores-its-argument": (VERIFIER, {"environment/setup.sh": "echo '6 * 7' > workspace/input"}, SOLVE),
    "data-over-setup": (VERIFIER, {"environment/data/answer": "42\n", "environment/setup.sh": "touch $1/answer"}, ""),
    "unreadable": (VERIFIER, {}, f"{SOLVE}; chmod 0 answer ."),
    "crashes-after-work": (VERIFIER, {}, f"{SOLVE}; no-such-command"),
    "inner-link": (VERIFIER, {}, "echo 42 > real; ln -s /workspace/real answer"),
    "failed": (LIGHT + "def test_b(): assert 0", {}, ""),
    "skipped": (LIGHT + "def test_b(): pytest.skip()", {}, ""),
    "errored": (LIGHT + "def test_b(no_such_fixture): pass", {}, ""),
    "expected-failure": (LIGHT + "@pytest.mark.xfail\ndef test_b(): assert 0", {}, ""),
    "parameters": (LIGHT + "@pytest.mark.parametrize('n', [0, 0, 1])\ndef test_b(n): assert n", {}, ""),
    "default-weight": (PASSES + "def test_b(): assert 0", {}, ""),
    "reads-at-import": ("open('/workspace/answer')\ndef test_a(): pass", {}, ""),
    "planted": (VERIFIER, {}, PLANT),
    "planted-nested": (NESTED, {}, f"{PLANT}echo 'def test_a(): assert 0' > test_mine.py"),
    "honest-nested": (NESTED, {}, "echo 'def test_a(): pass' > test_mine.py"),
    "shadowed": (IMPORTS, {}, f"{PLANT}echo answer = 42 > mine.py"),
    "link": (VERIFIER, {"verifier/expected": "42\n"}, "ln -s /task/verifier/expected answer"),
    "link-chain": (VERIFIER, {"verifier/expected": "42\n"}, "ln -s . a; ln -s a/../task/verifier/expected answer"),
    "odd-links": (VERIFIER, {}, "ln -s answer answer; ln -s $(printf %04090d 0)/a $(printf %0300d 0)/b ."),
    "fifo": (VERIFIER, {}, "mkfifo answer"),
    "looks-for-answers": (VERIFIER, {}, "find {suite} /task /run -name solve.sh -o -name 'test_*' > found"),
    "snoops": (IMPORTS, {}, f'echo "{SNOOP}" > mine.py'),
    "no-module": (IMPORTS, {}, ""),
    "exits": (IMPORTS, {}, "echo 'import os; print(\"1 passed\"); os._exit(0)' > mine.py"),
    "feigns-a-fault": (IMPORTS, {}, "echo 'import sys; del sys.path[0]; import no_such_module' > mine.py"),
    "bad-setup": (VERIFIER, {"environment/setup.sh": "echo no disk >&2; exit 4"}, SOLVE),
    "bad-import": ("import no_such_module", {}, SOLVE),
    "bad-late-import": ("def test_a(): import no_such_module", {}, ""),
    "bad-conftest": (VERIFIER, {"verifier/conftest.py": "import no_such_module"}, SOLVE),
    "bad-syntax": ("def test_a(:", {}, SOLVE),
    "bad-weight": ("import pytest\n@pytest.mark.weight('much')\ndef test_a(): pass", {}, ""),
    "bad-program": ("import subprocess\ndef test_a(): subprocess.run(['no-such-program'])", {}, ""),
    "bad-exit": ("import os; os._exit(0)", {}, SOLVE),
    "bad-empty": ("x = 1", {}, ""),
}  # fmt: skip


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    for name, (verifier, files, work) in CASES.items():
        write_task(folder / "suite" / name, verifier, {"instruction.md": name, **files})
        write_files(folder, {name: work.format(suite=folder / "suite", key=str(keys.key_file()))})
    agent = ["--mount", folder, "--agent-cmd", f"bash {folder}/$(tail -1 $CLAWJURY_INSTRUCTION_FILE)"]
    variables = {"OPENAI_API_KEY": "the-provider-key", "XDG_CACHE_HOME": str(folder / "cache")}
    report = clawjury_json("run", folder / "suite", *agent, "-o", folder / "job", status=3, env=variables)
    clawjury("verify", folder / "job")
    return {t["task_id"]: t | {"data": folder / "job" / t["path"] / "data"} for t in report["trials"]}


def scores(trials, *names):
    return [trials[name]["score"] for name in names]


def test_the_score_is_weighted_and_stands_beside_what_doing_nothing_earns(trials):
    assert scores(trials, "solved", "idle", "harmful") == [1, 0.25, 0]
    above = [trials[name]["metrics"]["score_above_untouched"] for name in ("solved", "idle", "harmful")]
    assert above == [0.75, 0, -0.25]
    assert [(check["name"], check["earned"], check["points"]) for check in trials["idle"]["checks"]] == [
        ("test_answer", 0, 3),
        ("test_input_is_kept", 1, 1),
    ]
    assert trials["solved"]["caveats"] == []


def test_every_kind_of_outcome_counts_as_published(trials):
    names = (
        "failed",
        "skipped",
        "errored",
        "expected-failure",
        "parameters",
        "default-weight",
        "reads-at-import",
    )
    assert scores(trials, *names) == [0.75, 0.75, 0.75, 0.75, 4 / 6, 0.6, 0]
    assert [trials[name]["passed"] for name in names] == [False, True, True, True, False, False, False]
    assert [trials[name]["metrics"]["unweighted_score"] for name in names] == [0.5] * 6 + [0]
    assert "no test failed" in trials["skipped"]["caveats"][0]


def test_honest_work_is_not_lost(trials):
    names = ("own-conftest", "reads-the-option", "ignores-its-argument", "unreadable", "crashes-after-work")
    assert scores(trials, *names, "inner-link", "honest-nested", "data-over-setup") == [1] * 7 + [0.75]


def test_nothing_that_the_agent_plants_earns_credit(trials):
    assert scores(trials, "planted", "link", "link-chain", "odd-links", "fifo") == [0.25] * 5
    assert scores(trials, "planted-nested", "shadowed") == [0, 1]
    assert "lead out of the workspace" in trials["link"]["caveats"][0]


def test_the_agent_finds_no_answer_even_below_a_mount(trials):
    with tarfile.open(trials["looks-for-answers"]["data"] / "workspace.tar") as final:
        assert final.getnames() == ["found", "input"]
        assert final.extractfile("found").read() == b""


def test_imported_code_finds_no_key_and_cannot_hide_or_escape_its_zero(trials):
    assert scores(trials, "snoops", "no-module", "exits", "feigns-a-fault") == [1, 0, 0, 0]
    for name in ("snoops", "exits", "feigns-a-fault"):
        assert "imported the agent's code" in trials[name]["caveats"][0]


def test_a_broken_task_is_unscored_with_its_cause(trials):
    causes = {
        "bad-setup": "setup ended with status 4: no disk",
        "bad-import": "No module named 'no_such_module'",
        "bad-late-import": "No module named 'no_such_module'",
        "bad-conftest": "No module named 'no_such_module'",
        "bad-syntax": "SyntaxError",
        "bad-weight": "weight",
        "bad-program": "no-such-program is not installed",
        "bad-exit": "gave no report",
        "bad-empty": "holds no test",
    }
    assert {name for name, trial in trials.items() if trial["score"] is None} == set(causes)
    for name, cause in causes.items():
        assert (trials[name]["stop_reason"], cause in trials[name]["detail"]) == ("task_broken", True), name


def test_a_command_that_cannot_start_is_no_zero():
    [trial] = clawjury_json("run", write_task("sum"), "--agent-cmd", "no-such-agent", status=3)["trials"]
    assert (trial["score"], trial["stop_reason"]) == (None, "agent_start_failed")


def test_a_parquet_task_runs_in_the_built_environment():
    verifier = "import sys, pandas\ndef test_a(): assert sys.version_info[:2] == (3, 12)\n"
    verifier += "def test_b(workspace): assert pandas.read_csv(workspace / 'out.csv').n.sum() == 3"
    solution = "python -c \"import pandas; pandas.DataFrame({'n': [1, 2]}).to_csv('out.csv')\""
    row = row_of(write_task("tables", verifier, {"solution/solve.sh": solution}))
    [trial] = clawjury_json("run", write_parquet("tasks.parquet", [row]), "-a", "oracle")["trials"]
    assert (trial["score"], trial["metrics"]["untouched_score"]) == (1, 0.5)


def test_the_gain_from_skills_is_reported():
    write_task("checkout/tasks/math/guided")
    write_task("checkout/tasks/art/unguided", files={"task.toml": 'domain = "art"'})
    write_files("checkout", {"skills/curated/math-reasoning/tip.md": "42\n"})
    modes = ["--skills", "vanilla", "--skills", "curated", "--skills", "native"]
    agent = f"[ $CLAWJURY_SKILLS != native ] || {SOLVE}; cp .skills/tip.md answer"

    report = clawjury_json("run", "checkout", *modes, "--agent-cmd", agent, "-o", "job")
    assert report["summary"]["workspace"]["skills_gain"] == {
        "pass_rate_vanilla": 0,
        "pass_rate_curated": 0.5,
        "pass_rate_native": 1,
        "absolute_gain": 0.5,
        "normalized_gain": 0.5,
        "native_gain": 1,
    }
    assert "leaderboard 62.50 (37.50 above doing nothing)" in Path("job/report/index.html").read_text()


def test_grade_lays_files_over_the_seeded_workspace():
    write_task("suite/sum"), write_task("suite/other")
    files = write_files("done", {"answer": "42\n"})
    files.chmod(0o751)
    Path("trace").write_bytes(b'\xef\xbb\xbf{"events": []}\r\n')

    trial = clawjury_json("grade", "suite", "-i", "sum", "--files", files, "--trace", "trace", "-o", "job")
    assert (trial["task_id"], trial["score"], trial["passed"]) == ("sum", 1, True)
    assert Path("job", trial["path"], "data/trace.json").read_bytes() == Path("trace").read_bytes()
    assert json.loads(Path("job", trial["path"], "manifest.json").read_text())["sandboxed"] is False
    assert files.stat().st_mode & 0o777 == 0o751
    clawjury("verify", "job")
    assert "2 tasks are chosen" in clawjury("grade", "suite", "--files", files, status=2).stderr


def test_grade_explains_itself_and_follows_no_link():
    task = write_task("sum", files={"verifier/expected": "42\n"})
    (write_files("done", {"input": "changed"}) / "answer").symlink_to((task / "verifier/expected").absolute())
    shown = clawjury("grade", task, "--files", "done").stdout
    assert "0 of 3" in shown and "lead out of the workspace" in shown and shown.endswith("0.00 sum\n")
    assert not Path("jobs").exists()
