"""Whose failure a call that failed is."""

import re
from collections.abc import Sequence
from enum import Enum, auto

_OVERFLOW = re.compile(r"context.(?:length|window|size|limit)|(?:prompt|input) is too long", re.I)
_FLAGGED = re.compile(r"moderation|flagged|content.(?:policy|filter)", re.I)
# Anthropic says these with a 400, and OpenAI with a 429.
_NO_CREDIT = re.compile(
    r"insufficient.(?:quota|balance|credit|funds)|credit.balance|billing_(?:error|hard_limit|not_active)"
    r"|(?:spend|usage)_limit_(?:exceeded|reached)|API usage limits|API.key.(?:not valid|invalid|expired)",
    re.I,
)
_NO_MODEL = re.compile(r"model.not.(?:found|exist)|not a valid model|(?:invalid|unknown).model", re.I)


class Blame(Enum):
    AGENT = auto()  # Its request was bad.
    OUTAGE = auto()  # May pass.
    KEY = auto()  # Not accepted, or without credit. Another key may work.
    SETTINGS = auto()  # The provider lacks the model, the API or a parameter that the job fixes.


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
