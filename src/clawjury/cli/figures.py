"""Reports, comparisons and leaderboards, for people. A figure that does not exist is a dash, never a zero."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from clawjury.cli.terminal import plain, print_table, score_text
from clawjury.report import Report
from clawjury.v1.trial_pb2 import Cause

_MAX_ROWS = 400
_MAX_FLIPS = 40
_NONE = "-"

Figures = Mapping[str, Any]


def print_report(report: Report) -> None:
    """A terminal shows the end, so the trials come first and the conclusions last."""
    summary = report.summary
    if len(report.verdicts) <= _MAX_ROWS:
        _table(
            ("Task", "Attempt", "Score", "Ended by", "Seconds"),
            (
                (
                    t["task_id"],
                    str(t["attempt"]),
                    score_text(t),
                    t["stop_reason"],
                    _number(t["duration"], ".1f"),
                )
                for t in report.trials
            ),
        )
    _print_breakdowns(summary)
    print()
    _lines(*report.kind_headlines(), report.headline(), *_pass_rates(summary), *_costs(summary))
    if gap := summary["native_gap"]:
        _lines(
            f"Native minus workspace scenarios: {_estimate(gap['raw'], '+')}; within {gap['strata']}"
            f" strata of dimension and difficulty, {_estimate(gap['stratified'], '+')}."
        )
    for cause, count in summary["unscored_by_cause"].items():
        number = Cause.Value(f"CAUSE_{cause.upper()}")
        example = next(
            v.detail for v in report.verdicts if v.stop_reason == number and not v.HasField("score")
        )
        _lines(f"{count} unscored as {cause}: {example}")
    _lines(*(f"{caveat} ({n} of {summary['trials']} trials)" for caveat, n in summary["caveats"].items()))


def print_comparison(found: Figures) -> None:
    flips = found["flipped"]
    _table(
        ("Flipped", "Task", "A passed", "B passed", "A score", "B score"),
        (
            (f["change"], f["task_id"], f["a_passed"], f["b_passed"], _number(f["a"]), _number(f["b"]))
            for f in sorted(flips, key=lambda flip: flip["change"])[:_MAX_FLIPS]
        ),
    )
    if len(flips) > _MAX_FLIPS:
        print(f"and {len(flips) - _MAX_FLIPS} more, which --json lists")
    _table(
        ("Declared", "A", "B"),
        ((row["field"], _setting(row["a"]), _setting(row["b"])) for row in found["bundle"]),
    )
    _table(
        ("", "Job", "Mean score", "Pass rate", "Coverage"),
        (
            (name.upper(), side["job"], *_scores(side), f"{side['paired_coverage']:.1%}")
            for name in "ab"
            for side in [found[name]]
        ),
    )
    _lines(
        "",
        f"B minus A on {found['paired_tasks']} paired tasks: {_estimate(found['difference'], '+')}:"
        f" {found['outcome']}.",
        *(f"Warning: {warning}" for warning in found["warnings"]),
        *(f"FAILED: {failure}" for failure in found["failures"]),
    )


def print_leaderboard(found: Figures) -> None:
    for board in found["boards"]:
        _lines("", f"{board['suite']}, on {board['shared_tasks']} shared tasks", *board["warnings"])
        _table(
            ("Rank", "Could be", "Model", "Agent", "Mean score", "Pass rate", "Coverage", "USD", "Job"),
            (
                (
                    _number(row["rank"], "d"),
                    " to ".join(map(str, dict.fromkeys(row["rank_range"] or [_NONE]))),
                    row["model"] or _NONE,
                    row["agent"][:40],
                    *_scores(row),
                    f"{row['job_coverage']:.1%}",
                    _number(row["cost_usd"], ".2f"),
                    row["job"],
                )
                for row in board["rows"]
            ),
        )
        matrix = board["matrix"]
        if len(matrix["models"]) > 1 and len(matrix["runtimes"]) > 1:
            _table(
                ("Model", *(runtime[:40] for runtime in matrix["runtimes"])),
                ((model, *map(_estimate, cells.values())) for model, cells in matrix["cells"].items()),
            )
    _table(
        ("Order by", "Against", "Spearman's rho", "Entrants"),
        ((*row["between"], _estimate(row, "+"), str(row["n"])) for row in found["correlations"]),
    )


def _print_breakdowns(summary: Figures) -> None:
    for name, rows in summary["breakdowns"].items():
        if len(rows) > 1:
            _table(
                (name.title(), "Tasks", "Scored", "Mean score", "Pass rate"),
                (
                    (row["name"], str(row["tasks"]), f"{row['scored']}/{row['trials']}", *_scores(row))
                    for row in rows[:_MAX_ROWS]
                ),
            )
    _table(
        ("Failed checks", "Trials", "Tasks", "Commonest"),
        (
            (row["family"], str(row["trials"]), str(row["tasks"]), row["checks"][0]["name"][:70])
            for row in summary["failed_checks"]
        ),
    )
    if len(summary["execution"]) > 1:
        _table(
            ("Ended by", "Status", "Trials", "Mean score"),
            (
                (row["stop_reason"], row["status"], str(row["trials"]), _number(row["mean_score"]))
                for row in summary["execution"]
            ),
        )


def _pass_rates(summary: Figures) -> list[str]:
    rows = summary["pass_k"]
    return [f"Pass rate {_estimate(row['pass_at_k'])}." for row in rows[:1]] + [
        f"pass@{row['k']} {_estimate(row['pass_at_k'])}, pass^{row['k']} {_estimate(row['pass_all_k'])},"
        f" over {row['pass_at_k']['n']} tasks."
        for row in rows[1:][-1:]
    ]


def _costs(summary: Figures) -> Iterable[str]:
    if usage := summary["usage"]:
        tokens = sum(count for name, count in usage.items() if name.endswith("_tokens"))
        cost = "an unknown cost" if usage["cost_usd"] is None else f"${usage['cost_usd']:.4f}"
        yield f"{summary['model']}: {usage['calls']:,} calls, {tokens:,} tokens, {cost}."
    if seconds := summary["seconds"]:
        yield "Seconds a trial: median {median:.1f}, 95th percentile {p95:.1f}; total {total:,.0f}.".format(
            **seconds
        )


def _scores(figures: Figures) -> list[str]:
    return [
        _estimate({"value": figures[name], "ci95": figures[f"{name}_ci95"]})
        for name in ("mean_score", "pass_rate")
    ]


def _estimate(estimate: Figures | None, sign: str = "") -> str:
    if not estimate or estimate["value"] is None:
        return _NONE
    low, high = estimate["ci95"]
    return f"{estimate['value']:{sign}.3f} ({low:{sign}.3f} to {high:{sign}.3f})"


def _number(value: float | None, form: str = ".3f") -> str:
    return _NONE if value is None else format(value, form)


def _setting(value: Any) -> str:
    return _NONE if value is None else json.dumps(value, ensure_ascii=False)[:80]


def _lines(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    if rows := list(rows):
        print()
        print_table(headings, rows)
