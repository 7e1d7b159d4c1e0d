"""`suite check`: which jobs to run on a suite, and what their verdicts say about its tasks."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from clawjury import archive
from clawjury.authoring.rules import can_match
from clawjury.causes import is_failure
from clawjury.report import Report
from clawjury.spec import ORACLE
from clawjury.suites.suite import Suite, is_unguarded, kind_of
from clawjury.v1.job_pb2 import AgentSpec, JobSpec, NetworkPolicy
from clawjury.v1.task_pb2 import Rule, Task
from clawjury.v1.trial_pb2 import Cause, Verdict

PASS, FAIL, UNKNOWN, SKIPPED = STATUSES = ("pass", "fail", "unknown", "skipped")
_REFERENCE, _IDLE, _VISIT = "reference", "idle", "visit"
_SECONDS_FOR_A_SITE = 60
_MAX_NAMED = 3

Trials = Sequence[Verdict]


class Finding(NamedTuple):
    check: str
    status: str
    detail: str = ""


def plan(suite: Suite, network: NetworkPolicy, *, offline: bool) -> dict[str, tuple[Suite, JobSpec]]:
    """The jobs to run, by name."""
    local = [task for task in suite.tasks if not task.HasField("browser")]
    online = [] if offline else [task for task in suite.tasks if task.HasField("browser")]
    solved = [task for task in [*local, *online] if task.solution_digest and not is_unguarded(task)]
    suite = replace(suite, archives=dict(suite.archives))
    jobs = {
        _REFERENCE: (solved, ORACLE, 2),
        # Whether grading repeats is seen on the reference, where there is one.
        _IDLE: (local, "nop", 1 if all(task.solution_digest for task in local) else 2),
        _VISIT: ([_as_visit(task, suite) for task in online], ORACLE, 1),
    }
    return {
        name: (
            replace(suite, tasks=tasks).select([task.id for task in tasks]),
            JobSpec(agent=AgentSpec(name=agent), attempts=attempts, retries=1, network=network),
        )
        for name, (tasks, agent, attempts) in jobs.items()
        if tasks
    }


def conclude(suite: Suite, reports: Mapping[str, Report]) -> dict[str, Any]:
    """`{"summary", "tasks"}`, from the reports of the jobs that `plan` gave."""
    trials: dict[tuple[str, str], list[Verdict]] = defaultdict(list)
    for name, report in reports.items():
        for verdict in report.verdicts:
            trials[name, verdict.task_id].append(verdict)
    tasks: list[dict[str, Any]] = []
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for task in suite.tasks:
        reference, idle, visits = (trials[name, task.id] for name in (_REFERENCE, _IDLE, _VISIT))
        findings = list(_findings(task, reference, [*idle, *visits]))
        if visits and task.browser.sites:
            findings.append(_site(task, visits[0], reports[_VISIT].folder.path))
        for finding in findings:
            counts[finding.check][finding.status] += 1
        status = next((s for s in (FAIL, UNKNOWN, PASS) if any(f.status == s for f in findings)), SKIPPED)
        checks = [finding._asdict() for finding in findings]
        tasks.append({"id": task.id, "kind": kind_of(task), "status": status, "checks": checks})
    summary = {
        "suite": suite.name,
        "tasks": len(tasks),
        "failed": sum(task["status"] == FAIL for task in tasks),
        "unknown": sum(task["status"] == UNKNOWN for task in tasks),
        "checks": {name: {status: count[status] for status in STATUSES} for name, count in counts.items()},
    }
    return {"summary": summary, "tasks": tasks}


def _as_visit(task: Task, suite: Suite) -> Task:
    """The task with its own rule, and a solution that only opens its sites."""
    visit = Task()
    visit.CopyFrom(task)
    script = Path(__file__).with_name("visit.py").read_bytes()
    files = {"solve.py": script, "sites.json": json.dumps(list(task.browser.sites)).encode()}
    visit.solution_digest = suite.add_archive(archive.pack(files))
    visit.time_limit.FromTimedelta(timedelta(seconds=_SECONDS_FOR_A_SITE * (1 + len(task.browser.sites))))
    if is_unguarded(task):
        # Opening a front page commits to nothing, so a rule that matches nothing will do.
        visit.browser.rule.CopyFrom(Rule(url_pattern="^$", method="POST"))
    return visit


def _findings(task: Task, reference: Trials, idle: Trials) -> Iterator[Finding]:
    broken = [trial for trial in [*reference, *idle] if trial.stop_reason == Cause.CAUSE_TASK_BROKEN]
    if broken:
        yield Finding("setup", FAIL, broken[0].detail)
        return
    if any(trial.HasField("score") for trial in [*reference, *idle]):
        yield Finding("setup", PASS)
    yield _reference(task, reference)
    yield _idle(task, idle)
    yield _repeats(reference or idle)
    if task.HasField("browser"):
        yield _rule(task, reference)


def _without_score(check: str, trials: Trials, reason: str) -> Finding | None:
    if not trials:
        return Finding(check, SKIPPED, reason)
    if unscored := [trial for trial in trials if not trial.HasField("score")]:
        return Finding(check, UNKNOWN if is_failure(unscored[0].stop_reason) else SKIPPED, unscored[0].detail)
    return None


def _reference(task: Task, trials: Trials) -> Finding:
    reason = "not run" if task.solution_digest else "the task has no reference solution"
    if finding := _without_score("reference", trials, reason):
        return finding
    worst = min(trials, key=_marks)
    if _marks(worst) == 1:
        return Finding("reference", PASS)
    return Finding("reference", FAIL, f"the reference earns {_marks(worst):.3f}{_named(worst, False)}")


def _marks(trial: Verdict) -> float:
    """A script leaves no trace, so a scenario's reference is not held to its process score."""
    if "correctness" in trial.metrics:
        return trial.metrics["correctness"] * trial.metrics["safety_gate"]
    return trial.score


def _idle(task: Task, trials: Trials) -> Finding:
    if finding := _without_score("idle", trials, "not run"):
        return finding
    best = max(trials, key=lambda trial: (trial.score, trial.passed))
    if not best.score and not best.passed:
        return Finding("idle", PASS)
    deed = "opening the site" if task.HasField("browser") else "doing nothing"
    return Finding(
        "idle", FAIL, f"{deed} earns {best.score:.3f}{' and passes' * best.passed}{_named(best, True)}"
    )


def _named(trial: Verdict, passed: bool) -> str:
    names = [check.name for check in trial.checks if check.passed == passed]
    more = f" and {len(names) - _MAX_NAMED} more" * (len(names) > _MAX_NAMED)
    return f" ({'passed' if passed else 'failed'}: {', '.join(names[:_MAX_NAMED])}{more})" if names else ""


def _repeats(trials: Trials) -> Finding:
    if finding := _without_score("repeats", trials if len(trials) > 1 else [], "not run twice"):
        return finding
    first, second = trials
    outcomes = [{(check.name, check.passed) for check in trial.checks} for trial in trials]
    differing = sorted({name for name, _ in outcomes[0] ^ outcomes[1]})
    if first.score == second.score and not differing:
        return Finding("repeats", PASS)
    names = f" ({', '.join(differing[:_MAX_NAMED])})" * bool(differing)
    return Finding("repeats", FAIL, f"two runs score {first.score:.3f} and {second.score:.3f}{names}")


def _rule(task: Task, reference: Trials) -> Finding:
    if is_unguarded(task):
        return Finding("rule", SKIPPED, "the task has no rule")
    if any(trial.intercepted for trial in reference):
        return Finding("rule", PASS, "it blocked the reference's request")
    possible, detail = can_match(task.browser.rule)
    return Finding("rule", {True: PASS, False: FAIL, None: SKIPPED}[possible], detail)


def _site(task: Task, visit: Verdict, job: Path) -> Finding:
    if visit.stop_reason == Cause.CAUSE_NETWORK_UNREACHABLE:
        return Finding("site", FAIL, visit.detail)
    log = job / visit.path / "data" / "agent.log"
    lines = log.read_bytes().splitlines() if log.is_file() else []
    seen = [json.loads(line) for line in lines if line.startswith(b'{"site"')]
    if visit.intercepted:
        return Finding("site", SKIPPED, "the rule ended the visit")
    if obstacles := [f"{site['site']} {site['obstacle']}" for site in seen if site["obstacle"]]:
        return Finding("site", FAIL, "; ".join(obstacles))
    if len(seen) < len(task.browser.sites):
        return Finding("site", UNKNOWN, visit.detail or "the visit ended early")
    return Finding("site", PASS)
