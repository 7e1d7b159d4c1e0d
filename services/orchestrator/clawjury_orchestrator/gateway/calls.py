"""One trial's use of the model."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from clawjury.models import Tokens
from clawjury_orchestrator.gateway.budget import Budget
from clawjury_orchestrator.gateway.transcript import Transcript


class Reason(Enum):
    PROVIDER_OUTAGE = auto()  # May pass by itself.
    PROVIDER_REFUSED = auto()  # The key, the credit or the model's settings need mending.
    JOB_BUDGET = auto()
    TRIAL_BUDGET = auto()


class Stop(NamedTuple):
    reason: Reason
    detail: str


@dataclass
class Usage:
    calls: int = 0  # Those that the provider took on.
    estimated_calls: int = 0  # Those of them whose tokens it did not report.
    tokens: Tokens = field(default_factory=Tokens)
    cost_usd: float | None = None  # None if the model's prices are unknown.

    def metrics(self) -> dict[str, Any]:
        """Under the names that a trace has for them."""
        return {
            "input_tokens": self.tokens.input,
            "output_tokens": self.tokens.output,
            "cache_read_tokens": self.tokens.cached,
            "cache_write_tokens": self.tokens.cache_write,
            "total_tokens": self.tokens.prompt + self.tokens.output,
        } | ({} if self.cost_usd is None else {"cost_usd": self.cost_usd})


class TrialCalls:
    """
    Attributes:
        token: What the agent sends in place of a key.
        began: Set by the first call.
        ended: Done when the trial must stop. The caller may cancel it.
        provider_fault: Set while the provider's last word is a failure that the agent did not cause.
    """

    def __init__(self, transcript: Transcript, budget: Budget, usage: Usage, key_number: int) -> None:
        self.token = f"clawjury-{secrets.token_hex(24)}"
        self.ended: asyncio.Future[Stop] = asyncio.get_running_loop().create_future()
        self.provider_fault: Stop | None = None
        self.usage = usage
        self.began = asyncio.Event()
        self._held_seconds = 0.0
        self._holds: list[float] = []  # When each wait that is under way began.

        self.transcript, self.budget = transcript, budget
        # A trial stays with one key while that works, since providers cache prompts by account.
        self.key_number = key_number
        self.failed_in_a_row = 0
        self.stop: Stop | None = None
        self.is_open = True

    @property
    def held_seconds(self) -> float:
        """How long calls have waited, and still wait, for a budget or between tries."""
        return self._held_seconds + sum(time.monotonic() - began for began in self._holds)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._holds.append(began := time.monotonic())
        try:
            yield
        finally:
            self._holds.remove(began)
            self._held_seconds += time.monotonic() - began

    def end(self, stop: Stop) -> None:
        self.stop = self.stop or stop
        if not self.ended.done():
            self.ended.set_result(stop)
