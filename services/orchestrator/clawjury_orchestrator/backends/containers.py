"""The Docker and Kubernetes back ends, which differ only in their engine."""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from clawjury import archive, rpc, runtimes
from clawjury.containers import fleet, furnish
from clawjury.containers.box import Box, Exit
from clawjury.containers.plan import AGENT, BROWSER, OURS, PYTHON, VOLUMES, Mount, Plan
from clawjury.containers.runner import ContainerRunner
from clawjury.errors import BoxLost, InputError
from clawjury.network import Host
from clawjury.runner import environments
from clawjury.sandbox import HOME, WORKSPACE
from clawjury.spec import HARNESSED
from clawjury.v1.job_pb2 import AgentSpec
from clawjury.v1.recorder_service_pb2 import Carry
from clawjury_orchestrator import egress
from clawjury_orchestrator.agents import Agent
from clawjury_orchestrator.backends import Backend, Recorder, Running, Turn, guard_relay
from clawjury_orchestrator.trial_context import Trial

_SHARED = (WORKSPACE, "/tmp")
_MOUNTS = [Mount(volume, place) for volume, place in enumerate((OURS, *_SHARED), 1)]
_GUARD, _CDP, _DETOUR_PORT = "/tmp/guard", "/tmp/cdp", 3128
_LAUNCHER = ("python3", "-I", "/etc/clawjury/launcher.py", f"{OURS}/launcher")
# A trial can outlast its time limit by its waits for a provider. The engine's deadline is a last resort.
_SPARE_SECONDS = 6 * 3600
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


class ContainerBackend(Backend):
    def __init__(
        self,
        name: str,
        folder: Path,
        boxes: fleet.Fleet,
        runner: ContainerRunner,
        interceptor: grpc.aio.Channel,
    ) -> None:
        self.name, self.folder, self.runner = name, folder, runner
        self._fleet, self._interceptor = boxes, interceptor
        self._agents: dict[Path, Box] = {}  # By their trial's scratch folder.

    async def install(self, spec: AgentSpec) -> Agent:
        if spec.setup:
            raise InputError(f"--agent-setup is for the local back end: on {self.name}, give --agent-image")
        for mount in map(Path, spec.mounts):
            if not mount.is_dir():
                raise InputError(f"{mount}: {self.name} mounts only folders")
            with open(os.devnull, "wb") as nowhere:
                if not await asyncio.to_thread(archive.pack_workspace, mount, nowhere, unlock=False):
                    raise InputError(f"{mount} holds more than {archive.LIMITS}: put it in --agent-image")
        if spec.name in HARNESSED or spec.HasField("submission"):
            return Agent(spec, None, PYTHON)
        await self._fleet.caveats()
        await self._fleet.engine.check_image(image := self._image(spec))
        if not (recipe := runtimes.find(spec.name)):
            return Agent(spec, None, PYTHON)
        async with self._fleet.box(Plan(AGENT, image, [], 600), {}) as box:
            record = await box.run(["cat", str(furnish.RUNTIME_RECORD)], {}, "/", 1 << 16)
        return Agent(spec, (recipe, furnish.installed(record.output, recipe, image)), PYTHON)

    @asynccontextmanager
    async def recorder(self, trial: Trial) -> AsyncIterator[Recorder]:
        guard, detour, cdp = (str(trial.scratch / name) for name in ("guard", "detour", "cdp"))
        network = trial.job.spec.network
        named = [Host.parse(host) for host in (*network.allowed_hosts, *network.mapped_hosts.values())]
        sidecar = ["clawjury_recorder", f"--interceptor=unix:{_GUARD}", f"--cdp-listen=unix:{_CDP}"]
        sidecar += [f"--beside={VOLUMES}/{_MOUNTS[0].volume}", f"--detour=127.0.0.1:{_DETOUR_PORT}"]
        proxies = {name: value for name, value in os.environ.items() if name.lower() in _PROXY_VARIABLES}
        plan = Plan(
            BROWSER,
            self._fleet.settings.image(BROWSER),
            _MOUNTS,
            _seconds(trial),
            sidecar,
            proxies,
            _labels(trial),
        )
        async with AsyncExitStack() as opened:
            await opened.enter_async_context(
                guard_relay.serving(guard, self._interceptor, trial.manifest.trial)
            )
            await opened.enter_async_context(egress.proxying(named, detour))
            box = await opened.enter_async_context(
                self._box(trial, plan, {_GUARD: guard, _DETOUR_PORT: detour})
            )
            await opened.enter_async_context(box.entrance(cdp, _CDP))
            await box.put(WORKSPACE, trial.workspace)
            # The recorder tells what becomes of the browser.
            launching = asyncio.create_task(box.run(_LAUNCHER, {"HOME": HOME}, "/", 0))
            opened.push_async_callback(_abandon, launching)
            yield Recorder(box.channel, cdp, partial(self._carry, trial, box))

    async def _carry(self, trial: Trial, browser: Box, asked: Carry) -> None:
        if not (agent := self._agents.get(trial.scratch)):
            return
        # A file that does not fit is missing, as one that the agent never made. A lost box ends the trial.
        with suppress(InputError, BoxLost):
            for place in _SHARED:
                paths = (Path(os.path.normpath(path)) for path in asked.uploads)
                if not asked.uploads:
                    await browser.carry(agent, place)
                elif names := [str(path.relative_to(place)) for path in paths if path.is_relative_to(place)]:
                    await agent.carry(browser, place, names)

    @asynccontextmanager
    async def agent(self, trial: Trial, turn: Turn) -> AsyncIterator[Running]:
        spec, launch = trial.job.spec.agent, turn.launch
        if caveats := set(await self._fleet.caveats()) - set(trial.manifest.caveats):
            trial.manifest.caveats.extend(caveats)
        folders = {**{mount: Path(mount) for mount in spec.mounts}, **turn.writable}
        more = [place for place in folders if place not in _SHARED]
        mounts = [
            Mount(volume, place, place in spec.mounts) for volume, place in enumerate(more, len(_MOUNTS) + 1)
        ]
        plan = Plan(AGENT, self._image(spec), [*_MOUNTS, *mounts], _seconds(trial), labels=_labels(trial))
        command, variables = launch.command, {"HOME": HOME, "USER": "user", "LANG": "C.UTF-8"}
        if not trial.task.HasField("browser"):
            command = furnish.with_python(trial.task.environment, command)
            variables |= environments.VARIABLES
        async with self._box(trial, plan, turn.sockets) as box:
            for place, folder in folders.items():
                await box.put(
                    place, folder.resolve(), trial.job.hidden.__contains__ if place in spec.mounts else None
                )
            await box.put_files(launch.files)
            self._agents[trial.scratch] = box
            ending = asyncio.create_task(
                box.run(command, {**variables, **launch.environment}, WORKSPACE, turn.output_bytes)
            )

            async def exit_status() -> int:
                return (await asyncio.shield(ending)).status

            try:
                yield (running := Running(exit_status))
                box.close_tunnels()
                await box.stop()
                running.output = (await ending).output
            finally:
                del self._agents[trial.scratch]
                await _abandon(ending)
            for place in filter(None, (WORKSPACE, launch.state)):
                fetched = await box.fetch(place, turn.writable[place])
                if place == WORKSPACE:
                    trial.manifest.caveats.extend([archive.LINKS_LEFT_OUT] * fetched.links_left_out)
                    trial.manifest.caveats.extend([archive.CUT] * (not fetched.is_whole))

    @asynccontextmanager
    async def _box(self, trial: Trial, plan: Plan, exits: Mapping[Any, str]) -> AsyncIterator[Box]:
        """A Pod may wait long for a node, and a job that is cancelled should not wait with it."""
        async with AsyncExitStack() as opened:
            cancelled = asyncio.create_task(trial.job.cancelled.wait())
            starting = asyncio.create_task(opened.enter_async_context(self._fleet.box(plan, exits)))
            try:
                await asyncio.wait([starting, cancelled], return_when=asyncio.FIRST_COMPLETED)
            finally:
                cancelled.cancel()
                await _abandon(starting)
            if starting.cancelled():
                raise BoxLost("the job was cancelled")
            yield starting.result()

    def _image(self, spec: AgentSpec) -> str:
        recipe = runtimes.find(spec.name)
        return spec.image or self._fleet.settings.image(recipe.name if recipe else AGENT)


async def _abandon(task: asyncio.Task[Exit] | asyncio.Task[Box]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


def _seconds(trial: Trial) -> float:
    return trial.time_limit.seconds + _SPARE_SECONDS


def _labels(trial: Trial) -> dict[str, str]:
    return {"clawjury/job": trial.manifest.trial.job_id}


@asynccontextmanager
async def opened(name: str, folder: Path, interceptor: str) -> AsyncIterator[Backend]:
    async with (
        fleet.opened(name) as boxes,
        ContainerRunner(boxes) as runner,
        rpc.connect(interceptor) as channel,
    ):
        yield ContainerBackend(name, folder, boxes, runner, channel)
