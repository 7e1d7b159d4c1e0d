"""Receipts: `interception.json`, signed by the interceptor and checked by the judge."""

import hmac
import json
import os
from dataclasses import dataclass, field
from typing import Any

from clawjury import protojson
from clawjury.errors import EvidenceError
from clawjury.v1.trial_pb2 import TrialId

RECEIPT = "interception.json"
RECEIPT_KEY_VARIABLE = "CLAWJURY_RECEIPT_KEY"
CLAWBENCH_SECRET_VARIABLE = "CLAWBENCH_EVIDENCE_SECRET"


def _mac(secret: str, value: Any) -> str:
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hmac.new(os.fsencode(secret), canonical.encode(), "sha256").hexdigest()


def _same(claimed: Any, expected: str) -> bool:
    return isinstance(claimed, str) and claimed.isascii() and hmac.compare_digest(claimed, expected)


def _parse(data: bytes) -> dict[str, Any]:
    try:
        receipt = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise EvidenceError(f"the receipt is not JSON: {error}") from error
    if not isinstance(receipt, dict):
        raise EvidenceError("the receipt is unsigned, and no JSON object")
    return receipt


@dataclass(frozen=True)
class ReceiptKeys:
    """`signature` is ClawBench's HMAC of the request. `binding` ties the whole receipt to one trial."""

    master: str = field(repr=False)
    # Stripped, as ClawBench's judge strips it.
    clawbench: str = field(
        default_factory=lambda: os.environ.get(CLAWBENCH_SECRET_VARIABLE, "").strip(), repr=False
    )

    def sign(self, trial: TrialId, content: dict[str, Any]) -> bytes:
        job_secret = _mac(self.master, trial.job_id)
        receipt = {
            **content,
            "trial": protojson.to_dict(trial, sparse=True),
            "signature": _mac(self.clawbench or job_secret, content["request"]),
        }
        return json.dumps({**receipt, "binding": _mac(job_secret, receipt)}).encode() + b"\n"

    def open(self, trial: TrialId, data: bytes) -> dict[str, Any]:
        """The content of a receipt that was signed for this trial. Raises EvidenceError for any other."""
        receipt = _parse(data)
        if not {"binding", "signature", "request"} <= receipt.keys():
            raise EvidenceError("the receipt is unsigned")
        if receipt.get("trial") != protojson.to_dict(trial, sparse=True):
            raise EvidenceError("the receipt was made for another trial")
        if not _same(receipt.pop("binding"), _mac(_mac(self.master, trial.job_id), receipt)):
            raise EvidenceError("the receipt is forged or altered, or was signed with another key")
        self._check_signature(receipt)
        return receipt

    def open_imported(self, data: bytes) -> dict[str, Any] | None:
        """The content of a receipt from another recorder, by ClawBench's rule. None if it has no request."""
        receipt = _parse(data)
        if not isinstance(receipt.get("request"), dict):
            return None
        self._check_signature(receipt)
        return receipt

    def _check_signature(self, receipt: dict[str, Any]) -> None:
        if self.clawbench and not _same(receipt.get("signature"), _mac(self.clawbench, receipt["request"])):
            raise EvidenceError(f"the receipt was not signed with this {CLAWBENCH_SECRET_VARIABLE}")
