"""Starts boxes on the engine that a back end names."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from clawjury import telemetry
from clawjury.containers import settings
from clawjury.containers.box import Box
from clawjury.containers.plan import Engine, Plan
from clawjury.errors import BoxLost, MachineError
from clawjury.spec import DOCKER

UNENFORCED = (
    "The cluster does not enforce network policies:"
    " the agent, and code that graded it, could reach any address."
)
_SWEEP_SECONDS = 60
_log = logging.getLogger(__name__)


class Fleet:
    def __init__(self, engine: Engine, chosen: settings.Settings) -> None:
        self.engine, self.settings = engine, chosen

    async def caveats(self) -> list[str]:
        """Raises MachineError if untrusted code may not run here."""
        if await self.engine.is_confining():
            return []
        if self.settings.accept_unenforced_policies:
            return [UNENFORCED]
        raise MachineError(
            "the cluster does not enforce NetworkPolicies, so an agent could place its order unguarded."
            " Use a network plugin that does, or accept that by setting accept_unenforced_policies"
        )

    @asynccontextmanager
    async def box(self, plan: Plan, exits: Mapping[Any, str]) -> AsyncIterator[Box]:
        async with AsyncExitStack() as opened:
            with telemetry.span(f"start {plan.role} container", image=plan.image) as span:
                started = await opened.enter_async_context(self.engine.start(plan))
                span.set_attribute("clawjury.image_id", started.image_id)
                await opened.enter_async_context((box := Box(plan, started)).held(exits))
            yield box


@asynccontextmanager
async def opened(backend: str) -> AsyncIterator[Fleet]:
    chosen = settings.load()
    engine: Engine
    if backend == DOCKER:
        from clawjury.containers.docker import DockerEngine

        engine = DockerEngine(chosen)
    else:
        from clawjury.containers.kubernetes import Cluster

        engine = Cluster(chosen)
    async with engine.opened():
        await engine.sweep()
        sweeping = asyncio.create_task(_keep_sweeping(engine))
        try:
            yield Fleet(engine, chosen)
        finally:
            sweeping.cancel()


async def _keep_sweeping(engine: Engine) -> None:
    while True:
        await asyncio.sleep(_SWEEP_SECONDS)
        try:
            await engine.sweep()
        except BoxLost as error:
            _log.warning("cannot reclaim containers: %s", error)
