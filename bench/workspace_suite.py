"""claw-bench with `nop` beside the recipe of its packaging: python -m bench workspace_suite"""

import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.table import Row
from bench.timing import CLAWJURY, WORKERS, compared, run, timed
from clawjury.runner import environments
from clawjury.suites import catalogue
from tests.support.isolation import leave_the_network


def copy_for_recipe(task: Path, folder: Path) -> Path:
    copy = shutil.copytree(task, folder / task.name)
    shutil.copy(task.parents[1] / "conftest.py", copy / "verifier")
    (copy / "workspace").mkdir()
    return copy


def follow_recipe(tasks: list[Path], python: Path) -> None:
    """Setup and pytest as plain processes, in the same Python and packages."""
    variables = {**environments.VARIABLES, "PATH": f"{python.parent}:{os.defpath}"}
    steps = (
        ["bash", "environment/setup.sh"],
        [python, "-m", "pytest", "verifier/test_output.py", "--workspace"],
    )

    def follow(task: Path) -> None:
        for step in steps:
            subprocess.run([*step, task / "workspace"], cwd=task, env=variables, capture_output=True)

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(follow, tasks))


def rows(claw_bench: str | None = None, short: bool = False) -> list[Row]:
    checkout = Path(claw_bench or catalogue.locate("claw-bench")).absolute()
    tasks = sorted(file.parent for file in checkout.glob("tasks/*/*/task.toml"))[:: 5 if short else 1]
    python = environments.prepare(environments.CLAW_BENCH).python
    leave_the_network()
    with tempfile.TemporaryDirectory() as folder:
        copies = [copy_for_recipe(task, Path(folder, "recipe")) for task in tasks]
        command = ["run", checkout, "-a", "nop", "-o", f"{folder}/jobs/nop", f"-n{WORKERS}"]
        # 3 stands for the tasks whose setup is broken.
        ours = timed(lambda: run(*CLAWJURY, *command, *(f"-i{task.name}" for task in tasks), allowed=(0, 3)))
        assert len(list(Path(folder).glob("jobs/nop/trials/*/1/verdicts/1/seal.json"))) == len(tasks)
        theirs = timed(lambda: follow_recipe(copies, python))
    return compared(f"claw-bench with `nop`, {len(tasks)} tasks", "The packaging's recipe", ours, theirs, 3)
