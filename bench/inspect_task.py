"""The trivial task of `trivial_trials.py`, for Inspect AI. It runs in that peer's environment."""

import sys

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import sandbox


@solver
def shell(command):
    async def solve(state, generate):
        await sandbox().exec(["/bin/sh", "-c", command])
        return state

    return solve


@scorer(metrics=[mean()])
def by_reading():
    async def score(state, target):
        return Score(value=float(await sandbox().read_file("answer") == target.text))

    return score


@scorer(metrics=[mean()])
def by_pytest(suite):
    async def score(state, target):
        verifier = f"{suite}/{state.sample_id}/verifier/test_output.py"
        done = await sandbox().exec(
            [sys.executable, "-B", "-m", "pytest", "-pno:cacheprovider", verifier, "--workspace=."],
            env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        )
        return Score(value=float(done.success))

    return score


@task
def trivial(suite, tasks, command, pytest):
    samples = [
        Sample(
            id=f"task-{number}",
            input="Copy input to answer.",
            target=f"{number}\n",
            files={"input": f"{suite}/task-{number}/environment/data/input"},
        )
        for number in range(tasks)
    ]
    check = by_pytest(suite) if pytest else by_reading()
    return Task(samples, solver=shell(command), scorer=check, sandbox="local")
