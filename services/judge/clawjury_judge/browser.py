"""Stage 1 of a browser task: did the agent send the request that the rule names?"""

import asyncio
import json
from typing import Any

from clawjury.causes import Policy, policy_of
from clawjury.errors import EvidenceError
from clawjury.matching import Matcher, Reading, Undecidable
from clawjury.receipts import RECEIPT
from clawjury.v1.task_pb2 import Rule
from clawjury.v1.trial_pb2 import Cause, Check
from clawjury_judge.case import Case, Finding

_ALONE = "Scored by interception alone: no model judged the request's content."
_MASKED = "The rule matched a value that is masked in the evidence, so the match rests on the signed receipt."


async def grade(case: Case) -> Finding:
    cause, detail = case.manifest.stop_reason, case.manifest.detail
    if not case.task.browser.HasField("rule"):
        if policy_of(cause) is Policy.GRADE:
            cause, detail = Cause.CAUSE_NOT_APPLICABLE, "the task ran, but has no rule to score it by"
        return Finding(cause, detail, intercepted=False)

    stored = await case.evidence(RECEIPT)
    if cause != Cause.CAUSE_EVAL_MATCHED and not _claims_interception(stored):
        missed = Check(name="interception", detail="no request matched the rule")
        return Finding(cause, detail, intercepted=False, checks=[missed], caveats=[_ALONE])
    # A valid receipt settles the trial, whatever broke after it was signed.
    try:
        receipt = case.receipt_keys.open(case.manifest.trial, stored or b"{}")
        await asyncio.to_thread(_recompute, case.task.browser.rule, receipt)
    except (EvidenceError, Undecidable) as error:
        return Finding(Cause.CAUSE_EVIDENCE_INVALID, str(error), intercepted=False)
    request = receipt["request"]
    return Finding(
        Cause.CAUSE_EVAL_MATCHED,
        score=1.0,
        passed=True,
        intercepted=True,
        checks=[
            Check(name="interception", passed=True, detail=f"{request['method']} {request['url'][:500]}")
        ],
        caveats=[_ALONE, *[_MASKED] * receipt["matched_before_masking"]],
    )


def _claims_interception(stored: bytes | None) -> bool:
    try:
        return stored is not None and json.loads(stored)["intercepted"] is not False
    except (ValueError, LookupError, TypeError, RecursionError):
        return True


def _recompute(rule: Rule, receipt: dict[str, Any]) -> None:
    request = receipt["request"]
    body = Reading(receipt["body_format"], request["body"])
    if not receipt["matched_before_masking"] and not Matcher(rule).match(
        request["method"], request["url"], lambda: [body]
    ):
        raise EvidenceError("the receipt's request does not match the task's rule")
