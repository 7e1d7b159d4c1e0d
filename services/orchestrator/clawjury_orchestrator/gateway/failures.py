"""A call that failed."""

import re
from dataclasses import dataclass

from clawjury.models.blame import Blame
from clawjury_orchestrator.gateway.apis.base import Json, count, string


@dataclass
class Failure:
    blame: Blame
    status: int
    detail: str
    body: bytes = b""  # The provider's own, if it sent one.
    retry_after: float | None = None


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
