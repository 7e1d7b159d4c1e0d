"""Output for people and for programs. Text from tasks, agents and sites is never markup or a control code."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from clawjury.cli.targets import Target
    from clawjury.report import Report

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


@cache
def console(*, stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    # A pipe has no width, and a cut name is of no use to whatever reads it.
    return Console(
        stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 500
    )


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def complain(text: str) -> None:
    say(f"error: {text}")


def print_json(value: Any) -> None:
    # Indenting is several times slower, and a program does not need it.
    print(json.dumps(value, indent=2 if sys.stdout.isatty() else None))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    console().print(table)


def score_text(trial: dict[str, Any]) -> Text:
    if trial["score"] is None:
        return Text("unscored", "yellow")
    return Text(f"{trial['score']:.2f}", "green" if trial["passed"] else "red")


def show_reports(jobs: Sequence[tuple["Target", "Report"]], as_json: bool) -> None:
    from clawjury.cli.figures import print_report

    reports = [report for _, report in jobs]
    for target, report in jobs:
        page = target.page(report)
        if not as_json:
            print_report(report)
            print(plain(f"Report: {page}"))
    if as_json:
        print_json(reports[0].to_dict() if len(reports) == 1 else [report.to_dict() for report in reports])


def print_trial(trial: dict[str, Any]) -> None:
    rows = [
        (
            Text("pass", "green") if check["passed"] else Text("fail", "red"),
            check["name"],
            "" if check["points"] is None else f"{check['earned'] or 0:g} of {check['points']:g}",
            check["detail"].partition("\n")[0][:200],
        )
        for check in trial["checks"]
    ]
    if rows:
        print_table(("", "Check", "Points", "Detail"), rows)
    for line in [
        *trial["caveats"],
        *(
            f"Audit: {check['name']} fails: {check['detail']}"
            for check in trial["audit"]
            if not check["passed"]
        ),
        *(f"{name}: {round(value, 4):g}" for name, value in trial["metrics"].items()),
    ]:
        print(plain(line))
    console().print(
        score_text(trial), plain(f"{trial['task_id']}  {trial['detail']}".strip()), soft_wrap=True
    )
