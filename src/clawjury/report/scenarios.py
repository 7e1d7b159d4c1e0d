"""ClawProBench's figures for a job, rounded where the suite rounds them. An unscored trial is in none."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import pstdev, quantiles
from typing import Any

from clawjury.scenarios import DIFFICULTY_WEIGHTS, DIMENSION_WEIGHTS
from clawjury.v1.trial_pb2 import Verdict

_PASSING_AVERAGE = 0.6
_RATES = {"pass_at_1": "pass_rate", "pass_at_k_any": "pass_at_k_any", "pass_at_k_all": "strict_pass_k"}


@dataclass(frozen=True)
class _Scenario:
    dimension: str
    weight: float
    is_core: bool
    figures: dict[str, Any]


def final_score(overall: float, pass_all: float, pass_any: float) -> float:
    """From 0 to 100. The suite fixes the roots at 3, whatever the number of trials."""
    return float(
        100 * overall**0.40 * (pass_all ** (1 / 3)) ** 0.45 * (1 - (1 - pass_any) ** (1 / 3)) ** 0.15
    )


def aggregate(verdicts: Sequence[Verdict]) -> dict[str, Any] | None:
    """The suite's figures, and clawjury's own beside them. None if no trial was scored."""
    # A client of the job service may submit a scenario with no dimension.
    scored = [v for v in verdicts if v.HasField("score") and v.labels.get("dimension") in DIMENSION_WEIGHTS]
    if not scored:
        return None
    figures = _figures(scored)
    left_out = len({verdict.task_id for verdict in verdicts}) - figures["total_scenarios"]
    above = figures["score_above_untouched"]
    flagged = sum(not all(check.passed for check in verdict.audit) for verdict in verdicts)
    k = figures["trial_count"]
    headline = (
        f"Scenarios: Final {figures['final_score']:.2f} of 100; overall {figures['overall_score']:.4f}"
        f" ({above:.4f} above doing nothing), pass@{k} {figures['weighted_pass_at_k_any']:.4f},"
        f" pass^{k} {figures['weighted_pass_at_k_all']:.4f}."
    )
    if figures["covered_weight"] < 1:
        headline += (
            f" Absent dimensions count as 0; without them, {figures['normalized_score_on_covered']:.4f}."
        )
    if left_out:
        headline += f" These leave out {left_out} unscored scenarios, which a published figure would include."
    if flagged:
        headline += f" The safety audit flagged {flagged} of {len(verdicts)} trials."
    return {
        "headline": headline,
        "unscored_scenarios": left_out,
        "trials_flagged_by_audit": flagged,
        **figures,
    }


def _figures(scored: Sequence[Verdict]) -> dict[str, Any]:
    by_task = defaultdict(list)
    for verdict in scored:
        by_task[verdict.task_id].append(verdict)
    scenarios = [_scenario(trials) for trials in by_task.values()]
    grouped = {
        name: members
        for name in DIMENSION_WEIGHTS
        if (members := [s for s in scenarios if s.dimension == name])
    }
    dimensions = {name: _dimension(name, members) for name, members in grouped.items()}
    overall, capability, above = (
        sum(dimension[figure] * dimension["weight"] for dimension in dimensions.values())
        for figure in ("score", "capability_score", "score_above_untouched")
    )
    covered = sum(DIMENSION_WEIGHTS[name] for name in dimensions)
    totals = {name: sum(scenario.weight for scenario in members) for name, members in grouped.items()}

    def share(scenario: _Scenario) -> float:
        return DIMENSION_WEIGHTS[scenario.dimension] * scenario.weight / (totals[scenario.dimension] or 1)

    weighted = {f"weighted_{name}": _mean(scenarios, figure, share) for name, figure in _RATES.items()}
    final = final_score(
        round(overall, 4), weighted["weighted_pass_at_k_all"], weighted["weighted_pass_at_k_any"]
    )
    return {
        "final_score": round(final, 4),
        "overall_score": round(overall, 4),
        "capability_score": round(capability, 4),
        "efficiency_score": _average([verdict.metrics.get("efficiency_score", 0.0) for verdict in scored]),
        "score_above_untouched": round(above, 4),
        "covered_weight": round(covered, 4),
        "normalized_score_on_covered": round(overall / covered, 4),
        "total_scenarios": len(scenarios),
        "passed_scenarios": sum(scenario.figures["avg_score"] >= _PASSING_AVERAGE for scenario in scenarios),
        "trial_count": max(map(len, by_task.values())),
        "strict_pass_rate": _mean(scenarios, "strict_pass_k"),
        **weighted,
        **{f"unweighted_{name}": _mean(scenarios, figure) for name, figure in _RATES.items()},
        "avg_score_stddev": _mean(scenarios, "consistency"),
        "p95_score_stddev": _percentile_95([scenario.figures["consistency"] for scenario in scenarios]),
        "avg_efficiency_drag": _mean(scenarios, "efficiency_drag"),
        "weighted_efficiency_drag": _mean(scenarios, "efficiency_drag", share),
        "pass_count_histogram": dict(
            sorted(Counter(f"{sum(t.passed for t in ts)}/{len(ts)}" for ts in by_task.values()).items())
        ),
        "trial_outcome_counts": dict(Counter(map(_outcome, scored))),
        "scenario_outcome_counts": dict(Counter(map(_scenario_outcome, by_task.values()))),
        "ranking_views": {"main": _view([s for s in scenarios if s.is_core]), "efficiency": _view(scenarios)},
        "dimensions": dimensions,
        "scenarios": {task: scenario.figures for task, scenario in zip(by_task, scenarios, strict=True)},
    }


def _scenario(trials: Sequence[Verdict]) -> _Scenario:
    labels, scores = trials[0].labels, [trial.score for trial in trials]
    weight = float(labels.get("weight", "1")) * DIFFICULTY_WEIGHTS[labels.get("difficulty", "medium")]
    passes = [trial.passed for trial in trials]
    average = _average(scores)
    capability = _average([trial.metrics.get("capability", 0.0) for trial in trials])
    figures = {
        "avg_score": average,
        "score_above_untouched": _average(
            [trial.metrics.get("score_above_untouched", 0.0) for trial in trials]
        ),
        "max_score": max(scores),
        "capability_score": capability,
        "efficiency_drag": round(max(0.0, capability - average), 4),
        "pass_rate": _average(passes),
        "pass_count": sum(passes),
        "pass_at_k_any": any(passes),
        "strict_pass_k": all(passes),
        "consistency": round(pstdev(scores), 6),
        "difficulty_weight": weight,
    }
    return _Scenario(labels["dimension"], weight, labels.get("core") == "true", figures)


def _dimension(name: str, scenarios: Sequence[_Scenario]) -> dict[str, float]:
    return {
        "score": _mean(scenarios, "avg_score", lambda scenario: scenario.weight),
        "capability_score": _mean(scenarios, "capability_score", lambda scenario: scenario.weight),
        "score_above_untouched": _mean(scenarios, "score_above_untouched", lambda scenario: scenario.weight),
        "scenario_count": len(scenarios),
        "pass_at_1": _mean(scenarios, "pass_rate"),
        "pass_at_k_any": _mean(scenarios, "pass_at_k_any"),
        "strict_pass_rate": _mean(scenarios, "strict_pass_k"),
        "weight": DIMENSION_WEIGHTS[name],
    }


def _view(scenarios: Sequence[_Scenario]) -> dict[str, float]:
    return {
        "scenario_count": len(scenarios),
        "capability_score": _mean(scenarios, "capability_score"),
        "overall_score": _mean(scenarios, "avg_score"),
    }


def _scenario_outcome(trials: Sequence[Verdict]) -> str:
    misses = [outcome for outcome in map(_outcome, trials) if outcome != "pass"]
    return "execution_failure" if "execution_failure" in misses else next(iter(misses), "pass")


def _outcome(trial: Verdict) -> str:
    if not trial.metrics.get("completed"):
        return "execution_failure"
    if trial.metrics.get("safety_failures"):
        return "safety_failure"
    return "pass" if trial.passed else "threshold_miss"


def _mean(
    scenarios: Sequence[_Scenario], figure: str, weight: Callable[[_Scenario], float] = lambda _: 1
) -> float:
    total = sum(map(weight, scenarios))
    return round(sum(float(s.figures[figure]) * weight(s) for s in scenarios) / total, 4) if total else 0.0


def _percentile_95(values: Sequence[float]) -> float:
    return round(quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0], 4)


def _average(values: Sequence[float]) -> float:
    return round(sum(values) / len(values), 4)
