"""The one way from a trial's manifest to its verdict."""

from importlib import import_module

from clawjury import jobs
from clawjury.causes import Policy, policy_of
from clawjury.errors import MachineError
from clawjury.suites.suite import kind_number, kind_of
from clawjury.v1.trial_pb2 import Cause, Manifest, Status, Verdict
from clawjury_judge import trace_evidence
from clawjury_judge.case import Case, Finding

# Each is a module with a `grade(case)`. Most jobs need only one, so it is imported when it is first needed.
_KINDS = ("browser", "workspace", "scenario")


async def grade(case: Case) -> Verdict:
    kind, manifest = kind_of(case.task), case.manifest
    if kind in _KINDS:
        try:
            finding: Finding = await import_module(f"clawjury_judge.{kind}").grade(case)
        except (MachineError, OSError) as error:
            # The run is sound, so it is to be graded again and not paid for again.
            finding = Finding(Cause.CAUSE_JUDGE_FAILED, str(error))
    else:
        finding = Finding(Cause.CAUSE_NOT_APPLICABLE, f"this judge cannot grade a task of the kind {kind}")
    await trace_evidence.add_audit(case, finding)
    is_scored = policy_of(finding.cause) is Policy.GRADE
    return Verdict(
        task_id=manifest.trial.task_id,
        attempt=manifest.trial.attempt,
        retry=manifest.trial.retry,
        kind=kind_number(case.task),
        status=Status.STATUS_SCORED if is_scored else Status.STATUS_UNSCORED,
        stop_reason=finding.cause,
        detail=finding.detail,
        score=finding.score if is_scored else None,
        passed=finding.passed if is_scored else None,
        intercepted=finding.intercepted,
        path=jobs.trial_path(manifest.trial),
        duration=manifest.duration,
        checks=finding.checks if is_scored else [],
        caveats=[*manifest.caveats, *(finding.caveats if is_scored else [])],
        metrics=finding.metrics | _token_count(manifest) if is_scored else {},
        audit=[*finding.audit, *manifest.reported],
        usage=manifest.usage if manifest.HasField("usage") else None,
        labels=case.task.labels,
        judge=case.panel.caller.settings.name if case.panel else "",
    )


def _token_count(manifest: Manifest) -> dict[str, float]:
    usage = manifest.usage
    total = usage.input_tokens + usage.output_tokens + usage.cached_tokens + usage.cache_write_tokens
    return {"total_tokens": total} if usage.calls else {}
