"""Whose failure a call that failed is."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from clawjury_orchestrator.gateway.apis.base import Json, count, string


class Blame(Enum):
    AGENT = auto()  # Its request was bad.
    OUTAGE = auto()  # May pass.
    KEY = auto()  # Not accepted, or without credit. Another key may work.
    SETTINGS = auto()  # The provider lacks the model, the API or a parameter that the job fixes.


@dataclass
class Failure:
    blame: Blame
    status: int
    detail: str
    body: bytes = b""  # The provider's own, if it sent one.
    retry_after: float | None = None


_OVERFLOW = re.compile(r"context.(?:length|window|size|limit)|(?:prompt|input) is too long", re.I)
_FLAGGED = re.compile(r"moderation|flagged|content.(?:policy|filter)", re.I)
# Anthropic says these with a 400, and OpenAI with a 429.
_NO_CREDIT = re.compile(
    r"insufficient.(?:quota|balance|credit|funds)|credit balance|billing_(?:error|hard_limit|not_active)"
    r"|API usage limits|API.key.(?:not valid|invalid|expired)",
    re.I,
)
_NO_MODEL = re.compile(r"model.not.(?:found|exist)|not a valid model|(?:invalid|unknown).model", re.I)
# An error inside a stream has a name in place of a status.
_STATUSES = {
    "authentication_error": 401, "permission_error": 403, "not_found_error": 404,
    "request_too_large": 413, "rate_limit_error": 429, "rate_limit_exceeded": 429,
}  # fmt: skip
_BAD_REQUEST = re.compile(r"invalid_|image|_policy")


def status_of(error: Json) -> int:
    """For an error that came under a 200."""
    if 400 <= (status := count(error.get("code"))) < 600:
        return status
    names = [string(error.get("code")), string(error.get("type"))]
    default = 400 if any(map(_BAD_REQUEST.search, names)) else 502
    return next((_STATUSES[name] for name in names if name in _STATUSES), default)


def blame(status: int, text: str, imposed: Sequence[str], has_worked: bool) -> Blame:
    """`has_worked` says that this API has answered in this job, so its address and the model are right."""
    if status in (401, 402) or _NO_CREDIT.search(text):
        return Blame.KEY
    if status != 429 and _OVERFLOW.search(text):
        return Blame.AGENT
    if status in (407, 408, 409, 429) or status >= 500:
        return Blame.OUTAGE
    if status == 403:
        return Blame.AGENT if _FLAGGED.search(text) else Blame.KEY
    is_misaddressed = status < 400 or (status in (404, 405) and not has_worked)
    if is_misaddressed or _NO_MODEL.search(text) or any(name in text for name in imposed):
        return Blame.SETTINGS
    return Blame.AGENT
