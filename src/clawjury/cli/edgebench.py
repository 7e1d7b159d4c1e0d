"""EdgeBench's judge protocol."""

import json
import os
from pathlib import Path

from clawjury import archive, layers
from clawjury.cli import driver, terminal
from clawjury.errors import InputError
from clawjury.models import CHAT, wire
from clawjury.models.resolving import resolve_among
from clawjury.receipts import RECEIPT
from clawjury.report.browser import STRICT
from clawjury.suites import clawbench
from clawjury.suites.suite import is_unguarded
from clawjury.v1.job_pb2 import JobSpec
from clawjury.v1.trial_pb2 import Cause, Verdict

_DEFAULT_MODEL = "deepseek-v4-pro"
_PASSED, _FAILED, _SKIPPED, _ERROR = "PASSED", "FAILED", "SKIPPED", "ERROR"


def judge(task_file: Path, evidence: Path, model: str | None, *, no_judge: bool) -> str:
    suite, spec = clawbench.load_for_judging(task_file), JobSpec(attempts=1)
    task, receipt = suite.tasks[0], layers.find(evidence).get(RECEIPT)
    try:
        packed = archive.pack({RECEIPT: receipt} if receipt else {})
    except (InputError, OSError) as error:
        terminal.complain(f"{receipt}: {error}")
        return _block(_ERROR, _SKIPPED, "the evidence cannot be read")
    spec.agent.submission.evidence_digests[task.id] = suite.add_archive(packed)
    # The protocol has no evaluator, so a task without a rule is never passed.
    keys = () if no_judge or is_unguarded(task) else _set_judge(spec, model)
    verdict = driver.grade(suite, spec, None, keys)[0].verdicts[0]
    return _block(*_stages(verdict, no_judge))


def _set_judge(spec: JobSpec, model: str | None) -> tuple[str, ...]:
    """Returns the provider's keys. Without a judge, evidence that fails stage 1 still has its answer."""
    names = ("model", "base_url", "api_key", "api_type")
    entry = {name: os.environ.get(f"CLAWBENCH_JUDGE_{name.upper()}", "").strip() for name in names}
    entry |= {"model": model or entry["model"] or _DEFAULT_MODEL, "api_type": entry["api_type"] or CHAT}
    try:
        settings = resolve_among("judge", {"judge": entry}, "CLAWBENCH_JUDGE_*")
    except InputError as error:
        terminal.complain(str(error))
        return ()
    spec.judging.model.CopyFrom(wire.declare(settings))
    return settings.keys


def _stages(verdict: Verdict, no_judge: bool) -> tuple[str, str, str]:
    """The summaries are fixed texts: the agent reads them, and a reason may quote the request or a rubric."""
    if verdict.stop_reason == Cause.CAUSE_EVIDENCE_INVALID:
        return _ERROR, _SKIPPED, "the evidence is malformed, unsigned or forged"
    if not verdict.HasField("intercepted"):
        return _ERROR, _SKIPPED, "the evidence could not be graded"
    if not verdict.intercepted:
        return _FAILED, _SKIPPED, "no request in the evidence matches the task's rule"
    if no_judge:
        return _PASSED, _SKIPPED, "intercepted; no model judged the request"
    if STRICT not in verdict.metrics:
        return _PASSED, _ERROR, "the judge's model gave no verdict" if verdict.judge else "no judge is set"
    if verdict.metrics[STRICT]:
        return _PASSED, _PASSED, "intercepted, and the request does what was asked"
    return _PASSED, _FAILED, "intercepted, but the request does not do what was asked"


def _block(first: str, second: str, summary: str) -> str:
    score = float(first == _PASSED and second in (_PASSED, _SKIPPED))
    result = {
        "valid": _ERROR not in (first, second),
        "score": score,
        "pass_rate": score,
        "summary": summary,
        "details": [
            {"name": "stage1-interception", "status": first},
            {"name": "stage2-judge", "status": second},
        ],
        "metrics": {"intercepted": first == _PASSED},
    }
    return f">>>>> Start Structured Result\n{json.dumps(result)}\n>>>>> End Structured Result"
