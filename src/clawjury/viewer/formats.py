"""How values read on a page."""

import json
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from clawjury.protojson import enum_name
from clawjury.v1.trial_pb2 import Cause, Verdict

MAX_TEXT = 10_000
_MAX_REASON = 200
_ENCODER = json.JSONEncoder(indent=2, ensure_ascii=False)


def outcome(verdict: Verdict | None) -> str:
    if verdict is None or not verdict.path:
        return "pending"
    if not verdict.HasField("score"):
        return "unscored"
    return "passed" if verdict.passed else "partial" if verdict.score else "failed"


def cause(verdict: Verdict) -> str:
    return words(enum_name(Cause.DESCRIPTOR, verdict.stop_reason))


def reason(verdict: Verdict) -> str:
    """The start of the first failed check."""
    failed = (f"{check.name}: {check.detail}" for check in verdict.checks if not check.passed)
    return next(failed, "")[:_MAX_REASON]


def words(name: str) -> str:
    return name.replace("_", " ")


def figure(value: Any, digits: int = 3) -> str:
    """What is unknown is a dash, never a zero."""
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.{digits}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return figure(None)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.1f} min"


def dollars(amount: float | None) -> str:
    return figure(None) if amount is None else f"${amount:,.{2 if amount >= 1 else 4}f}"


def text(value: Any) -> str:
    # Piece by piece, so that a body which is huge or nested without end is never encoded whole.
    shown = ""
    for piece in [value] if isinstance(value, str) else _ENCODER.iterencode(value):
        if len(shown := shown + piece) > MAX_TEXT:
            return f"{shown[:MAX_TEXT]}\n[cut after {MAX_TEXT:,} characters; the job's files hold the rest]"
    return shown


def link(path: str) -> str:
    return quote(os.fsencode(path))


def share(part: float, whole: float = 1) -> str:
    """A position on a chart."""
    return f"{100 * min(1, max(0, part / whole)) if whole else 0:.2f}%"


FILTERS: dict[str, Callable[..., str]] = {
    function.__name__: function
    for function in (outcome, cause, reason, words, figure, duration, dollars, text, link, share)
}
