"""The figures of a job. An unscored trial is in no mean."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from operator import getitem
from statistics import fmean, quantiles
from typing import Any

from clawjury import protojson
from clawjury.causes import is_failure
from clawjury.report import breakdowns, browser, estimates, scenarios, workspace
from clawjury.report.breakdowns import TaskResult
from clawjury.v1.task_pb2 import TaskKind
from clawjury.v1.trial_pb2 import Cause, Usage, Verdict

# Each takes the verdicts of one kind, and gives that suite's own figures, or None. They go under the kind's
# name, and their `headline`, if they have one, is shown to people.
AGGREGATES: dict[str, Callable[[Sequence[Verdict]], dict[str, Any] | None]] = {
    "browser": browser.aggregate,
    "workspace": workspace.aggregate,
    "scenario": scenarios.aggregate,
}
# The published figures that would count a trial without a score as a zero: a name, a scale, and where it is.
_COUNT_ZEROS: dict[str, list[tuple[str, int, tuple[str, ...]]]] = {
    "browser": [
        ("Intercepted", 1, ("intercepted",)),
        ("Reward (lenient)", 1, (browser.LENIENT,)),
        ("Reward (strict)", 1, (browser.STRICT,)),
        ("pass rate", 1, ("pass_rate",)),
    ],
    "workspace": [("leaderboard", 100, ("leaderboard", "overall"))],
    "scenario": [("Final", 100, ("final_score",)), ("overall", 1, ("overall_score",))],
}
_MAX_K = 10


def summarise(verdicts: Sequence[Verdict]) -> dict[str, Any]:
    """A job's figures, as plain data. Intervals are clustered by task.

    An estimate is `{"value", "ci95", "n"}`, and its value is None where nothing was scored.

    Returns:
        Each kind's official figures, under `browser`, `workspace` or `scenario`, and then
        `lower_bounds`: `{"kind", "figure", "value", "out_of", "unscored", "note"}` for each official figure
            that takes an unscored trial as a zero;
        the keys of `breakdowns.figures`: counts, `coverage`, `mean_score`, `pass_rate` and their `_ci95`;
        `pass_k`: `{"k", "pass_at_k", "pass_all_k"}`, estimates over the tasks with k scored attempts;
        `breakdowns`, `native_gap` and `failed_checks`: see `breakdowns`;
        `execution`: `{"stop_reason", "status", "trials", "passed", "mean_score"}` for each way of ending;
        `usage` (tokens and cost) and `seconds` (`total`, `mean`, `median`, `p95`), or None;
        `unscored_through_failure`, `unscored_by_cause` and `caveats`, which count trials.
    """
    tasks = list(breakdowns.by_task(verdicts).values())
    unscored = [verdict for verdict in verdicts if not verdict.HasField("score")]
    kinds = {
        kind: own
        for kind in AGGREGATES
        for number in [TaskKind.Value(f"TASK_KIND_{kind.upper()}")]
        if (own := [verdict for verdict in verdicts if verdict.kind == number])
    }
    return {
        **{kind: AGGREGATES[kind](own) for kind, own in kinds.items()},
        "lower_bounds": [bound for kind, own in kinds.items() for bound in _lower_bounds(kind, own)],
        **breakdowns.figures(tasks),
        "unscored_through_failure": sum(is_failure(verdict.stop_reason) for verdict in unscored),
        "unscored_by_cause": dict(Counter(map(_cause, unscored))),
        "pass_k": _pass_k(tasks),
        "breakdowns": breakdowns.by_label(tasks),
        "native_gap": breakdowns.native_gap(tasks),
        "failed_checks": breakdowns.failed_checks(verdicts),
        "execution": _execution(verdicts),
        "caveats": dict(Counter(caveat for verdict in verdicts for caveat in verdict.caveats)),
        "usage": _usage([verdict.usage for verdict in verdicts if verdict.HasField("usage")]),
        "seconds": _seconds([protojson.seconds(v.duration) for v in verdicts if v.HasField("duration")]),
    }


def _lower_bounds(kind: str, verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    unscored = sum(not verdict.HasField("score") for verdict in verdicts)
    if not unscored or not any(verdict.HasField("score") or verdict.intercepted for verdict in verdicts):
        return []
    zeroed: Any = AGGREGATES[kind](_with_zeros(verdicts))
    return [
        {
            "kind": kind,
            "figure": figure,
            "value": value,
            "out_of": out_of,
            "unscored": unscored,
            "note": f"Lower bound: {kind} {figure} is at least {round(value, 4):g} of {out_of},"
            f" with {unscored} unscored trials taken as failures, as the suite would take them.",
        }
        for figure, out_of, keys in _COUNT_ZEROS[kind]
        if zeroed and isinstance(value := reduce(getitem, keys, zeroed), float)
    ]


def _with_zeros(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """An unscored trial keeps only its interception, which is known even if the judge then failed."""
    zeros = dict.fromkeys({name for verdict in verdicts for name in verdict.metrics}, 0.0)
    judge = max(verdict.judge for verdict in verdicts)
    return [
        v
        if v.HasField("score")
        else Verdict(
            task_id=v.task_id, labels=v.labels, score=0, metrics=zeros, intercepted=v.intercepted, judge=judge
        )
        for v in verdicts
    ]


def _pass_k(tasks: Sequence[TaskResult]) -> list[dict[str, Any]]:
    counts = [(len(task.scores), task.passes) for task in tasks]
    most = max((attempts for attempts, _ in counts), default=0)
    return [
        {
            "k": k,
            "pass_at_k": estimates.mean([estimates.pass_at(k, n, passes) for n, passes in counts if n >= k]),
            "pass_all_k": estimates.mean(
                [estimates.pass_all(k, n, passes) for n, passes in counts if n >= k]
            ),
        }
        for k in range(1, most + 1)
        if k <= _MAX_K or k == most
    ]


def _execution(verdicts: Sequence[Verdict]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, bool], list[Verdict]] = {}
    for verdict in verdicts:
        groups.setdefault((_cause(verdict), verdict.HasField("score")), []).append(verdict)
    return [
        {
            "stop_reason": cause,
            "status": "scored" if is_scored else "unscored",
            "trials": len(found),
            "passed": sum(verdict.passed for verdict in found) if is_scored else None,
            "mean_score": fmean(verdict.score for verdict in found) if is_scored else None,
        }
        for (cause, is_scored), found in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


def _cause(verdict: Verdict) -> str:
    return protojson.enum_name(Cause.DESCRIPTOR, verdict.stop_reason)


def _seconds(durations: Sequence[float]) -> dict[str, float] | None:
    if not durations:
        return None
    cuts = quantiles(durations, n=20, method="inclusive") if len(durations) > 1 else [durations[0]] * 19
    return {"total": sum(durations), "mean": fmean(durations), "median": cuts[9], "p95": cuts[18]}


def _usage(metered: Sequence[Usage]) -> dict[str, Any] | None:
    if not metered:
        return None
    totals = {
        field.name: sum(getattr(usage, field.name) for usage in metered) for field in Usage.DESCRIPTOR.fields
    }
    return totals if all(usage.HasField("cost_usd") for usage in metered) else totals | {"cost_usd": None}
