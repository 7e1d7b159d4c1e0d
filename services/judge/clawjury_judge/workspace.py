"""Grades a workspace task: its verifier runs on the final workspace, and on the seeded one for comparison."""

import asyncio
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from clawjury import archive
from clawjury.causes import Policy, policy_of
from clawjury.errors import InputError
from clawjury.runner import Jail, Limits, environments
from clawjury.sandbox import TASK, WORKSPACE, WORKSPACE_VARIABLES
from clawjury.v1.trial_pb2 import Cause
from clawjury_judge import planted, untouched
from clawjury_judge.case import Case, Finding
from clawjury_judge.workspace_score import Results

# Above the minute that verifiers allow their own child processes.
LIMITS = Limits(seconds=120)
_SCRIPT = Path(__file__).with_name("workspace_verifier.py")
_HEAVY_IMPORT = re.compile(rb"(import|from) (pandas|scipy|sklearn|statsmodels|textblob)\b")
_HEAVY_MODULES = ("pandas", "scipy.stats")
# By the word that the verifier's script says.
_CAVEATS = {
    "imported": "The verifier imported the agent's code, which could have changed what the verifier reports.",
    "started": "The verifier started programs in the agent's workspace, and trusts what they report.",
    "removed": "Files that would configure pytest or stand in for a library were removed for the verifier.",
}
_LENIENT = (
    "Passed by claw-bench's rule, that no test failed, although some were skipped or raised in a fixture."
)
_BROKEN = "the task's verifier is broken: "


@dataclass
class _Run:
    results: Results
    caveats: list[str]
    has_report: bool


async def grade(case: Case) -> Finding:
    cause, detail = case.manifest.stop_reason, case.manifest.detail
    if policy_of(cause) is not Policy.GRADE:
        return Finding(cause, detail)
    try:
        async with case.runner.folder() as folder:
            links = await case.restore_workspace(folder / "final")
            run, idle_score = await _verify_both(case, folder)
    except InputError as error:
        return Finding(Cause.CAUSE_TASK_BROKEN, str(error))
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
            "untouched_score": idle_score,
            "score_above_untouched": results.score - idle_score,
        },
    )


async def _verify_both(case: Case, folder: Path) -> tuple[_Run, float]:
    """The run on the final workspace, which is in `folder` already, and the seeded workspace's score."""
    task, final, seeded = folder / "task", folder / "final", folder / "seeded"
    await case.unpack(case.task.workspace.code_digest, task)
    if case.digest(archive.FINAL_WORKSPACE) == case.digest(archive.SEEDED_WORKSPACE):
        run = idle = await _verify(case, task, final, [])
    else:
        unwanted = await planted.to_remove(case, final)
        if (known := await asyncio.to_thread(untouched.recall, case)) is not None:
            return _checked(await _verify(case, task, final, unwanted)), known
        await case.restore_workspace(seeded, archive.SEEDED_WORKSPACE)
        run, idle = await asyncio.gather(
            _verify(case, task, final, unwanted), _verify(case, task, seeded, [])
        )
    # A seeded program may well hang or exit: mending it is the task.
    if idle.results.fault or not (idle.has_report or idle.caveats):
        raise InputError(_BROKEN + (idle.results.fault or idle.results.load_error))
    if idle.has_report:
        untouched.remember(case, idle.results.score)
    return _checked(run), idle.results.score


def _checked(run: _Run) -> _Run:
    """The agent's code must not be able to turn its zero into no score."""
    if run.results.fault and _CAVEATS["imported"] not in run.caveats:
        raise InputError(_BROKEN + run.results.fault)
    return run


async def _verify(case: Case, task: Path, workspace: Path, unwanted: list[str]) -> _Run:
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
    outcome = await case.run(_SCRIPT, {"planted": unwanted}, jail)
    said = outcome.output.split("\n")
    caveats = [caveat for word, caveat in _CAVEATS.items() if word in said]
    if outcome.answer is None:
        ending = outcome.describe() if outcome.exceeded else f"ended with status {outcome.status}"
        return _Run(Results(load_error=f"pytest {ending} and gave no report"), caveats, False)
    try:
        return _Run(Results.model_validate(outcome.answer), caveats, True)
    except ValidationError as error:
        problem = error.errors()[0]
        return _Run(Results(fault=f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"), caveats, True)
