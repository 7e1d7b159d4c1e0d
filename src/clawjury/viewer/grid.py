"""The rows of a job's task-by-attempt grid, and what they can be filtered by."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from clawjury.protojson import enum_name
from clawjury.v1.task_pb2 import TaskKind
from clawjury.v1.trial_pb2 import Verdict
from clawjury.viewer import formats
from clawjury.viewer.catalogue import Job

MAX_CELLS = 20_000
# A label with more values, longer ones, or one for each task, describes rather than groups.
_MAX_CHOICES = 60
_MAX_LABEL = 40


@dataclass
class Row:
    task_id: str
    verdicts: list[Verdict]
    labels: dict[str, str]
    reason: str  # Why the first attempt that did not pass did not.


@dataclass
class Grid:
    rows: list[Row]
    choices: dict[str, list[str]]  # By label.
    is_cut: bool


def grid_of(job: Job) -> Grid:
    tasks = list(job.attempts.items())[: max(1, MAX_CELLS // max(1, job.report.folder.job.spec.attempts))]
    rows = [Row(task, found[:MAX_CELLS], _labels(found), _reason(found)) for task, found in tasks]
    values: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        for name, value in row.labels.items():
            values[name][value] += 1
    choices = {
        name: sorted(found)
        for name, found in sorted(values.items())
        if 1 < len(found) <= min(_MAX_CHOICES, found.total() - 1) and max(map(len, found)) <= _MAX_LABEL
    }
    return Grid(rows, choices, len(job.report.verdicts) > MAX_CELLS)


def _labels(verdicts: list[Verdict]) -> dict[str, str]:
    for verdict in verdicts:
        if verdict.path:
            return {**verdict.labels, "kind": enum_name(TaskKind.DESCRIPTOR, verdict.kind)}
    return {}


def _reason(verdicts: list[Verdict]) -> str:
    for verdict in verdicts:
        if verdict.path and not verdict.passed:
            return formats.reason(verdict) or formats.text(verdict.detail)
    return ""
