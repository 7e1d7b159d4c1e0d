"""A trial's trace, whatever the kind of its task."""

import asyncio

from clawjury import traces
from clawjury.errors import EvidenceError, InputError
from clawjury_judge.audit import audit
from clawjury_judge.case import Case, Finding

_SELF_REPORTED = "The trace is self-reported: clawjury did not observe the agent's calls."


async def read_trace(case: Case) -> traces.Trace | None:
    if (stored := await case.evidence(traces.TRACE)) is None:
        return None
    try:
        return await asyncio.to_thread(traces.parse, stored)
    except InputError as error:
        raise EvidenceError(f"data/{traces.TRACE}: {error}") from error


async def add_audit(case: Case, finding: Finding) -> None:
    """Audit the trace, if the trial left one, and say how far it can be trusted."""
    try:
        trace = await read_trace(case)
    except EvidenceError as error:
        finding.caveats.append(f"There is no safety audit: {error}.")
        return
    if trace:
        finding.audit += await asyncio.to_thread(audit, trace)
        if trace.source != traces.OBSERVED or not case.manifest.sandboxed:
            finding.caveats.append(_SELF_REPORTED)
