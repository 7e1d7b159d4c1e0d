"""Stage 1 of a browser task: did the agent send the request that the rule names?"""

import asyncio
import json
from typing import Any

from clawjury.errors import EvidenceError
from clawjury.matching import Matcher, Reading, Undecidable
from clawjury.receipts import CLAWBENCH_SECRET_VARIABLE, RECEIPT
from clawjury.v1.trial_pb2 import Cause, Check
from clawjury_judge.browser.answers import printable
from clawjury_judge.case import Case, Finding

Request = dict[str, Any]
_MASKED = "The rule matched a value that is masked in the evidence, so the match rests on the signed receipt."
_IMPORTED = "The evidence was recorded elsewhere, and nothing ties it to one run."
_UNCHECKED = f"No signature was checked, since {CLAWBENCH_SECRET_VARIABLE} is not set."


async def grade(case: Case) -> tuple[Finding, Request | None]:
    """The finding, and the request if one was intercepted."""
    finding = Finding(case.manifest.stop_reason, case.manifest.detail, intercepted=False)
    if case.manifest.imported:
        finding.caveats += [_IMPORTED, *[_UNCHECKED] * (not case.receipt_keys.clawbench)]
    try:
        stored = await case.evidence(RECEIPT)
        request = await asyncio.to_thread(
            _imported if case.manifest.imported else _own, case, stored, finding
        )
    except (EvidenceError, Undecidable) as error:
        return Finding(Cause.CAUSE_EVIDENCE_INVALID, f"{RECEIPT}: {error}", intercepted=False), None
    if request:
        # A valid receipt settles the trial, whatever broke after it was signed.
        finding.cause, finding.detail = Cause.CAUSE_EVAL_MATCHED, ""
        finding.score, finding.passed, finding.intercepted = 1.0, True, True
        # A verdict may be published without its evidence, and a query may hold the user's details.
        detail = printable(f"{request['method']} {request['url'].partition('?')[0][:500]}")
        finding.checks.append(Check(name="interception", passed=True, detail=detail))
    elif case.task.browser.HasField("rule"):
        finding.checks.append(Check(name="interception", detail="no request matched the rule"))
    return finding, request


def _own(case: Case, stored: bytes | None, finding: Finding) -> Request | None:
    is_claimed = case.manifest.stop_reason == Cause.CAUSE_EVAL_MATCHED or _claims_interception(stored)
    if not is_claimed or not case.task.browser.HasField("rule"):
        return None
    receipt = case.receipt_keys.open(case.manifest.trial, stored or b"{}")
    if receipt["matched_before_masking"]:
        finding.caveats.append(_MASKED)
    elif not _matches(case, receipt):
        raise EvidenceError("the receipt's request does not match the task's rule")
    return _request_of(receipt)


def _imported(case: Case, stored: bytes | None, finding: Finding) -> Request | None:
    """No stored flag is trusted, so a request that does not match is a plain miss."""
    receipt = None if stored is None else case.receipt_keys.open_imported(stored)
    if receipt and case.task.browser.HasField("rule") and _matches(case, receipt):
        return _request_of(receipt)
    return None


def _claims_interception(stored: bytes | None) -> bool:
    try:
        return stored is not None and json.loads(stored)["intercepted"] is not False
    except (ValueError, LookupError, TypeError, RecursionError):
        return True


def _request_of(receipt: dict[str, Any]) -> Request:
    """Without the stored `params`: the URL has the true ones."""
    request = receipt["request"]
    return {
        "method": str(request.get("method")),
        "url": str(request.get("url") or ""),
        "body": request.get("body"),
    }


def _matches(case: Case, receipt: dict[str, Any]) -> bool:
    request = _request_of(receipt)
    body = Reading(str(receipt.get("body_format", "json")), request["body"])
    matcher = Matcher(case.task.browser.rule)
    return matcher.match(request["method"], request["url"], lambda: [body]) is not None
