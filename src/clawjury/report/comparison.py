"""Two jobs, paired by task."""

from collections.abc import Iterator
from typing import Any

from clawjury import protojson
from clawjury.report import Report, breakdowns, estimates

# Where things lay on the submitter's machine says nothing about what ran.
_INCIDENTAL = {"hidden_paths", "agent.setup_folder", "model.models_file", "judging.model.models_file"}


def compare(a: Report, b: Report) -> dict[str, Any]:
    """B against A, on the tasks that have a score in both.

    Returns:
        `a`, `b`: each job's identity and `breakdowns.figures` on the paired tasks, and its `paired_coverage`,
            the share of all its trials that are scored and paired;
        `paired_tasks`, and the ids of those scored `only_in_a` or `only_in_b`;
        `difference` and `pass_rate_difference`: B minus A, as `{"value", "ci95", "n"}`;
        `outcome`: `better`, `worse` or `no clear difference`, by that interval, or `nothing to compare`;
        `flipped`: `{"task_id", "change", "a", "b", "a_passed", "b_passed"}` for each task that passes more
            than half of its attempts in only one job; `change` is `fixed` or `broken`;
        `bundle`: `{"field", "a", "b"}` for each declared setting that differs;
        `changed_tasks`: the paired ids whose digests differ; and `warnings`, for people.
    """
    scored_a, scored_b = ({name for name, task in job.tasks.items() if task.scores} for job in (a, b))
    paired = sorted(scored_a & scored_b)
    pairs = [(a.tasks[name], b.tasks[name]) for name in paired]
    difference = estimates.paired_difference([after.score - before.score for before, after in pairs])
    changed = [name for name in paired if a.digests.get(name) != b.digests.get(name)]
    warnings = []
    if changed:
        warnings.append(
            f"{len(changed)} paired tasks differ in content between the jobs, such as {changed[0]}:"
            " the difference may be theirs and not the agent's."
        )
    if unpaired := len(a.tasks.keys() | b.tasks.keys()) - len(paired):
        warnings.append(f"{unpaired} tasks lack a score in one job or both, and are left out.")
    return {
        "a": _side(a, paired),
        "b": _side(b, paired),
        "paired_tasks": len(paired),
        "only_in_a": sorted(scored_a - scored_b),
        "only_in_b": sorted(scored_b - scored_a),
        "difference": difference,
        "pass_rate_difference": estimates.paired_difference([y.pass_rate - x.pass_rate for x, y in pairs]),
        "outcome": _outcome(difference),
        "flipped": [
            {
                "task_id": name,
                "change": "fixed" if after.pass_rate > before.pass_rate else "broken",
                "a": before.score,
                "b": after.score,
                "a_passed": f"{before.passes}/{len(before.scores)}",
                "b_passed": f"{after.passes}/{len(after.scores)}",
            }
            for name, (before, after) in zip(paired, pairs, strict=True)
            if (before.pass_rate > 0.5) != (after.pass_rate > 0.5)
        ],
        "bundle": _bundle_differences(a, b),
        "changed_tasks": changed,
        "warnings": warnings,
    }


def _side(job: Report, paired: list[str]) -> dict[str, Any]:
    figures = breakdowns.figures([job.tasks[name] for name in paired])
    return {**job.identity, **figures, "paired_coverage": figures["scored"] / max(1, len(job.verdicts))}


def _outcome(difference: estimates.Estimate) -> str:
    if difference["value"] is None:
        return "nothing to compare"
    low, high = difference["ci95"]
    return "better" if low > 0 else "worse" if high < 0 else "no clear difference"


def _bundle_differences(a: Report, b: Report) -> list[dict[str, Any]]:
    first, second = _bundle(a), _bundle(b)
    return [
        {"field": name, "a": first.get(name), "b": second.get(name)}
        for name in sorted((first.keys() | second.keys()) - _INCIDENTAL)
        if first.get(name) != second.get(name)
    ]


def _bundle(report: Report) -> dict[str, Any]:
    job = report.folder.job
    spec = protojson.to_dict(job.spec, sparse=True)
    if judging := report.folder.judging():  # `regrade` may have changed it.
        spec["judging"] = protojson.to_dict(judging, sparse=True)
    return {"clawjury_version": job.clawjury_version, **dict(_leaves(spec))}


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
