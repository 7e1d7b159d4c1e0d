"""Grades a workspace task: its verifier runs on the final workspace, and on the seeded one for comparison."""

import asyncio
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from clawjury import archive
from clawjury.causes import Policy, policy_of
from clawjury.errors import InputError
from clawjury.runner import Jail, Limits, environments
from clawjury.sandbox import TASK, WORKSPACE, WORKSPACE_VARIABLES
from clawjury.v1.trial_pb2 import Cause
from clawjury_judge.case import Case, Finding
from clawjury_judge.workspace_score import Results

# Below the minute for which the orchestrator waits for a verdict.
LIMITS = Limits(seconds=45)
_SCRIPT = Path(__file__).with_name("workspace_verifier.py")
_HEAVY_IMPORT = re.compile(rb"^(import|from) (numpy|pandas|scipy)\b", re.MULTILINE)
_HEAVY_MODULES = ("pandas", "scipy.stats")
_PYTEST_FILES = {"conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"}
_SETTINGS_FILES = {"pyproject.toml", "setup.cfg", "tox.ini"}
_LIBRARIES = {
    *sys.stdlib_module_names,
    "sitecustomize",
    "usercustomize",
    "pytest",
    "_pytest",
    "pluggy",
    "flake8",
}
# By the word that the verifier's script says.
_CAVEATS = {
    "imported": "The verifier imported the agent's code, which could have changed what the verifier reports.",
    "started": "The verifier started programs in the agent's workspace, and trusts what they report.",
    "removed": "Files that would configure pytest or stand in for a library were removed for the verifier.",
}
_LENIENT = (
    "Passed by claw-bench's rule, that no test failed, although some were skipped or raised in a fixture."
)
_MAX_REMEMBERED = 2000


@dataclass
class _Run:
    results: Results
    caveats: list[str]
    has_report: bool


# Runs on seeded workspaces, for the later attempts at a task.
_untouched: dict[tuple[str, str | None], _Run] = {}


async def grade(case: Case) -> Finding:
    cause, detail = case.manifest.stop_reason, case.manifest.detail
    if policy_of(cause) is not Policy.GRADE:
        return Finding(cause, detail)
    try:
        async with case.runner.folder() as folder:
            links = await case.restore_workspace(folder / "final")
            run, idle = await _verify_both(case, folder)
    except InputError as error:
        return Finding(Cause.CAUSE_TASK_BROKEN, str(error))
    if fault := _fault(run, idle):
        return Finding(Cause.CAUSE_TASK_BROKEN, f"the task's verifier is broken: {fault}")
    results = run.results
    is_lenient = results.passed and not results.all_passed
    return Finding(
        cause,
        detail,
        score=results.score,
        passed=results.passed,
        checks=results.checks(),
        caveats=[*run.caveats, *[archive.LINKS_LEFT_OUT] * bool(links), *[_LENIENT] * is_lenient],
        metrics={
            "unweighted_score": results.unweighted_score,
            "all_tests_passed": float(results.all_passed),
            "untouched_score": idle.results.score,
            "score_above_untouched": results.score - idle.results.score,
        },
    )


def _fault(run: _Run, idle: _Run) -> str:
    """Why the task is broken, if it is. The agent's code must not be able to turn its zero into no score."""
    if _CAVEATS["imported"] in run.caveats:
        return idle.results.fault
    if not run.has_report:
        return "" if idle.has_report or run.caveats else run.results.load_error
    return run.results.fault or ("" if run.results.tests or run.results.load_error else "it holds no test")


async def _verify_both(case: Case, folder: Path) -> tuple[_Run, _Run]:
    """The runs on the final workspace, which is in `folder` already, and on the seeded one."""
    task, final, seeded = folder / "task", folder / "final", folder / "seeded"
    await case.unpack(case.task.workspace.code_digest, task)
    key = (case.manifest.trial.task_digest, case.digest(archive.SEEDED_WORKSPACE))
    if case.digest(archive.FINAL_WORKSPACE) == key[1]:
        run = await _verify(case, task, final, [])
        return run, run
    await case.restore_workspace(seeded, archive.SEEDED_WORKSPACE)
    planted = await asyncio.to_thread(lambda: list(_planted(final, seeded, case.task.instruction)))
    if idle := _untouched.get(key):
        return await _verify(case, task, final, planted), idle
    run, idle = await asyncio.gather(_verify(case, task, final, planted), _verify(case, task, seeded, []))
    if len(_untouched) < _MAX_REMEMBERED:
        _untouched[key] = idle
    return run, idle


def _planted(final: Path, seeded: Path, instruction: str) -> Iterator[str]:
    """What would steer a pytest or a Python that the verifier starts, unless the task gave it or names it."""
    for parent, folders, files in os.walk(final):
        for name in [*folders, *files]:
            path = Path(parent, name)
            is_module = name.endswith((".py", ".pyc", ".so")) or (path / "__init__.py").is_file()
            steers = (
                name in _PYTEST_FILES
                or (name in _SETTINGS_FILES and path.is_file() and b"pytest" in path.read_bytes())
                or (path.parent == final and is_module and name.partition(".")[0] in _LIBRARIES)
            )
            relative = path.relative_to(final)
            mention = f"{name}/" if name in folders else name
            if steers and mention not in instruction and not os.path.lexists(seeded / relative):
                yield str(relative)


async def _verify(case: Case, task: Path, workspace: Path, planted: list[str]) -> _Run:
    is_heavy = case.task.environment == environments.CLAW_BENCH and _HEAVY_IMPORT.search(
        (task / "verifier" / "test_output.py").read_bytes()
    )
    jail = Jail(
        read_only={TASK: task},
        writable={WORKSPACE: workspace, f"{TASK}/workspace": workspace},
        # Not the workspace, where a module could stand in for a library.
        cwd=TASK,
        variables=WORKSPACE_VARIABLES,
        environment=case.task.environment,
        preload=_HEAVY_MODULES if is_heavy else (),
        limits=LIMITS,
    )
    outcome = await case.runner.python(_SCRIPT, {"planted": planted}, jail)
    said = outcome.output.split("\n")
    caveats = [caveat for word, caveat in _CAVEATS.items() if word in said]
    if outcome.answer is None:
        ending = outcome.describe() if outcome.exceeded else f"ended with status {outcome.status}"
        return _Run(Results(load_error=f"the verifier {ending} and gave no report"), caveats, False)
    try:
        return _Run(Results.model_validate(outcome.answer), caveats, True)
    except ValidationError as error:
        problem = error.errors()[0]
        return _Run(Results(fault=f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"), caveats, True)
