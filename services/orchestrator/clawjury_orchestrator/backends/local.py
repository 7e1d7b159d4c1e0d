"""The local back end: for each trial a recorder's process, and sandboxes of bubblewrap, on this machine."""

import asyncio
import json
import os
import signal
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from clawjury import agent_setup, rpc, runtimes
from clawjury.errors import InputError, MachineError
from clawjury.processes import Child, readable
from clawjury.relay import forwarding, hand_over
from clawjury.runner import Runner, environments
from clawjury.sandbox import WORKSPACE, Sandbox, View
from clawjury.sandbox.output import read_ends
from clawjury.spec import LOCAL, ORACLE
from clawjury.v1.job_pb2 import AgentSpec
from clawjury_orchestrator.agents import Agent
from clawjury_orchestrator.backends import Backend, Recorder, Running, Turn
from clawjury_orchestrator.trial_context import JobContext, Trial

_ANSWER_SECONDS = 30
_EXIT_SECONDS = 3


class LocalBackend(Backend):
    name = LOCAL

    def __init__(self, folder: Path, interceptor: str, hidden: Iterable[Path], runner: Runner) -> None:
        self.runner = runner
        self.folder, self._interceptor = folder, interceptor
        self._forks = folder / "forks"
        self._fork_server: Child | None = None
        self._starting = asyncio.Lock()
        self._hidden = [*hidden, folder.parent]
        self._views = WeakKeyDictionary[JobContext, dict[tuple[Path, ...], View]]()

    async def close(self) -> None:
        if self._fork_server:
            await self._fork_server.stop()

    async def install(self, spec: AgentSpec) -> Agent:
        if spec.image:
            raise InputError("--agent-image needs --backend docker or kubernetes")
        recipe = runtimes.find(spec.name)
        return Agent(spec, (recipe, await asyncio.to_thread(runtimes.install, recipe)) if recipe else None)

    @asynccontextmanager
    async def agent(self, trial: Trial, turn: Turn) -> AsyncIterator[Running]:
        async with AsyncExitStack() as opened:
            confined = await self._sandbox(trial, turn).start()
            opened.push_async_callback(confined.close)
            output = asyncio.create_task(read_ends(confined.output, turn.output_bytes))
            for port, path in turn.sockets.items():
                if path == _cdp_socket(trial):
                    # A recorder that has died ends the trial by its own stream.
                    with suppress(ConnectionError):
                        hand_over(confined.listeners[port], path)
                else:
                    await opened.enter_async_context(forwarding(confined.listeners[port], path))
            opened.callback(confined.kill)
            yield (running := Running(confined.wait))
        running.output = await output

    def _sandbox(self, trial: Trial, turn: Turn) -> Sandbox:
        spec, view = trial.job.spec.agent, self._view(trial.job)
        environment = {"PATH": view.search_path}
        if not trial.task.HasField("browser"):
            python = environments.prepare(trial.task.environment)
            view = self._view(trial.job, python.prefix)
            # A Python that the user mounted comes before the task's.
            mounted = [
                name for name in os.get_exec_path() if any(map(Path(name).is_relative_to, spec.mounts))
            ]
            first = [] if spec.name == ORACLE else mounted
            environment |= environments.VARIABLES
            environment["PATH"] = os.pathsep.join([*first, str(python.python.parent), view.search_path])
        if spec.setup_folder:
            environment |= agent_setup.variables(Path(spec.setup_folder), environment["PATH"])
        environment |= turn.launch.environment
        return Sandbox(
            turn.launch.command, view, environment, turn.writable, turn.launch.files, list(turn.sockets)
        )

    def _view(self, job: JobContext, *mounts: Path) -> View:
        if mounts not in (views := self._views.setdefault(job, {})):
            views[mounts] = View([*job.agent.mounts, *mounts], [*job.hidden, *self._hidden])
        return views[mounts]

    @asynccontextmanager
    async def recorder(self, trial: Trial) -> AsyncIterator[Recorder]:
        folder, shared = trial.scratch, {WORKSPACE: trial.workspace, "/tmp": trial.tmp}
        mounts, hidden = trial.job.agent.mounts, self._view(trial.job).covered
        arguments = ["--child", f"--listen=unix:{folder}/rpc", f"--cdp-listen=unix:{_cdp_socket(trial)}"]
        arguments += [f"--interceptor={self._interceptor}", f"--scratch={folder}"]
        arguments += [word for inside, path in shared.items() for word in ("--share", inside, str(path))]
        arguments += [*(f"--mount={path}" for path in mounts), *(f"--hide={path}" for path in hidden)]
        process, lifeline = await self._fork(arguments)
        try:
            async with rpc.connect(f"unix:{folder}/rpc") as channel:
                yield Recorder(channel, _cdp_socket(trial))
        finally:
            lifeline.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(readable(process), _EXIT_SECONDS)
            with suppress(ProcessLookupError):
                signal.pidfd_send_signal(process, signal.SIGKILL)
            os.close(process)

    async def _fork(self, arguments: list[str]) -> tuple[int, asyncio.StreamWriter]:
        """A descriptor of the new recorder's process, and the connection with which it ends."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                async with self._starting:
                    if not self._fork_server or self._fork_server.process.poll() is not None:
                        self._fork_server = Child("recorder", "--fork-server", f"--listen=unix:{self._forks}")
                        await self._fork_server.ready()
                reader, writer = await asyncio.open_unix_connection(self._forks)
                writer.write(json.dumps(arguments).encode() + b"\n")
                process = os.pidfd_open(int(await reader.readline()))
                await reader.readline()
        except (OSError, ValueError) as error:
            if self._fork_server:
                self._fork_server.process.kill()
                self._fork_server.process.wait()
            raise MachineError(f"the recorder did not start: {error!r}") from error
        return process, writer


def _cdp_socket(trial: Trial) -> str:
    return f"{trial.scratch}/cdp"


@asynccontextmanager
async def opened(folder: Path, interceptor: str, hidden: Iterable[Path]) -> AsyncIterator[Backend]:
    async with Runner() as runner:
        yield (backend := LocalBackend(folder, interceptor, hidden, runner))
        await backend.close()
