"""Limits on spending that hold however many calls run at once.

A call starts only if what is spent, plus the ceilings of the calls under way, is below the limit. So of
all the calls that start, only the last can take the total past it.
"""

import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from clawjury_orchestrator.news import News


class Budget:
    def __init__(
        self, limit_usd: float | None, spent_usd: float = 0.0, on_charge: Callable[[], None] = lambda: None
    ) -> None:
        self._on_charge = on_charge
        self.limit_usd = math.inf if limit_usd is None else limit_usd
        self.spent_usd = spent_usd
        self.dearest_usd = 0.0  # Of one call.
        self._ceilings: list[float] = []
        self._released = News()

    @property
    def is_spent(self) -> bool:
        # Sums of floats fall just short.
        return self.spent_usd >= self.limit_usd - 1e-12

    def charge(self, cost_usd: float) -> None:
        self.spent_usd += cost_usd
        self.dearest_usd = max(self.dearest_usd, cost_usd)
        self._on_charge()

    @asynccontextmanager
    async def reserve(self, ceiling_usd: float) -> AsyncIterator[None]:
        """Waits while the calls under way might use up the rest. Raises `Spent` once they have."""
        await self._admit(ceiling_usd)
        try:
            yield
        finally:
            self._release(ceiling_usd)

    async def _admit(self, ceiling_usd: float) -> None:
        while not self.is_spent and self.spent_usd + self._at_stake(self._ceilings) >= self.limit_usd:
            await self._released.next().wait()
        if self.is_spent:
            raise Spent(self)
        self._ceilings.append(ceiling_usd)

    def _release(self, ceiling_usd: float) -> None:
        self._ceilings.remove(ceiling_usd)
        self._released.tell()

    def _at_stake(self, ceilings: list[float]) -> float:
        # A request does not show all that is billed, such as history that the provider keeps.
        return sum(max(ceiling, self.dearest_usd) for ceiling in ceilings)


class Spent(Exception):
    def __init__(self, budget: Budget) -> None:
        super().__init__(f"${budget.spent_usd:.4f} of ${budget.limit_usd:g} is spent")
        self.budget = budget
