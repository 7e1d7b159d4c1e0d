"""A job's budget, when several replicas spend from it: each call is admitted by the ledger."""

import asyncio
import math
from collections.abc import Callable

from clawjury_orchestrator.gateway.budget import Budget, Spent
from clawjury_orchestrator.shared.ledger import Orders, Report


class SharedBudget(Budget):
    def __init__(self, limit_usd: float | None, spent_usd: float, on_change: Callable[[], None]) -> None:
        super().__init__(limit_usd, spent_usd, on_change)
        self.waiting: dict[asyncio.Future[bool], float] = {}
        self._on_change = on_change
        self._asked: list[asyncio.Future[bool]] = []
        self._unreported_usd = 0.0

    def charge(self, cost_usd: float) -> None:
        self._unreported_usd += cost_usd
        super().charge(cost_usd)

    def add_to(self, report: Report) -> None:
        report.charged_usd, self._unreported_usd = self._unreported_usd, 0.0
        report.at_stake_usd, self._asked = self._at_stake(self._ceilings), list(self.waiting)
        report.wanted_usd = [self._at_stake([ceiling]) for ceiling in self.waiting.values()]

    def follow(self, orders: Orders) -> None:
        self.spent_usd = orders.spent_usd + self._unreported_usd
        for call in self._asked[: orders.granted]:
            if call in self.waiting and not call.done():
                self._ceilings.append(self.waiting.pop(call))
                call.set_result(True)
            else:
                self._on_change()  # What was set aside for it is free again.
        for call in self.waiting if self.is_spent else ():
            if not call.done():
                call.set_result(False)

    async def _admit(self, ceiling_usd: float) -> None:
        if self.limit_usd == math.inf:
            return
        call = asyncio.get_running_loop().create_future()
        self.waiting[call] = ceiling_usd
        self._on_change()
        try:
            if not await call:
                raise Spent(self)
        except asyncio.CancelledError:
            if call not in self.waiting:
                self._release(ceiling_usd)
            raise
        finally:
            self.waiting.pop(call, None)

    def _release(self, ceiling_usd: float) -> None:
        if self.limit_usd != math.inf:
            self._ceilings.remove(ceiling_usd)
            self._on_change()
