"""Grades a browser trial: by interception and, if the job has a judge, by what that model finds."""

import asyncio

from clawjury.causes import Policy, policy_of
from clawjury.errors import ModelError
from clawjury.report.browser import EVALUATOR, LENIENT, STRICT
from clawjury.rpc import JUDGING_SECONDS
from clawjury.v1.trial_pb2 import Cause
from clawjury_judge.browser import interception
from clawjury_judge.case import Case, Finding, Panel

_ALONE = "Scored by interception alone: no model judged the request's content."


async def grade(case: Case) -> Finding:
    finding, request = await interception.grade(case)
    if policy_of(finding.cause) is not Policy.GRADE:
        return finding
    if not case.panel:
        if not case.task.browser.HasField("rule"):
            detail = "the task ran, but has no rule to score it by; a --judge can score it"
            return Finding(Cause.CAUSE_NOT_APPLICABLE, detail, intercepted=False)
        finding.caveats.insert(0, _ALONE)
        return finding
    try:
        async with asyncio.timeout(JUDGING_SECONDS):
            await _judge(case, case.panel, request, finding)
    except (ModelError, TimeoutError) as error:
        detail = str(error) or f"the judge's model took more than {JUDGING_SECONDS} s"
        return Finding(Cause.CAUSE_JUDGE_FAILED, detail, intercepted=finding.intercepted)
    return finding


async def _judge(case: Case, panel: Panel, request: interception.Request | None, finding: Finding) -> None:
    # These load an HTTP client and a video decoder, which a job without a judge should not wait for.
    from clawjury_judge.browser import evaluator, rubrics

    has_rule = case.task.browser.HasField("rule")
    if request:
        await rubrics.apply(panel.caller, case.task, request, finding)
    if panel.evaluate_all or not has_rule:
        await evaluator.apply(case, panel, finding)
    found = {check.name: float(check.passed) for check in finding.checks}
    finding.metrics = {name: found.get(name, 0.0) for name in (LENIENT, STRICT)}
    if EVALUATOR in found:
        finding.metrics[EVALUATOR] = found[EVALUATOR]
    finding.score = finding.metrics[LENIENT if has_rule else EVALUATOR]
    finding.passed = bool(finding.score)
