"""Trivial workspace trials beside Inspect AI's local sandbox: python -m bench trivial_trials"""

import json
import os
import tempfile
from pathlib import Path

from bench.table import Row, peer
from bench.timing import CLAWJURY, WORKERS, Timing, compared, run, timed
from tests.support.isolation import leave_the_network
from tests.support.workspace_tasks import CONFTEST, write_files

TASKS = 300
COMMAND = "cp input answer"
_VERIFIER = "def test_answer(workspace):\n    assert (workspace / 'answer').read_text() == '{}\\n'\n"


def write_suite(folder: Path, tasks: int) -> Path:
    """No two tasks are the same, so that nothing that is kept for one serves another."""
    for number in range(tasks):
        files = {
            "task.toml": "",
            "instruction.md": "Copy input to answer.\n",
            "environment/data/input": f"{number}\n",
            "verifier/test_output.py": _VERIFIER.format(number),
        }
        write_files(folder / f"task-{number}", files)
    return write_files(folder, {"conftest.py": CONFTEST})


def ours(suite: Path, tasks: int, attempts: int) -> Timing:
    folder = Path(tempfile.mkdtemp(dir=suite.parent))
    command = ["run", suite, "--agent-cmd", COMMAND, f"-k{attempts}", f"-n{WORKERS}", "-o", folder / "job"]
    # A cache of its own, which knows no score yet.
    timing = timed(lambda: run(*CLAWJURY, *command, env={**os.environ, "XDG_CACHE_HOME": str(folder)}))
    summary = json.loads(run(*CLAWJURY, "report", folder / "job", "--json"))["summary"]
    assert (summary["scored"], summary["mean_score"]) == (tasks * attempts, 1), summary
    return timing


def theirs(programs: Path, suite: Path, tasks: int, attempts: int, *, pytest: bool) -> Timing:
    folder, inspect = Path(tempfile.mkdtemp(dir=suite.parent)), programs / "inspect"
    command = ["eval", "inspect_task.py", "--model=none", "--display=none", f"--log-dir={folder}/logs"]
    command += [f"--epochs={attempts}", f"--max-samples={WORKERS}", f"--max-subprocesses={WORKERS}"]
    command += [f"-Tsuite={suite}", f"-Ttasks={tasks}", f"-Tcommand={COMMAND}", f"-Tpytest={pytest}"]
    environment = {**os.environ, "XDG_DATA_HOME": str(folder), "XDG_CACHE_HOME": str(folder)}
    timing = timed(lambda: run(inspect, *command, cwd=Path(__file__).parent, env=environment))
    (log,) = folder.glob("logs/*.eval")
    results = json.loads(run(inspect, "log", "dump", "--header-only", log, env=environment))["results"]
    score = results["scores"][0]["metrics"]["mean"]["value"]
    assert (results["completed_samples"], score) == (tasks * attempts, 1), results
    return timing


def rows(short: bool = False) -> list[Row]:
    programs, tasks, found = peer("inspect-ai", "inspect-ai", "pytest"), TASKS // 5 if short else TASKS, []
    leave_the_network()
    with tempfile.TemporaryDirectory() as folder:
        suite = write_suite(Path(folder, "suite"), tasks)
        # With pytest, 3,000 trials would take Inspect AI longer than all else here together.
        for attempts, scorers in ((1, (True, False)), (10, (False,))):
            own = ours(suite, tasks, attempts)
            for pytest in scorers:
                other = theirs(programs, suite, tasks, attempts, pytest=pytest)
                against = f"Inspect AI, {'the same pytest verifier' if pytest else 'a scorer in its process'}"
                found += compared(f"{tasks * attempts:,} trivial workspace trials", against, own, other, 2)
    return found
