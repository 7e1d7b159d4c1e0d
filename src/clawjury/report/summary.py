"""The figures of a job. An unscored trial is in no mean."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean
from typing import Any

from clawjury.causes import is_failure
from clawjury.report import scenarios, workspace
from clawjury.v1.task_pb2 import TaskKind
from clawjury.v1.trial_pb2 import Cause, Usage, Verdict

_Z = NormalDist().inv_cdf(0.975)
# Each takes the verdicts of one kind, and gives that suite's own figures, or None. They go under the kind's
# name, and their `headline`, if they have one, is shown to people.
AGGREGATES: dict[str, Callable[[Sequence[Verdict]], dict[str, Any] | None]] = {
    "workspace": workspace.aggregate,
    "scenario": scenarios.aggregate,
}


def wilson_interval(mean: float, count: int) -> list[float]:
    """No score from 0 to 1 varies more than a coin of the same mean, so this holds for partial credit too."""
    if not count:
        return [0.0, 1.0]
    weight = _Z**2 / count
    centre = (mean + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return [max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))]


def summarise(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    scores = defaultdict(list)
    unscored = [verdict for verdict in verdicts if not verdict.HasField("score")]
    for verdict in verdicts:
        if verdict.HasField("score"):
            scores[verdict.task_id].append(verdict.score)
    # Attempts at one task are not independent, so a task counts once.
    mean = fmean(map(fmean, scores.values())) if scores else None
    return {
        "trials": len(verdicts),
        "scored": len(verdicts) - len(unscored),
        "unscored": len(unscored),
        "unscored_through_failure": sum(is_failure(verdict.stop_reason) for verdict in unscored),
        "unscored_by_cause": dict(
            Counter(Cause.Name(v.stop_reason).removeprefix("CAUSE_").lower() for v in unscored)
        ),
        "passed": sum(verdict.passed for verdict in verdicts),
        "mean_score": mean,
        "mean_score_ci95": wilson_interval(mean or 0.0, len(scores)),
        "caveats": dict(Counter(caveat for verdict in verdicts for caveat in verdict.caveats)),
        "usage": _usage([verdict.usage for verdict in verdicts if verdict.HasField("usage")]),
        **_by_kind(verdicts),
    }


def _usage(metered: Sequence[Usage]) -> dict[str, Any] | None:
    if not metered:
        return None
    totals = {
        field.name: sum(getattr(usage, field.name) for usage in metered) for field in Usage.DESCRIPTOR.fields
    }
    return totals if all(usage.HasField("cost_usd") for usage in metered) else totals | {"cost_usd": None}


def _by_kind(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    figures = {}
    for kind, aggregate in AGGREGATES.items():
        if own := [
            verdict for verdict in verdicts if verdict.kind == TaskKind.Value(f"TASK_KIND_{kind.upper()}")
        ]:
            figures[kind] = aggregate(own)
    return figures
