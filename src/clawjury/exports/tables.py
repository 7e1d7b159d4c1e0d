"""One row for each planned trial."""

import csv
import io
import json
from typing import Any

from clawjury.report import Report

_COLUMNS = {
    **dict.fromkeys(("suite", "agent", "model", "task_id"), "string"),
    "attempt": "int64",
    **dict.fromkeys(("kind", "status", "stop_reason"), "string"),
    "score": "double",
    **dict.fromkeys(("passed", "intercepted"), "bool"),
    "duration": "double",
    **dict.fromkeys(
        ("calls", "input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens"), "int64"
    ),
    "cost_usd": "double",
    **dict.fromkeys(("failed_checks", "detail", "path"), "string"),
}


def as_jsonl(report: Report) -> bytes:
    return "".join(json.dumps(trial) + "\n" for trial in _trials(report)).encode()


def as_csv(report: Report) -> bytes:
    columns, rows = _flat(report)
    writer = csv.writer(text := io.StringIO())
    writer.writerow(columns)
    writer.writerows([_cell(row.get(name)) for name in columns] for row in rows)
    return text.getvalue().encode()


def as_parquet(report: Report) -> bytes:
    import pyarrow.parquet

    columns, rows = _flat(report)
    table = pyarrow.Table.from_pylist(rows, pyarrow.schema(columns.items()))
    pyarrow.parquet.write_table(table, packed := io.BytesIO())
    return packed.getvalue()


def _trials(report: Report) -> list[dict[str, Any]]:
    job = {name: report.identity[name] for name in ("suite", "agent", "model")}
    # That a broken trial intercepted nothing says nothing, yet would lower the column's mean.
    return [
        {**job, **trial} | ({"intercepted": trial["intercepted"] or None} if trial["score"] is None else {})
        for trial in report.trials
    ]


def _flat(report: Report) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The columns with their types, and the rows."""
    trials = _trials(report)
    columns = dict(_COLUMNS)
    for group, kind in (("labels", "string"), ("metrics", "double")):
        columns |= {f"{group}.{name}": kind for name in sorted({n for trial in trials for n in trial[group]})}
    rows = [
        {
            **trial,
            **(trial["usage"] or {}),
            "failed_checks": ", ".join(check["name"] for check in trial["checks"] if not check["passed"]),
            **{f"{group}.{name}": v for group in ("labels", "metrics") for name, v in trial[group].items()},
        }
        for trial in trials
    ]
    return columns, rows


def _cell(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and (
        value.lstrip().startswith(tuple("=+-@")) or value.startswith(tuple("\t\r"))
    ):
        return f"'{value}"
    return value
