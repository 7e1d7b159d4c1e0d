"""A job's results in other tools' formats. An unscored trial is a zero in none of them."""

import sys
from collections.abc import Callable
from pathlib import Path

from clawjury.errors import InputError
from clawjury.exports import folders, junit, published, tables
from clawjury.report import Report

_FILES: dict[str, Callable[[Report], bytes]] = {
    "csv": tables.as_csv,
    "jsonl": tables.as_jsonl,
    "parquet": tables.as_parquet,
    "junit": junit.as_junit,
    "claw-bench": published.as_claw_bench,
    "clawprobench": published.as_clawprobench,
}
# Each returns notes for the user.
FOLDERS: dict[str, Callable[[Report, Path], list[str]]] = {
    "atif": folders.write_atif,
    "clawbench": folders.write_clawbench,
    "public": folders.write_public,
}


def write(report: Report, form: str, output: Path | None) -> list[str]:
    """To standard output, if there is no `output`. Returns notes for the user."""
    if output and output.resolve().is_relative_to(report.folder.path.resolve()):
        raise InputError(f"{output} lies in the job, which would then no longer verify")
    if form in FOLDERS:
        if not output:
            raise InputError(f"{form} is a folder; name it with -o")
        if output.exists() and (not output.is_dir() or any(output.iterdir())):
            raise InputError(f"{output} exists and is not empty")
        return FOLDERS[form](report, output)
    if not output and form == "parquet" and sys.stdout.isatty():
        raise InputError("parquet is not text; name a file with -o")
    data = _FILES[form](report)
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(data)
    else:
        sys.stdout.buffer.write(data)
    return []
