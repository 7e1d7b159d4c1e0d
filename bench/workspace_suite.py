"""Times clawjury beside the recipe of claw-bench's packaging: python -m bench.workspace_suite [CHECKOUT]"""

import argparse
import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from bench.cpu import CpuClock
from clawjury import archive, jobs, rpc
from clawjury.processes import Child
from clawjury.runner import environments
from clawjury.suites import catalogue
from clawjury.suites.suite import archive_digests
from clawjury.v1.judge_service_pb2 import StartGrading
from clawjury.v1.trial_pb2 import Manifest
from clawjury_orchestrator.judge import JudgeClient

WORKERS = 2
cpu_clock = CpuClock()
cpu, wall = Counter(), Counter()


@contextmanager
def measured(name):
    used, began = cpu_clock.seconds(), time.monotonic()
    yield
    wall[name] += time.monotonic() - began
    cpu[name] += cpu_clock.seconds() - used


def each(function, items):
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(function, items))


class Recipe:
    """Setup and pytest as plain processes, in the same Python and packages. Copying is not timed."""

    def __init__(self, tasks, folder):
        self.python = environments.prepare(environments.CLAW_BENCH).python
        self.tasks = [shutil.copytree(task, folder / task.name) for task in tasks]
        for task, copy in zip(tasks, self.tasks, strict=True):
            shutil.copy(task.parents[1] / "conftest.py", copy / "verifier")
            (copy / "workspace").mkdir()

    def run(self, task, *command):
        variables = {**environments.VARIABLES, "PATH": f"{self.python.parent}:{os.defpath}"}
        subprocess.run([*command, task / "workspace"], cwd=task, env=variables, capture_output=True)

    def set_up(self, task):
        self.run(task, "bash", "environment/setup.sh")

    def verify(self, task):
        self.run(task, self.python, "-m", "pytest", "verifier/test_output.py", "--workspace")

    def take_workspaces(self, job):
        for task in self.tasks:
            shutil.rmtree(task / "workspace")
            with (job / "trials" / task.name / "1" / "data" / archive.FINAL_WORKSPACE).open("rb") as packed:
                archive.restore_workspace(packed, task / "workspace")


def run_job(checkout, tasks, agent, job):
    command = [sys.executable, "-m", "clawjury", "run", checkout, "-a", agent, "-o", job, f"-n{WORKERS}"]
    command += ["--time-limit=20", *(f"-i{task.name}" for task in tasks)]
    done = subprocess.run(command, capture_output=True, text=True)
    # 3 stands for the tasks whose setup is broken.
    assert done.returncode in (0, 3), done.stderr


async def grade_again(path, socket):
    """A new judge, from its start to its end, grades and seals every trial of a job."""
    judge, job = Child("judge", f"--listen=unix:{socket}"), jobs.JobFolder(path)
    await judge.ready()
    async with rpc.connect(f"unix:{socket}") as channel:
        trials = job.planned()

        async def work():
            for trial in trials:
                folder = path / jobs.trial_path(trial)
                inputs = [trial.task_digest, *archive_digests(job.task(trial.task_digest))]
                files = {digest: path / jobs.input_path(digest) for digest in inputs}
                manifest = job.read(f"{jobs.trial_path(trial)}/{jobs.MANIFEST}", Manifest)
                files |= {file.digest: folder / file.path for file in manifest.files}
                start = StartGrading(manifest=(folder / jobs.MANIFEST).read_bytes(), number=2)
                sealed = await JudgeClient(channel).grade(start, files)
                assert sealed.verdict.score == job.verdict(trial).score, trial.task_id

        await asyncio.gather(*(work() for _ in range(WORKERS)))
    await judge.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, nargs="?", help="default: the one from `suite add claw-bench`")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth task")
    options = parser.parse_args()
    checkout = (options.checkout or catalogue.locate("claw-bench")).absolute()
    tasks = sorted(file.parent for file in checkout.glob("tasks/*/*/task.toml"))[:: options.every]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        recipe = Recipe(tasks, folder / "recipe")
        # A cache of its own, which knows no score yet.
        os.environ["XDG_CACHE_HOME"] = name
        (cache := folder / "clawjury").mkdir()
        (cache / "environments").symlink_to(recipe.python.parents[2])
        with measured("clawjury: nop job"):
            run_job(checkout, tasks, "nop", folder / "nop")
        with measured("recipe: nop job"):
            each(recipe.set_up, recipe.tasks)
            with measured("recipe: grading, untouched"):
                each(recipe.verify, recipe.tasks)
        with measured("clawjury: grading, untouched"):
            asyncio.run(grade_again(folder / "nop", folder / "judge"))
        run_job(checkout, tasks, "oracle", folder / "oracle")
        recipe.take_workspaces(folder / "oracle")
        with measured("recipe: grading, solved"):
            each(recipe.verify, recipe.tasks)
        with measured("clawjury: grading, solved"):
            asyncio.run(grade_again(folder / "oracle", folder / "judge"))
        shutil.rmtree(cache / "untouched")
        with measured("clawjury: grading, solved, first time"):
            asyncio.run(grade_again(folder / "oracle", folder / "judge"))
    print(f"{len(tasks)} tasks, {WORKERS} at a time, load {os.getloadavg()[1]:.1f}; seconds\n")
    print(
        "| | recipe CPU | clawjury CPU | ratio | recipe wall | clawjury wall | ratio |\n" + "|---" * 7 + "|"
    )
    for step in ("grading, untouched", "grading, solved", "grading, solved, first time", "nop job"):
        pairs = [
            (clock[f"recipe: {step.removesuffix(', first time')}"], clock[f"clawjury: {step}"])
            for clock in (cpu, wall)
        ]
        print(
            f"| {step} |", *(f"{theirs:.1f} | {ours:.1f} | {theirs / ours:.1f} |" for theirs, ours in pairs)
        )


if __name__ == "__main__":
    main()
