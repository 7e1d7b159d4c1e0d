"""A job's results, as data, as a table and as a web page."""

from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from clawjury import protojson
from clawjury.jobs import JobFolder
from clawjury.report.breakdowns import TaskResult, by_task
from clawjury.report.summary import AGGREGATES, summarise
from clawjury.v1.task_pb2 import Task
from clawjury.v1.trial_pb2 import Cause, Status, TrialId, Verdict


@dataclass
class Report:
    folder: JobFolder
    verdicts: list[Verdict]  # One for each planned trial.

    @classmethod
    def of(cls, path: Path) -> "Report":
        folder = JobFolder(path)
        task = cache(folder.task)
        verdicts = [
            folder.verdict(trial) or _awaited(trial, task(trial.task_digest)) for trial in folder.planned()
        ]
        order = {task.id: place for place, task in enumerate(folder.job.tasks)}
        return cls(folder, sorted(verdicts, key=lambda verdict: order.get(verdict.task_id, 0)))

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What names the job in a table."""
        spec = self.folder.job.spec
        return {
            "job": str(self.folder.path),
            "suite": spec.suite,
            "agent": spec.agent.name or spec.agent.command or "submitted files",
            "model": spec.model.name or None,
        }

    @cached_property
    def tasks(self) -> dict[str, TaskResult]:
        return by_task(self.verdicts)

    @cached_property
    def digests(self) -> dict[str, str]:
        """By task."""
        return {task.id: task.digest for task in self.folder.job.tasks}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """`identity`, and all that `summarise` gives."""
        return {**self.identity, **summarise(self.verdicts)}

    @cached_property
    def trials(self) -> list[dict[str, Any]]:
        return [protojson.to_dict(verdict) for verdict in self.verdicts]

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, "trials": self.trials}

    def kind_headlines(self) -> list[str]:
        """Each suite's own figures, for people."""
        lines = [line for kind in AGGREGATES if (line := (self.summary.get(kind) or {}).get("headline"))]
        return lines + [bound["note"] for bound in self.summary["lower_bounds"]]

    def headline(self) -> str:
        summary = self.summary
        coverage = f"{summary['scored']} of {summary['trials']} trials scored"
        if summary["mean_score"] is None:
            return f"No score: {coverage}."
        low, high = summary["mean_score_ci95"]
        return f"Mean score {summary['mean_score']:.3f} (95% interval {low:.3f} to {high:.3f}); {coverage}."


def _awaited(trial: TrialId, task: Task) -> Verdict:
    # Importing any suite module loads every format, which a finished job's report need not wait for.
    from clawjury.suites.suite import kind_number

    return Verdict(
        task_id=trial.task_id,
        attempt=trial.attempt,
        kind=kind_number(task),
        labels=task.labels,
        status=Status.STATUS_UNSCORED,
        stop_reason=Cause.CAUSE_INTERRUPTED,
        detail="no verdict yet",
    )
