"""Writes the pages as files: a job's own report, or an export that can be moved anywhere."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from clawjury import jobs
from clawjury.errors import InputError
from clawjury.report import Report
from clawjury.viewer.catalogue import Catalogue, Job
from clawjury.viewer.evidence import MEDIA_TYPES
from clawjury.viewer.pages import ASSETS, INDEX, Site, trial_page

# Every `run` and `report` writes a report, so a large job's has pages for a few trials only.
MAX_WHOLE_REPORT = 1000
LARGE_REPORT_PAGES = 100
_INERT_SUFFIXES = {*MEDIA_TYPES, ".json", ".jsonl", ".log", ".txt"}


class _Report(Site):
    """Links to the evidence where it lies."""

    hashes_evidence = False

    def file_url(self, job: Job, name: str) -> str | None:
        return f"../{name}" if PurePosixPath(name).suffix in _INERT_SUFFIXES else None


class _Export(Site):
    """Notes each file of evidence that a page links to."""

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__(catalogue.jobs(), is_one_job=catalogue.is_one_job)
        self.catalogue = catalogue
        self.linked: dict[str, Path] = {}

    def file_url(self, job: Job, name: str) -> str:
        # A static host tells a file's type by its name.
        url = f"{super().file_url(job, name)}{'' if PurePosixPath(name).suffix in MEDIA_TYPES else '.txt'}"
        self.linked[url] = job.root / name
        return url


def write_report(report: Report) -> Path:
    job = Job("0", report.folder.path.resolve().name, report)
    site = _Report([job], is_one_job=True)
    if len(report.verdicts) > MAX_WHOLE_REPORT:
        telling = sorted(report.verdicts, key=lambda verdict: (not verdict.path, verdict.passed))
        site.only_trials = {trial_page(job, verdict) for verdict in telling[:LARGE_REPORT_PAGES]}
    folder = report.folder.path / jobs.REPORT
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("trial-*.html"):
        stale.unlink()
    return _write(site, folder)


def export(catalogue: Catalogue, folder: Path) -> Path:
    if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"--export: {folder} exists and is not empty")
    if not (site := _Export(catalogue)).jobs:
        raise InputError("there is no job to export")
    folder.mkdir(parents=True, exist_ok=True)
    index = _write(site, folder)
    for url, source in site.linked.items():
        (folder / url).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / url)
    return index


def _write(site: Site, folder: Path) -> Path:
    _write_files(folder, ((name, path.read_bytes()) for name, path in ASSETS.items()))
    _write_files(folder, ((name, page) for name in site.names() if (page := site.render(name))))
    return folder / INDEX


def _write_files(folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    for name, data in files:
        # What is there may be a link.
        (folder / name).unlink(missing_ok=True)
        (folder / name).write_bytes(data)
