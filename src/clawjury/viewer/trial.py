"""All that a trial's page shows."""

from dataclasses import dataclass
from typing import Any

from clawjury import jobs, protojson
from clawjury.v1.trial_pb2 import TrialId, Verdict
from clawjury.viewer.catalogue import Job
from clawjury.viewer.evidence import Evidence
from clawjury.viewer.sealing import SealState, check_seal
from clawjury.viewer.spans import Span, read_spans
from clawjury.viewer.timeline import Timeline, read_timeline

VIDEO = "data/recording.mp4"


@dataclass
class Trial:
    run: TrialId
    instruction: str  # Empty in a public bundle.
    verdict: Verdict | None
    fields: dict[str, Any] | None  # The verdict, as in `result.json`.
    seal: SealState | None
    evidence: Evidence
    has_video: bool
    timeline: Timeline
    spans: list[Span]
    output: str


def read_trial(job: Job, planned: TrialId, *, hash_evidence: bool) -> Trial:
    """The run whose verdict counts, or else the one under way."""
    folder = job.report.folder
    runs = folder.runs(planned) or [planned]
    run = next((run for run in reversed(runs) if folder.verdict_folders(run)), runs[-1])
    # Before the files are listed, so that the list holds all that a verdict's seal names.
    graded = folder.verdict_folders(run)
    evidence = Evidence(job.root, jobs.trial_path(run))
    verdict = folder.read(f"{graded[-1]}/{jobs.RESULT}", Verdict) if graded else None
    return Trial(
        run=run,
        instruction="" if job.is_public_bundle else folder.task(planned.task_digest).instruction,
        verdict=verdict,
        fields=protojson.to_dict(verdict) if verdict else None,
        seal=check_seal(job, run, len(graded), evidence, with_evidence=hash_evidence) if graded else None,
        evidence=evidence,
        has_video=bool(evidence.sizes.get(VIDEO)) and jobs.MANIFEST in evidence.sizes,
        timeline=read_timeline(evidence),
        spans=read_spans(evidence),
        output=evidence.tail("data/agent.log"),
    )
