"""What a new run of a job has to do. It knows of earlier runs only from the job's files."""

import os
from dataclasses import dataclass, field

from clawjury import jobs, protojson, spec
from clawjury.causes import is_failure
from clawjury.errors import InputError
from clawjury.v1.job_service_pb2 import RegradeJobRequest, RunJobRequest, RunJobResponse
from clawjury.v1.trial_pb2 import Cause
from clawjury_orchestrator.store import StoredJob
from clawjury_orchestrator.tickets import Step, Tally, Ticket

_BYTES_PER_TRIAL = 1 << 30


@dataclass
class Owed:
    tickets: list[Ticket]
    tally: Tally
    budget_usd: float | None = None
    spent_usd: float = 0.0
    files: dict[str, bytes] = field(default_factory=dict)  # To add to the job first.

    def response(self, job: StoredJob) -> RunJobResponse:
        return RunJobResponse(
            planned=jobs.trial_count(job.job), remaining=len(self.tickets), concurrency=self.tally.concurrency
        )


def suitable_concurrency() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores, memory // _BYTES_PER_TRIAL - 1))


def work_out(job: StoredJob, request: RunJobRequest, regrade: RegradeJobRequest | None, usual: int) -> Owed:
    """`usual` is the concurrency, unless the request names one."""
    job_spec, tickets, unfinished = job.job.spec, [], 0
    for index, planned in enumerate(job.planned()):
        runs = len(job.runs(planned))
        verdict = job.verdict(planned) if runs else None
        cause = verdict.stop_reason if verdict else Cause.CAUSE_INTERRUPTED
        is_fresh = cause == Cause.CAUSE_INTERRUPTED
        if regrade is None:
            is_owed = counts = is_failure(cause)
        else:
            # A regrading that is cut short takes no verdict away.
            is_spared = regrade.only_unscored and verdict and verdict.HasField("score")
            is_owed, counts = bool(runs) and not is_spared, is_fresh
        unfinished += counts
        if is_owed:
            # Those that failed come last, so that they hold up no other.
            position = index if is_fresh or regrade is not None else index + spec.MAX_TRIALS
            tickets.append(Ticket(position, Step.REVIEW if runs else Step.RUN, index, runs, counts=counts))
    tickets.sort(key=lambda ticket: ticket.position)
    concurrency = request.concurrency if request.concurrency > 0 else usual
    if job_spec.hosted_browser == "cdp":
        # The guard sees all of a browser's requests, so one browser serves one trial at a time.
        concurrency = 1
    owed = Owed(tickets, Tally(min(concurrency, len(tickets)), len(tickets), unfinished, regrade is not None))
    if tickets and regrade is not None:
        owed.files = _change_of_judge(job, regrade)
    elif tickets and job_spec.HasField("model"):
        owed.budget_usd = (
            request.budget_usd if request.HasField("budget_usd") else job_spec.budget_usd or None
        )
        owed.spent_usd = job.spent_usd()
    return owed


def _change_of_judge(job: StoredJob, request: RegradeJobRequest) -> dict[str, bytes]:
    judging = request.judging
    if not request.HasField("judging") or judging == job.judging():
        return {}
    spec.check_judging(judging)
    if not set(judging.references.values()) <= set(job.job.spec.judging.references.values()):
        raise InputError("a job's references are given when it is created")
    return {jobs.judging_path(len(job.judging_files()) + 1): protojson.dumps(judging)}
