"""Figures over several jobs, kept while the jobs are unchanged: a live page asks again and again."""

from functools import lru_cache
from typing import Any

from clawjury.report.comparison import compare
from clawjury.report.leaderboard import leaderboard
from clawjury.viewer.catalogue import Job


@lru_cache(maxsize=1)
def leaderboard_of(jobs: tuple[Job, ...]) -> dict[str, Any]:
    """Each row's `job` is the viewer's."""
    by_path = {job.report.identity["job"]: job for job in jobs}
    found = leaderboard([job.report for job in jobs])
    for board in found["boards"]:
        for row in board["rows"]:
            row["job"] = by_path[row["job"]]
    return found


@lru_cache(maxsize=2)
def comparison_of(a: Job, b: Job) -> dict[str, Any]:
    return compare(a.report, b.report)
