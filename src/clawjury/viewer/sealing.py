"""The state of one verdict's seal. `clawjury verify` checks the whole job, too slowly for a page."""

from dataclasses import dataclass, field
from functools import lru_cache

from clawjury import jobs, protojson
from clawjury.digests import digest_of_file
from clawjury.errors import EvidenceError
from clawjury.seals import JOB_SEAL, VERDICT_SEAL, open_seal
from clawjury.v1.trial_pb2 import TrialId
from clawjury.viewer.catalogue import Job
from clawjury.viewer.evidence import Evidence


@dataclass
class SealState:
    key: str = ""
    checked: int = 0
    unchecked: int = 0
    problems: list[str] = field(default_factory=list)


def check_seal(job: Job, run: TrialId, number: int, evidence: Evidence, *, with_evidence: bool) -> SealState:
    """Without `with_evidence`, the files below `data/` are not hashed."""
    name = f"{jobs.verdict_path(number)}/{jobs.SEAL}"
    try:
        seal, signer = open_seal(evidence.whole(name, bytes) or b"", VERDICT_SEAL)
    except EvidenceError as error:
        return SealState(problems=[f"{name}: {error}"])
    state = SealState(signer)
    if signer != _plan_signer(job):
        state.problems.append(f"{name}: not signed by the key of a valid {jobs.seal_path(0)}")
    if seal.claims != {"trial": protojson.to_dict(run, sparse=True), "number": number}:
        state.problems.append(f"{name}: belongs to another trial")
    for file, digest in seal.digests.items():
        if (
            file not in evidence.sizes
            and job.is_public_bundle
            and jobs.can_withhold(f"{evidence.folder}/{file}")
        ):
            state.unchecked += 1
        elif file not in evidence.sizes:
            state.problems.append(f"{file}: missing, or not a plain file")
        elif file.startswith("data/") and not with_evidence:
            state.unchecked += 1
        elif digest_of_file(evidence.path / file) == digest:
            state.checked += 1
        else:
            state.problems.append(f"{file}: changed since it was sealed")
    state.problems += (
        f"{file}: not covered by the seal"
        for file in evidence.sizes
        if file.startswith("data/") and file not in seal.digests
    )
    return state


@lru_cache(maxsize=1)
def _plan_signer(job: Job) -> str | None:
    try:
        return open_seal((job.root / jobs.seal_path(0)).read_bytes(), JOB_SEAL)[1]
    except (EvidenceError, OSError):
        return None
