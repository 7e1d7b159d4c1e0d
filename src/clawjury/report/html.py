"""Writes `report/`: an index, and a page for each trial with its video, steps and blocked request."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from clawjury import archive, jobs
from clawjury.receipts import RECEIPT
from clawjury.report import Report

MAX_STEPS = 2000
MAX_TEXT = 20_000
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("clawjury.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


def write_html(report: Report) -> Path:
    """Returns the index."""
    folder = report.folder.path / jobs.REPORT
    folder.mkdir(exist_ok=True)
    digests = {task.id: task.digest for task in report.folder.job.tasks}
    pages: list[str | None] = []
    for number, trial in enumerate(report.trials, 1):
        pages.append(name := f"trial-{number}.html" if archive.is_relative_name(trial["path"]) else None)
        if name:
            data = report.folder.path / trial["path"] / "data"
            instruction = report.folder.task(digests[trial["task_id"]]).instruction
            link = quote(f"../{trial['path']}/data")
            _render(
                "trial.html",
                folder / name,
                trial=trial,
                instruction=instruction,
                data=link,
                **_evidence(data),
            )
    index = folder / "index.html"
    _render("index.html", index, report=report, rows=zip(report.trials, pages, strict=True))
    for asset in ("report.css", "report.js"):
        _render(asset, folder / asset)
    return index


def _render(template: str, path: Path, **values: Any) -> None:
    path.unlink(missing_ok=True)
    path.write_text(_templates.get_template(template).render(values), encoding="utf-8", errors="replace")


def _evidence(data: Path) -> dict[str, Any]:
    receipt = next(_records(data / RECEIPT, whole=True), {})
    request = receipt.get("request")
    actions = (action for action in _records(data / "actions.jsonl") if _is_step(action))
    log = data / "agent.log"
    return {
        "files": sorted(path.name for path in data.glob("*") if path.is_file() and path.stat().st_size),
        "video_start": next(_records(data / "recording.json", whole=True), {}).get("start_timestamp"),
        "request": request,
        "request_body": request and json.dumps(request["body"], indent=2, ensure_ascii=False)[:MAX_TEXT],
        "rule": receipt.get("schema")
        and json.dumps(receipt["schema"], indent=2, ensure_ascii=False)[:MAX_TEXT],
        "steps": list(islice(actions, MAX_STEPS)),
        "max_steps": MAX_STEPS,
        "log": log.read_bytes()[-MAX_TEXT:].decode(errors="replace") if log.is_file() else "",
    }


def _is_step(action: dict[str, Any]) -> bool:
    """Typing shows as its field's value, not key by key."""
    return action["type"] not in ("keydown", "keyup") or (action["type"], action.get("key")) == (
        "keydown",
        "Enter",
    )


def _records(path: Path, *, whole: bool = False) -> Iterator[dict[str, Any]]:
    """A trial that was cut short may lack a file, or the end of one."""
    try:
        with path.open("rb") as file:
            yield from map(json.loads, [file.read()] if whole else file)
    except (FileNotFoundError, ValueError):
        return
