"""ClawBench's board: Intercepted, both Rewards, and the evaluator's pass rate."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from clawjury.v1.trial_pb2 import Cause, Verdict

# Each names a check of a verdict and a metric.
LENIENT, STRICT, EVALUATOR = "reward_lenient", "reward_strict", "evaluator_pass"
_SCRIPTED = "commit_by_agent_script"
_TITLES = {
    "intercepted": "Intercepted",
    LENIENT: "Reward (lenient)",
    STRICT: "Reward (strict)",
    "pass_rate": "Pass rate (evaluator)",
}


def aggregate(verdicts: Sequence[Verdict]) -> dict[str, Any] | None:
    """Rates from 0 to 1, over tasks. One that cannot be known yet is None."""
    scored = [verdict for verdict in verdicts if verdict.HasField("score")]
    unjudged = [verdict for verdict in verdicts if verdict.stop_reason == Cause.CAUSE_JUDGE_FAILED]
    if not (known := [*scored, *unjudged]):
        return None
    judges = sorted({verdict.judge for verdict in known})
    # A judge fails only on trials that might have passed, so a rate over the others would be too low.
    judged = scored if len(judges) == 1 and not unjudged else []
    evaluated = [verdict for verdict in judged if EVALUATOR in verdict.metrics]
    figures: dict[str, Any] = {
        "intercepted": _rate((verdict, verdict.intercepted) for verdict in known),
        **{name: _metric(judged, name) for name in (LENIENT, STRICT)},
        "pass_rate": _metric(evaluated, EVALUATOR),
        "judges": [judge for judge in judges if judge],
        "trials": len(verdicts),
        "counted": len(known),
        "evaluated": len(evaluated),
        "awaiting_judge": len(unjudged),
        _SCRIPTED: sum(
            any(check.name == _SCRIPTED and not check.passed for check in verdict.audit) for verdict in known
        ),
    }
    return figures | {"headline": _headline(figures, is_mixed=len(judges) > 1)}


def _metric(verdicts: Sequence[Verdict], name: str) -> float | None:
    return _rate((verdict, verdict.metrics[name]) for verdict in verdicts if name in verdict.metrics)


def _rate(outcomes: Iterable[tuple[Verdict, float]]) -> float | None:
    by_task = defaultdict(list)
    for verdict, outcome in outcomes:
        by_task[verdict.task_id].append(outcome)
    return fmean(map(fmean, by_task.values())) if by_task else None


def _headline(figures: dict[str, Any], *, is_mixed: bool) -> str:
    rates = [f"{title} {figures[name]:.1%}" for name, title in _TITLES.items() if figures[name] is not None]
    parts = [f"{', '.join(rates)}, over {figures['counted']} of {figures['trials']} browser trials."]
    if 0 < figures["evaluated"] < figures["counted"]:
        parts.append(f"The pass rate is over the {figures['evaluated']} that the evaluator saw.")
    if is_mixed:
        parts.append("No Reward: the trials were not all judged alike; `regrade` mends that.")
    elif figures["awaiting_judge"]:
        parts.append(f"No Reward yet: the judge failed on {figures['awaiting_judge']}.")
    elif figures["judges"]:
        parts.append(f"Judged by {figures['judges'][0]}.")
    if figures[_SCRIPTED]:
        parts.append(f"In {figures[_SCRIPTED]}, the agent's own script sent the final request.")
    return " ".join(parts)
