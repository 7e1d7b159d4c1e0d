"""Many jobs, ranked on the tasks that they share."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from clawjury.report import Report, breakdowns, estimates

_FEWEST_TO_CORRELATE = 3


def leaderboard(reports: Sequence[Report]) -> dict[str, Any]:
    """One board for each suite, and how far their orders agree.

    Returns:
        `boards`: `{"suite", "shared_tasks", "left_out_tasks", "rows", "matrix", "warnings"}`.
            A row has a job's identity, `breakdowns.figures` on the shared tasks, its `rank`, its `rank_range`
            (the best and worst rank that paired intervals allow), and the whole job's `job_coverage`,
            `cost_usd` and `mean_seconds`. A job with no score at all comes last, with no rank.
            `matrix` is `{"models", "runtimes", "cells"}`: `cells[model][runtime]` is an estimate or None.
        `correlations`: `{"between": [NAME, NAME], "value", "ci95", "n"}`, Spearman's rho over three or more
            pairs of model and runtime: between two suites, or a suite's correctness and its composite score.
    """
    suites = defaultdict(list)
    for report in reports:
        suites[report.identity["suite"]].append(report)
    boards = {suite: _Board(found) for suite, found in sorted(suites.items())}
    means = {suite: board.entrant_means() for suite, board in boards.items()}
    compared = [([a, b], means[a], means[b]) for a, b in combinations(boards, 2)]
    compared += [
        ([f"{suite}: correctness", f"{suite}: composite"], board.entrant_metric("correctness"), means[suite])
        for suite, board in boards.items()
    ]
    return {
        "boards": [{"suite": suite, **board.to_dict()} for suite, board in boards.items()],
        "correlations": [
            {"between": names, **estimates.spearman(pairs)}
            for names, first, second in compared
            if len(pairs := sorted((first[e], second[e]) for e in first if e in second))
            >= _FEWEST_TO_CORRELATE
        ],
    }


Entrant = tuple[str, str]  # A model and a runtime.


class _Board:
    def __init__(self, reports: Sequence[Report]) -> None:
        self.reports = reports
        scored = [{name for name, task in report.tasks.items() if task.scores} for report in reports]
        # A job that scored nothing, or has only just begun, would leave the others no task to share.
        self.ranked = [report for report, names in zip(reports, scored, strict=True) if names]
        self.shared = sorted(set.intersection(*filter(None, scored))) if self.ranked else []
        self.scores = [[report.tasks[name].score for name in self.shared] for report in self.ranked]

    def to_dict(self) -> dict[str, Any]:
        left_out = len({name for report in self.reports for name in report.tasks}) - len(self.shared)
        changed = [name for name in self.shared if len({r.digests.get(name) for r in self.ranked}) > 1]
        warnings = [f"{left_out} tasks lack a score in some job, and are left out."] * bool(left_out)
        if changed:
            warnings.append(f"{len(changed)} tasks differ in content between the jobs, such as {changed[0]}.")
        return {
            "shared_tasks": len(self.shared),
            "left_out_tasks": left_out,
            "rows": self._rows(),
            "matrix": self._matrix(),
            "warnings": warnings,
        }

    def entrant_means(self) -> dict[Entrant, float]:
        return {entrant: fmean(scores) for entrant, scores in self._entrant_scores().items()}

    def entrant_metric(self, metric: str) -> dict[Entrant, float]:
        """Empty unless every scored trial of the shared tasks has the metric."""
        shared = set(self.shared)
        values: dict[Entrant, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for report in self.ranked:
            for verdict in report.verdicts:
                if verdict.task_id in shared and verdict.HasField("score"):
                    if metric not in verdict.metrics:
                        return {}
                    values[_entrant(report)][verdict.task_id].append(verdict.metrics[metric])
        return {entrant: fmean(map(fmean, tasks.values())) for entrant, tasks in values.items()}

    def _entrant_scores(self) -> dict[Entrant, list[float]]:
        """By shared task. Jobs of one entrant are averaged."""
        jobs = defaultdict(list)
        for report, scores in zip(self.ranked, self.scores, strict=True):
            if scores:
                jobs[_entrant(report)].append(scores)
        return {entrant: list(map(fmean, zip(*found, strict=True))) for entrant, found in jobs.items()}

    def _rows(self) -> list[dict[str, Any]]:
        count = len(self.ranked) if self.shared else 0
        means = [fmean(scores) for scores in self.scores[:count]]
        ranges = [[1, count] for _ in means]
        for i, j in combinations(range(count), 2):
            differences = [x - y for x, y in zip(self.scores[i], self.scores[j], strict=True)]
            low, high = estimates.paired_difference(differences)["ci95"]
            if low > 0 or high < 0:
                winner, loser = (i, j) if low > 0 else (j, i)
                ranges[winner][1] -= 1
                ranges[loser][0] += 1
        places = {
            id(report): {"rank": 1 + sum(other > mean for other in means), "rank_range": span}
            for report, mean, span in zip(self.ranked[:count], means, ranges, strict=True)
        }
        rows = [
            {
                **places.get(id(report), {"rank": None, "rank_range": None}),
                **report.identity,
                **breakdowns.figures([report.tasks[name] for name in self.shared if name in report.tasks]),
                "job_coverage": report.summary["coverage"],
                "cost_usd": (report.summary["usage"] or {}).get("cost_usd"),
                "mean_seconds": (report.summary["seconds"] or {}).get("mean"),
            }
            for report in self.reports
        ]
        return sorted(rows, key=lambda row: row["rank"] or count + 1)

    def _matrix(self) -> dict[str, Any]:
        cells = {entrant: estimates.mean(scores) for entrant, scores in self._entrant_scores().items()}
        models, runtimes = (sorted({entrant[side] for entrant in cells}) for side in (0, 1))
        return {
            "models": models,
            "runtimes": runtimes,
            "cells": {
                model: {runtime: cells.get((model, runtime)) for runtime in runtimes} for model in models
            },
        }


def _entrant(report: Report) -> Entrant:
    return report.identity["model"] or "no model", report.identity["agent"]
