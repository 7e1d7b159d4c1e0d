"""A job's results, as data, as a table and as a web page."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from clawjury import protojson
from clawjury.jobs import JobFolder
from clawjury.report.summary import AGGREGATES, summarise
from clawjury.v1.trial_pb2 import Cause, Status, Verdict


@dataclass
class Report:
    folder: JobFolder
    verdicts: list[Verdict]  # One for each planned trial.

    @classmethod
    def of(cls, path: Path) -> "Report":
        folder = JobFolder(path)
        verdicts = [
            folder.verdict(planned)
            or Verdict(
                task_id=planned.task_id,
                attempt=planned.attempt,
                status=Status.STATUS_UNSCORED,
                stop_reason=Cause.CAUSE_INTERRUPTED,
                detail="no verdict yet",
            )
            for planned in folder.planned()
        ]
        order = {task.id: place for place, task in enumerate(folder.job.tasks)}
        return cls(folder, sorted(verdicts, key=lambda verdict: order.get(verdict.task_id, 0)))

    @cached_property
    def summary(self) -> dict[str, Any]:
        spec = self.folder.job.spec
        identity = {
            "job": str(self.folder.path),
            "suite": spec.suite,
            "agent": spec.agent.name or spec.agent.command or "submitted files",
            "model": spec.model.name or None,
        }
        return {**identity, **summarise(self.verdicts)}

    @cached_property
    def trials(self) -> list[dict[str, Any]]:
        return [protojson.to_dict(verdict) for verdict in self.verdicts]

    def to_dict(self) -> dict[str, Any]:
        return {"summary": self.summary, "trials": self.trials}

    def kind_headlines(self) -> list[str]:
        """Each suite's own figures, for people."""
        return [line for kind in AGGREGATES if (line := (self.summary.get(kind) or {}).get("headline"))]

    def headline(self) -> str:
        summary = self.summary
        coverage = f"{summary['scored']} of {summary['trials']} trials scored"
        if summary["mean_score"] is None:
            return f"No score: {coverage}."
        low, high = summary["mean_score_ci95"]
        return f"Mean score {summary['mean_score']:.3f} (95% interval {low:.3f} to {high:.3f}); {coverage}."
