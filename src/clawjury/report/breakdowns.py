"""Where a job's score comes from: by label, by kind of failed check, and native against workspace."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

from clawjury import protojson
from clawjury.report import estimates
from clawjury.scenarios import NATIVE
from clawjury.v1.task_pb2 import TaskKind
from clawjury.v1.trial_pb2 import Verdict

# The labels that each breakdown reads. A scenario lists its surfaces with commas.
_BREAKDOWNS = {
    "domain": ("domain",),
    "difficulty": ("difficulty", "level"),
    "dimension": ("dimension",),
    "surface": ("surfaces",),
    "skills": ("skills",),
}
# Suites do not say what a check is about, so the first family with a word of its name takes it.
_FAMILIES = {
    "final request": "interception",
    "model judge": "judge lenient strict reward evaluator",
    "crash": "verifier checker",
    "safety": "safety secret secrets leak leaked unchanged",
    "missing output": "exists exist created",
    "format": "json csv yaml schema format header headers columns keys fields structure encoding utf parse",
    "evidence": "evidence refs citation citations",
}
_MAX_CHECKS = 10


@dataclass
class TaskResult:
    """The attempts at one task."""

    kind: str
    labels: dict[str, str]
    trials: int = 0
    scores: list[float] = field(default_factory=list)  # Of the scored ones.
    passes: int = 0

    @property
    def score(self) -> float:
        return fmean(self.scores)

    @property
    def pass_rate(self) -> float:
        return self.passes / len(self.scores)


def by_task(verdicts: Iterable[Verdict]) -> dict[str, TaskResult]:
    tasks: dict[str, TaskResult] = {}
    for verdict in verdicts:
        if not (task := tasks.get(verdict.task_id)):
            kind = protojson.enum_name(TaskKind.DESCRIPTOR, verdict.kind)
            task = tasks[verdict.task_id] = TaskResult(kind, dict(verdict.labels))
        task.trials += 1
        if verdict.HasField("score"):
            task.scores.append(verdict.score)
            task.passes += verdict.passed
    return tasks


def figures(tasks: Sequence[TaskResult]) -> dict[str, Any]:
    """Counts, mean score and pass rate of some tasks. Each task with a score counts once."""
    scored = [task for task in tasks if task.scores]
    score = estimates.mean([task.score for task in scored])
    rate = estimates.mean([task.pass_rate for task in scored])
    trials, scored_trials = sum(task.trials for task in tasks), sum(len(task.scores) for task in tasks)
    return {
        "tasks": len(tasks),
        "scored_tasks": len(scored),
        "trials": trials,
        "scored": scored_trials,
        "unscored": trials - scored_trials,
        "coverage": scored_trials / trials if trials else 0.0,
        "passed": sum(task.passes for task in tasks),
        "mean_score": score["value"],
        "mean_score_ci95": score["ci95"],
        "pass_rate": rate["value"],
        "pass_rate_ci95": rate["ci95"],
    }


def by_label(tasks: Sequence[TaskResult]) -> dict[str, list[dict[str, Any]]]:
    """For each breakdown that the tasks have labels for, rows of a `name` and its `figures`."""
    groups: dict[str, dict[str, list[TaskResult]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        groups["kind"][task.kind].append(task)
        for breakdown, labels in _BREAKDOWNS.items():
            if value := next(filter(None, map(task.labels.get, labels)), ""):
                for name in value.split(",") if breakdown == "surface" else [value]:
                    groups[breakdown][name].append(task)
    return {
        breakdown: [{"name": name, **figures(found)} for name, found in sorted(groups[breakdown].items())]
        for breakdown in ("kind", *_BREAKDOWNS)
        if breakdown in groups
    }


def native_gap(tasks: Sequence[TaskResult]) -> dict[str, Any] | None:
    """Native scenarios' mean score minus the others', `raw` and `stratified` by dimension and difficulty."""
    strata: dict[tuple[str, str], tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for task in tasks:
        if task.kind == "scenario" and task.scores:
            stratum = strata[task.labels.get("dimension", ""), task.labels.get("difficulty", "")]
            stratum[task.labels.get("source") != NATIVE].append(task.score)
    native, workspace = ([score for both in strata.values() for score in both[side]] for side in (0, 1))
    if not native or not workspace:
        return None
    return {
        "native": estimates.mean(native),
        "workspace": estimates.mean(workspace),
        "raw": estimates.stratified_difference([(native, workspace)]),
        "stratified": estimates.stratified_difference(strata.values()),
        "strata": sum(all(both) for both in strata.values()),
    }


def failed_checks(verdicts: Iterable[Verdict]) -> list[dict[str, Any]]:
    """Families of failed checks, with the `trials` and `tasks` that they touch, the commonest first."""
    names: dict[str, Counter[str]] = defaultdict(Counter)
    tasks: dict[str, Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        families = set()
        for check in verdict.checks:
            if not check.passed:
                family, name = _classify(check.category, check.name)
                names[family][name] += 1
                families.add(family)
        for family in families:
            tasks[family][verdict.task_id] += 1
    rows: list[dict[str, Any]] = [
        {
            "family": family,
            "failures": counts.total(),
            "trials": tasks[family].total(),
            "tasks": len(tasks[family]),
            "checks": [{"name": name, "failures": n} for name, n in counts.most_common(_MAX_CHECKS)],
        }
        for family, counts in names.items()
    ]
    return sorted(rows, key=lambda row: (-row["trials"], row["family"]))


@lru_cache(maxsize=16_384)
def _classify(category: str, name: str) -> tuple[str, str]:
    """A check's family, and its name without a test's class and parameters."""
    name = name.partition("[")[0].rpartition("::")[2]
    if category not in ("", "correctness"):
        return category, name
    words = set(re.findall("[a-z]+", name.lower()))
    return next((family for family, own in _FAMILIES.items() if words & set(own.split())), "content"), name
