"""Names each page, and renders it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from pathlib import Path
from typing import Any

import jinja2

from clawjury.errors import ClawjuryError
from clawjury.v1.trial_pb2 import Status, Verdict
from clawjury.viewer import figures, formats, grid, timeline
from clawjury.viewer.catalogue import Catalogue, Damaged, Job
from clawjury.viewer.trial import VIDEO, read_trial

INDEX = "index.html"
SIDE_BY_SIDE = "side.html"
ASSETS = {path.name: path for path in Path(__file__).with_name("assets").iterdir()}
_OWN = "'self' file:"
POLICY = "; ".join(
    [
        *(f"{kind} 'none'" for kind in ("default-src", "base-uri", "form-action")),
        *(f"{kind}-src {_OWN}" for kind in ("script", "style", "img", "media", "frame", "connect")),
    ]
)
# Pairs grow with the square of the jobs, so files are written for the pairs among these first ones.
MAX_STATIC_COMPARED = 12
_MAX_PEERS = 20
_NAME = re.compile(r"(job|trial|compare)-(\w+)(?:-(\w+))?(?:-([0-9]{1,9}))?\.html")


def trial_page(job: Job, verdict: Verdict) -> str:
    return f"trial-{job.key}-{job.numbers[verdict.task_id]}-{verdict.attempt}.html"


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("clawjury.viewer"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= formats.FILTERS
_templates.globals |= {
    "POLICY": POLICY,
    "LANES": timeline.LANES,
    "VIDEO": VIDEO,
    "SCORED": Status.STATUS_SCORED,
}


class Site:
    hashes_evidence = True
    catalogue: Catalogue | None = None  # If evidence may have to be fetched.
    only_trials: set[str] | None = None  # The pages of trials, if not every trial has one.

    def __init__(self, jobs: Sequence[Job | Damaged], *, is_one_job: bool, is_live: bool = False) -> None:
        self.jobs = {job.key: job for job in jobs}
        self.readable = [job for job in jobs if isinstance(job, Job)]
        self.comparable = self.readable if is_live else self.readable[:MAX_STATIC_COMPARED]
        self.is_one_job, self.is_live = is_one_job and len(jobs) == 1, is_live

    def job_url(self, job: Job | Damaged) -> str:
        return INDEX if self.is_one_job else f"job-{job.key}.html"

    def trial_url(self, job: Job, verdict: Verdict) -> str | None:
        name = trial_page(job, verdict)
        return name if self.only_trials is None or name in self.only_trials else None

    def file_url(self, job: Job, name: str) -> str | None:
        """Not yet quoted. `name` is that of a plain file, relative to the job."""
        return f"files/{job.key}/{name}"

    def names(self) -> Iterator[str]:
        yield from {INDEX, SIDE_BY_SIDE, *map(self.job_url, self.jobs.values())}
        yield from (f"compare-{a.key}-{b.key}.html" for a, b in permutations(self.comparable, 2))
        for job in self.readable:
            yield from filter(None, (self.trial_url(job, verdict) for verdict in job.report.verdicts))

    def render(self, name: str) -> bytes | None:
        try:
            return self._render(name)
        except (ClawjuryError, OSError) as error:
            problem = str(error)
            for job in self.readable:
                problem = problem.replace(str(job.root), job.name)
            return self.problem("This page cannot be shown", problem)

    def problem(self, title: str, problem: str) -> bytes:
        return self._fill("problem.html", title=title, problem=problem)

    def _render(self, name: str) -> bytes | None:
        if name == SIDE_BY_SIDE:
            return self._fill("side.html")
        if name == INDEX and self.is_one_job:
            return self._job(*self.jobs.values())
        if name == INDEX:
            return self._fill("jobs.html", board=figures.leaderboard_of(tuple(self.readable)))
        if not (parts := _NAME.fullmatch(name)) or not (job := self.jobs.get(parts[2])):
            return None
        if parts[1] == "job" or isinstance(job, Damaged):
            return self._job(job)
        if parts[1] == "compare" and isinstance(other := self.jobs.get(parts[3]), Job):
            return self._fill("compare.html", a=job, b=other, found=figures.comparison_of(job, other))
        if parts[1] == "trial" and parts[4] and re.fullmatch("[0-9]{1,9}", parts[3] or ""):
            return self._trial(job, int(parts[3]), int(parts[4]))
        return None

    def _job(self, job: Job | Damaged) -> bytes:
        if isinstance(job, Damaged):
            return self.problem(f"{job.name} cannot be read", job.problem)
        return self._fill("job.html", job=job, summary=job.report.summary, grid=grid.grid_of(job))

    def _trial(self, job: Job, number: int, attempt: int) -> bytes | None:
        if not (planned := job.planned(number, attempt)):
            return None
        if self.catalogue:
            self.catalogue.fetch(job, planned)
        verdicts = job.report.verdicts
        place = (number - 1) * job.report.folder.job.spec.attempts + attempt - 1
        return self._fill(
            "trial.html",
            job=job,
            trial=read_trial(job, planned, hash_evidence=self.hashes_evidence),
            peers=[peer for peer in self._peers(planned.task_id) if peer[1] is not verdicts[place]],
            here=trial_page(job, verdicts[place]),
            previous=self.trial_url(job, verdicts[place - 1]) if place else None,
            next=self.trial_url(job, verdicts[place + 1]) if place + 1 < len(verdicts) else None,
        )

    def _peers(self, task_id: str) -> Iterator[tuple[Job, Verdict, str]]:
        """Each job's first attempts at a task."""
        for job in self.readable:
            for verdict in islice(job.attempts.get(task_id, ()), _MAX_PEERS):
                if verdict.path and (url := self.trial_url(job, verdict)):
                    yield job, verdict, url

    def _fill(self, template: str, **values: Any) -> bytes:
        return _templates.get_template(template).render(values, site=self).encode(errors="replace")
