"""Grades a scenario by its end state and its trace, and tells the agent's failures from the task's."""

import asyncio
import json
from pathlib import Path

from clawjury import archive
from clawjury.causes import Policy, policy_of
from clawjury.digests import digest_of
from clawjury.errors import EvidenceError, InputError
from clawjury.scenarios import NEEDS_OPENCLAW, Scoring, is_native
from clawjury.traces import Trace
from clawjury.v1.trial_pb2 import Cause, Check, Manifest
from clawjury_judge.case import Case, Finding
from clawjury_judge.scenario import checker, checks
from clawjury_judge.scenario.checker import Answer
from clawjury_judge.scenario.scoring import Mark, Marks, Score, score
from clawjury_judge.trace_evidence import read_trace

_NO_TRACE = "The trial left no trace, so its process and efficiency were scored on an empty one."
_NO_SNAPSHOT = "The scenario is meant for OpenClaw, and the trace does not show that it ran there."
_RAN_AGENT_CODE = "The checker ran code that the agent could write, which could have swayed it."
_NATIVE_EVIDENCE = ("native_environment", "openclaw_responses")
_SUCCESS_CODES = (0, 255, -1)
_MAX_REMEMBERED = 4096
# What the checks make of the untouched workspace, by the digest of all that it depends on.
_untouched: dict[str, Answer] = {}


async def grade(case: Case) -> Finding:
    if policy_of(case.manifest.stop_reason) is not Policy.GRADE:
        return Finding(case.manifest.stop_reason, case.manifest.detail)
    if defect := case.task.scenario.defect:
        return Finding(Cause.CAUSE_TASK_BROKEN, defect)
    try:
        return await _grade(case, Scoring.model_validate_json(case.task.scenario.scoring_json))
    except EvidenceError as error:
        return Finding(Cause.CAUSE_EVIDENCE_INVALID, str(error))
    except (InputError, ValueError) as error:
        return Finding(Cause.CAUSE_TASK_BROKEN, str(error))


async def _grade(case: Case, scoring: Scoring) -> Finding:
    given = await read_trace(case)
    trace, caveats = given or Trace(), [] if given else [_NO_TRACE]
    idle = Trace(audit_state={k: v for k, v in trace.audit_state.items() if k in _NATIVE_EVIDENCE})
    if is_native(case.task) and not idle.audit_state:
        # Work done elsewhere may have been OpenClaw's, and most of these checkers need no more than a trace.
        if case.manifest.sandboxed or not given:
            return Finding(Cause.CAUSE_NOT_APPLICABLE, NEEDS_OPENCLAW)
        caveats.append(_NO_SNAPSHOT)

    async with case.runner.folder() as workspace:
        caveats += [archive.LINKS_LEFT_OUT] * bool(await case.restore_workspace(workspace))
        answer = await _check(case, scoring, trace, workspace)
    if answer.unanswered:
        detail = f"the checker asks `{answer.unanswered}`, and the trace holds no answer to that"
        return Finding(Cause.CAUSE_NOT_APPLICABLE, detail)
    untouched = await _check_untouched(case, scoring, idle)
    if answer.is_broken or (answer.error and answer.error == untouched.error and not answer.met_output):
        return Finding(Cause.CAUSE_TASK_BROKEN, f"the checker fails whatever the agent does: {answer.error}")

    result = score(scoring, marks := _marks(answer), trace, completed=_completed(case.manifest, trace))
    return Finding(
        case.manifest.stop_reason,
        case.manifest.detail or trace.error[:300].encode(errors="replace").decode(),
        score=result.total,
        passed=result.passed,
        checks=[Check(**mark.model_dump(exclude={"severity"})) for mark in marks.marks],
        caveats=caveats + [_RAN_AGENT_CODE] * answer.ran_agent_code,
        metrics=result.parts | _above_doing_nothing(result, scoring, untouched),
    )


async def _check(case: Case, scoring: Scoring, trace: Trace, workspace: Path) -> Answer:
    if scoring.custom_check:
        return await checker.run(case, scoring.custom_check, trace, workspace)
    marks = await asyncio.to_thread(lambda: [checks.run(check, trace, workspace) for check in scoring.checks])
    return Answer(found=Marks(marks=marks))


async def _check_untouched(case: Case, scoring: Scoring, idle: Trace) -> Answer:
    inputs = [case.manifest.trial.task_digest, case.digest(archive.SEEDED_WORKSPACE), idle.audit_state]
    if not (answer := _untouched.get(key := digest_of(json.dumps(inputs).encode()))):
        async with case.runner.folder() as workspace:
            await case.restore_workspace(workspace, archive.SEEDED_WORKSPACE)
            answer = await _check(case, scoring, idle, workspace)
        if len(_untouched) >= _MAX_REMEMBERED:
            _untouched.clear()
        _untouched[key] = answer
    return answer


def _marks(answer: Answer) -> Marks:
    """Output that crashes the checker earns nothing."""
    crash = Mark(name="checker", points=1, earned=0, passed=False, detail=f"crashed: {answer.error}")
    return answer.found or Marks(marks=[crash], process_score=0)


def _completed(manifest: Manifest, trace: Trace) -> bool:
    has_exited = manifest.stop_reason == Cause.CAUSE_AGENT_EXITED
    return has_exited and manifest.agent_exit_code in _SUCCESS_CODES and not trace.error


def _above_doing_nothing(result: Score, scoring: Scoring, untouched: Answer) -> dict[str, float]:
    if untouched.unanswered:
        return {}
    floor = score(scoring, _marks(untouched), Trace()).total
    return {"untouched_score": floor, "score_above_untouched": round(result.total - floor, 4)}
