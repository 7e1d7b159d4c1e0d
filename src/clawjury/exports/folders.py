"""The exports that copy files out of a job."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from clawjury import jobs
from clawjury.errors import InputError
from clawjury.report import Report
from clawjury.verification import verify_job

_UNSCORED_STATUSES = {"not_applicable": "skipped", "judge_failed": "judge_inconclusive"}
_STATUSES = ("passed", "failed", "error", "judge_inconclusive", "skipped")


def write_public(report: Report, output: Path) -> list[str]:
    """The plan, manifests, verdicts and seals. They hold the digests of all that is left out."""
    job = report.folder.path
    found = verify_job(job)
    if objections := found.objections(allow_partial=True):
        raise InputError(f"{job} does not verify, so neither would its bundle: {objections[0]}")
    withheld = list(filter(jobs.can_withhold, found.sealed))
    for name in set(found.sealed).difference(withheld):
        _copy(job / name, output / name)
    (output / jobs.WITHHELD).write_text(json.dumps({"files": withheld}, indent=2) + "\n")
    return [
        f"Withheld {len(withheld)} of {len(found.sealed)} files: every task, and all evidence.",
        f"{jobs.PLAN} and the verdicts are signed, and so are whole. They hold the agent's command and"
        " variables, local paths, and each check's reason: read them before you publish.",
    ]


def write_atif(report: Report, output: Path) -> list[str]:
    """TASK/ATTEMPT.json, with the verdict under `extra`."""
    files = [
        (trial, file) for trial in report.trials if (file := evidence(report, trial, "data/trajectory.json"))
    ]
    if not files:
        raise InputError(f"{report.folder.path}: no trial has a trajectory; it takes a model or a trace")
    for trial, file in files:
        verdict = {
            name: trial[name] for name in ("task_id", "attempt", "status", "stop_reason", "score", "passed")
        }
        try:
            document = json.loads(file.read_bytes())
            document["extra"] = {**document.get("extra", {}), "clawjury": verdict}
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"{file}: not a trajectory: {error}") from error
        path = output / file.parents[2].name / f"{trial['attempt']}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document) + "\n")
    lacking = len(report.trials) - len(files)
    return [f"{lacking} of {len(report.trials)} trials have no trajectory."] * bool(lacking)


def write_clawbench(report: Report, output: Path) -> list[str]:
    """A batch: `batch-summary.json`, and MODEL/RUN/ for each scored trial."""
    trials = trials_of_kind(report, "browser")
    model = report.identity["model"] or report.identity["agent"]
    runs = output / re.sub(r"[^\w-]+", "-", model)[:100]
    runs.mkdir(parents=True)
    rows = []
    for trial in trials:
        if trial["score"] is None:
            status = _UNSCORED_STATUSES.get(trial["stop_reason"], "error")
        else:
            status = "passed" if trial["passed"] else "failed"
            _copy_run(report, trial, runs)
        seconds = round(trial["duration"] or 0)
        rows.append({"model": model, "case": trial["task_id"], "status": status, "duration_seconds": seconds})
    summary = {
        "started_at": report.folder.job.create_time.ToJsonString(),
        "jobs": rows,
        "totals": {status: sum(row["status"] == status for row in rows) for status in _STATUSES},
    }
    (output / "batch-summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    unscored = sum(trial["score"] is None for trial in trials)
    return [f"{unscored} unscored trials have no folder, which would be read as a failure."] * bool(unscored)


def trials_of_kind(report: Report, kind: str) -> list[dict[str, Any]]:
    if not (trials := [trial for trial in report.trials if trial["kind"] == kind]):
        raise InputError(f"{report.folder.path}: has no {kind} task, and that format holds no other kind")
    return trials


def evidence(report: Report, trial: dict[str, Any], name: str) -> Path | None:
    """A trial's file, if it is there. The job may be a stranger's, so no path or link leads out of it."""
    root = report.folder.path.resolve() / "trials"
    path = (root.parent / trial["path"] / name).resolve()
    return path if path.is_relative_to(root) and path.is_file() else None


def _copy_run(report: Report, trial: dict[str, Any], runs: Path) -> None:
    if meta := evidence(report, trial, "run-meta.json"):
        folder = meta.parent
        for path in [meta, *(folder / "data").rglob("*")]:
            if source := evidence(report, trial, name := str(path.relative_to(folder))):
                _copy(source, runs / f"{folder.parent.name}-{trial['attempt']}" / name)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
