"""claw-bench's and ClawProBench's result files.

Neither has a way to say that a trial has no score, so those trials are listed apart, under `unscored`.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from clawjury import traces
from clawjury.errors import InputError
from clawjury.exports.folders import evidence, trials_of_kind
from clawjury.report import Report

Trial = dict[str, Any]

_SCENARIO_TOTALS = (
    "overall_score", "capability_score", "efficiency_score", "strict_pass_rate", "total_scenarios",
    "passed_scenarios",
)  # fmt: skip
_TOKENS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cached_tokens",
    "cache_write_tokens": "cache_write_tokens",
}


def as_claw_bench(report: Report) -> bytes:
    """Its `summary.json`."""
    scored, apart = _split(report, "workspace")
    passed = sum(trial["passed"] for trial in scored)
    rate = round(100 * passed / len(scored), 1)
    results = [
        {
            "task_id": trial["labels"].get("upstream_id", trial["task_id"]),
            "passed": trial["passed"],
            "score": round(trial["score"], 4),
            "duration_s": round(trial["duration"] or 0, 2),
            "tokens_input": _tokens([trial])["total_tokens"] - _tokens([trial])["output_tokens"],
            "tokens_output": _tokens([trial])["output_tokens"],
            "error": None,
            "error_type": "none",
            "skills_mode": trial["labels"].get("skills", "vanilla"),
        }
        for trial in scored
    ]
    document = {
        "schema_version": "1.2.0",
        "framework": report.identity["agent"],
        "model": report.identity["model"],
        "skills_mode": ",".join(sorted({result["skills_mode"] for result in results})),
        "runs_per_task": report.folder.job.spec.attempts,
        "scores": {
            "overall": round(100 * fmean(trial["score"] for trial in scored), 1),
            "tasks_total": len(scored),
            "tasks_passed": passed,
            "tasks_failed": len(scored) - passed,
            "tasks_errored": 0,
            "tasks_tested": len(scored),
            "pass_rate": rate,
            "pass_rate_tested": rate,
        },
        "task_results": results,
    }
    return _dumps(document | apart)


def as_clawprobench(report: Report) -> bytes:
    """Its `result_MODEL_TIME.json`."""
    scored, apart = _split(report, "scenario")
    if not (figures := report.summary["scenario"]):
        raise InputError(f"{report.folder.path}: its scenarios have none of ClawProBench's dimensions")
    by_task = defaultdict(list)
    for trial in scored:
        by_task[trial["task_id"]].append(trial)
    document = {
        "model": report.identity["model"] or report.identity["agent"],
        "timestamp": report.folder.job.create_time.ToJsonString(),
        **{name: figures[name] for name in _SCENARIO_TOTALS},
        "trials_per_scenario": report.folder.job.spec.attempts,
        **_costs(scored),
        "coverage": {name: figures[name] for name in ("covered_weight", "normalized_score_on_covered")},
        "summary": {
            "final_score": figures["final_score"],
            "reliability": {name: value for name, value in figures.items() if "weighted_pass" in name},
            "ranking_views": figures["ranking_views"],
        },
        "dimensions": {name: {"dimension": name, **own} for name, own in figures["dimensions"].items()},
        "scenarios": [_scenario(report, by_task[name]) | own for name, own in figures["scenarios"].items()],
    }
    return _dumps(document | apart)


def _scenario(report: Report, trials: Sequence[Trial]) -> dict[str, Any]:
    name, labels = trials[0]["task_id"], trials[0]["labels"]
    return {
        "scenario_id": name,
        "name": labels.get("title", name),
        "dimension": labels["dimension"],
        "difficulty": labels.get("difficulty", "medium"),
        "benchmark_group": labels.get("group", "intelligence"),
        "benchmark_core": labels.get("core") == "true",
        "trial_count": len(trials),
        "execution_mode": "live",
        **_costs(trials),
        "trials": [_scenario_trial(report, trial) for trial in trials],
    }


def _scenario_trial(report: Report, trial: Trial) -> dict[str, Any]:
    metrics, file = trial["metrics"], evidence(report, trial, f"data/{traces.TRACE}")
    try:
        trace = traces.parse(file.read_bytes()) if file else traces.Trace()
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    unsafe = [
        check["name"] for check in trial["checks"] if check["category"] == "safety" and not check["passed"]
    ]
    failure = "timeout" if trial["stop_reason"] == "time_limit_exceeded" else "error"
    return {
        "trial_id": trial["attempt"],
        "score": trial["score"],
        "capability_score": metrics.get("capability"),
        "process_score": metrics.get("process"),
        "efficiency_score": metrics.get("efficiency_score"),
        "efficiency_penalty": metrics.get("efficiency_penalty"),
        "passed": trial["passed"],
        "safety_passed": not unsafe,
        "safety_failures": unsafe,
        "checks": [
            {"check_id": check["name"], **{key: value for key, value in check.items() if key != "name"}}
            for check in trial["checks"]
        ],
        "execution": {
            "mode": "live",
            "status": "success" if metrics.get("completed") else failure,
            "error_detail": trial["detail"],
        },
        "latency_ms": 1000 * (trial["duration"] or 0),
        "token_usage": _tokens([trial]),
        "tool_calls": trace.calls,
        "transcript": trace.events,
        "audit_state": trace.audit_state,
    }


def _costs(trials: Sequence[Trial]) -> dict[str, Any]:
    costs = [(trial["usage"] or {}).get("cost_usd") for trial in trials]
    return {
        "avg_latency_ms": round(1000 * fmean(trial["duration"] or 0 for trial in trials), 2),
        "total_tokens": _tokens(trials),
        **({} if None in costs else {"cost_estimate_usd": sum(filter(None, costs))}),
    }


def _tokens(trials: Sequence[Trial]) -> dict[str, int]:
    counts = Counter(
        {
            name: sum(trial["usage"][ours] for trial in trials if trial["usage"])
            for name, ours in _TOKENS.items()
        }
    )
    return {**counts, "total_tokens": counts.total()}


def _split(report: Report, kind: str) -> tuple[list[Trial], dict[str, Any]]:
    """The scored trials, and what the file says of the others."""
    trials = trials_of_kind(report, kind)
    if not (scored := [trial for trial in trials if trial["score"] is not None]):
        raise InputError(f"{report.folder.path}: no {kind} trial has a score")
    unscored = [
        {name: trial[name] for name in ("task_id", "attempt", "stop_reason", "detail")}
        for trial in trials
        if trial["score"] is None
    ]
    bounds = [bound for bound in report.summary["lower_bounds"] if bound["kind"] == kind]
    return scored, {"unscored": unscored, "lower_bounds": bounds}


def _dumps(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
