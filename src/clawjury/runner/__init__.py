"""Runs code that came with a task: setup scripts, verifiers and checkers.

    async with Runner() as runner, runner.folder() as folder:
        outcome = await runner.python(SCRIPT, {"any": "JSON"}, Jail(writable={"/workspace": folder}))
        outcome.answer  # What the script's `main(request)` returned.

A script is one file of ours that imports nothing of clawjury. It is loaded once, by a fork server that is
started afresh in a sandbox and so holds no key; what it imports at its top is paid for once. Each call is a
fork with namespaces of its own: no network, no other call's process or files, an empty /tmp. A script that
has more to prepare defines `warm(serve)`, and calls `serve()` at the point from which calls should fork.

The answer travels in a file that the call's child processes cannot open. Code that the script imports runs
in its process, though, and could forge it.
"""

import asyncio
import json
import os
import socket
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from clawjury import demo, disk, keys, scratch
from clawjury.errors import MachineError
from clawjury.processes import readable
from clawjury.runner import confine, environments
from clawjury.sandbox import Confined, Sandbox, View
from clawjury.sandbox.limits import Allowance
from clawjury.sandbox.output import read_ends, stream_of
from clawjury.sandbox.watch import Watch

__all__ = ["Jail", "Limits", "Outcome", "Runner", "environments"]

MAX_ANSWER_BYTES = 64 << 20
_HERE = Path(__file__).parent
INSIDE = "/run/clawjury/runner"


@dataclass(frozen=True)
class Limits:
    seconds: float = 30
    memory_bytes: int = 2 << 30  # For all of a call's processes together, and its /tmp.
    processes: int = 256
    file_bytes: int = 512 << 20  # For each file that is written.
    output_bytes: int = 64 << 10  # Of more, the start and the end are kept.


@dataclass(frozen=True)
class Jail:
    """All that a call may touch besides the system's folders and its environment.

    The keys of `writable` and `read_only` are paths inside, and one may lie below another. Their values are
    folders below one from `Runner.folder` or `scratch.folder`.
    """

    writable: Mapping[str, Path] = field(default_factory=dict)
    read_only: Mapping[str, Path] = field(default_factory=dict)
    cwd: str = "/tmp"
    variables: Mapping[str, str] = field(default_factory=dict)
    environment: str = environments.STANDARD
    preload: tuple[str, ...] = ()  # Slow imports. Calls that name the same ones share a fork server.
    limits: Limits = Limits()

    def order(self, request: Any) -> dict[str, Any]:
        """A call, as `server.py` reads it."""
        return {
            "request": request,
            "cwd": self.cwd,
            "variables": self.variables,
            "limits": asdict(self.limits),
        }


@dataclass(frozen=True)
class Outcome:
    status: int  # The exit status, or minus the signal. 1 if `main` raised; the traceback is in `output`.
    exceeded: str  # The limit that the call was killed for, such as "time" or "memory"; else empty.
    output: str  # Standard output and standard error.
    answer: Any  # None unless `main` returned.

    def describe(self) -> str:
        """How a call that failed came to its end, for people."""
        if self.exceeded:
            return f"passed its limit of {self.exceeded}"
        last_line = self.output.strip().rpartition("\n")[2][-300:]
        return f"ended with status {self.status}" + (f": {last_line}" if last_line else "")


@dataclass
class _Server:
    confined: Confined
    calls: socket.socket
    output: asyncio.Task[bytes]

    async def close(self) -> str:
        self.calls.close()
        # It ends by itself, and then its CPU time counts as ours, as `time` shows it.
        with suppress(TimeoutError):
            await asyncio.wait_for(self.confined.wait(), 1)
        await self.confined.close()
        return (await self.output).decode(errors="replace").strip()


class Runner:
    """Calls may run at once. They raise MachineError for our own faults, never for the code's."""

    def __init__(self) -> None:
        self._servers: dict[tuple[Path, str, tuple[str, ...]], _Server] = {}
        self._starting: defaultdict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._opened = ExitStack()

    async def __aenter__(self) -> Self:
        self._folder = self._opened.enter_context(scratch.folder())
        return self

    async def __aexit__(self, *error: object) -> None:
        with self._opened:
            while self._servers:
                await self._servers.popitem()[1].close()

    @asynccontextmanager
    async def folder(self) -> AsyncIterator[Path]:
        """A new folder that can be given to calls."""
        folder = Path(tempfile.mkdtemp(dir=self._folder, prefix=""))
        try:
            yield folder
        finally:
            await asyncio.to_thread(scratch.remove, folder)

    def prepare(self, environment: str) -> str:
        """Blocks while an environment is built. Returns a name for it, which changes when it does."""
        return str(environments.prepare(environment).python)

    async def command(self, words: Sequence[str], jail: Jail) -> Outcome:
        """Run a program, such as `["bash", "/task/setup.sh"]`."""
        return await self.python(_HERE / "command.py", list(words), jail)

    async def python(self, script: Path, request: Any, jail: Jail) -> Outcome:
        """Call `main(request)` of the script."""
        server = await self._server(script, jail)
        mounts = [
            (place, str(folder.relative_to(self._folder.parent)), folders is jail.writable)
            for folders in (jail.writable, jail.read_only)
            for place, folder in folders.items()
        ]
        with disk.needing_room(self._folder), ExitStack() as opened:
            order, answer = (opened.enter_context(open(os.memfd_create("call"), "w+b")) for _ in range(2))
            order.write(json.dumps({**jail.order(request), "mounts": sorted(mounts)}).encode())
            order.seek(0)
            # The call is killed when `control` closes, so cancelling this coroutine ends it.
            control, inner_control = map(opened.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            pipe, inner_pipe = os.pipe()
            with inner_control, open(inner_pipe, "wb", buffering=0), suppress(ConnectionError):
                handed = [order.fileno(), answer.fileno(), inner_pipe, inner_control.fileno()]
                socket.send_fds(server.calls, [b"!"], handed)
            stream = stream_of(open(pipe, "rb", buffering=0))  # noqa: SIM115  # The stream closes it.
            watch = await _watch(control, jail, opened)
            output = (await read_ends(stream, jail.limits.output_bytes)).decode(errors="replace")
            await readable(control.fileno())
            if not (watch and (status := control.recv(64))):
                raise MachineError(f"the runner failed: {output[-500:].strip() or 'its fork server died'}")
            answer.seek(0)
            answered = answer.read(min(MAX_ANSWER_BYTES, os.fstat(answer.fileno()).st_size))
            return Outcome(int(status), watch.exceeded, output, parse_answer(answered))

    async def _server(self, script: Path, jail: Jail) -> _Server:
        key = (script, jail.environment, jail.preload)
        async with self._starting[key]:
            if key in self._servers and self._servers[key].output.done():
                await self._servers.pop(key).close()
            if key not in self._servers:
                self._servers[key] = await self._start(*key)
            return self._servers[key]

    async def _start(self, script: Path, environment: str, preload: Sequence[str]) -> _Server:
        built = await asyncio.to_thread(environments.prepare, environment)
        # Suites are often kept in /opt, and a verifier may run the agent's code.
        hidden = [keys.key_file(), keys.default_key_file().parent, demo.SUITE, Path("/opt")]
        view = View([built.prefix], hidden)
        calls, inner_calls = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with inner_calls:
            confined = await Sandbox(
                [str(built.python), "-P", "-s", f"{INSIDE}/server.py", *preload],
                view,
                {**environments.VARIABLES, "PATH": f"{built.python.parent}:{view.search_path}"},
                # The kernel lets a call mount its own /proc only while a whole one is in sight.
                writable={confine.FOLDERS: self._folder.parent, f"{confine.OUTSIDE}/proc": Path("/proc")},
                files=sources(script),
                pipe=inner_calls,
                allowance=None,  # Each call has its own.
            ).start()
        server = _Server(confined, calls, asyncio.create_task(read_ends(confined.output, 4096)))
        try:
            await readable(calls.fileno())
        except asyncio.CancelledError:
            await server.close()
            raise
        if not calls.recv(1):
            raise MachineError(f"the runner did not start: {(await server.close())[-500:]}")
        return server


async def _watch(control: socket.socket, jail: Jail, opened: ExitStack) -> Watch | None:
    """Hold a call to its limits, until `opened` closes. None if the call could not be confined."""
    await readable(control.fileno())
    if not (handed := socket.recv_fds(control, 64, 2)[1]):
        return None
    limits = jail.limits
    allowance = Allowance(memory_mb=limits.memory_bytes >> 20, processes=limits.processes)
    watch = Watch(handed[0], handed[1], allowance, ["/"], jail.writable.values())
    opened.callback(watch.end)
    opened.callback(asyncio.get_running_loop().call_later(limits.seconds, watch.kill, "time").cancel)
    return watch


def sources(script: Path) -> dict[str, bytes]:
    files = {"server.py": _HERE / "server.py", "confine.py": _HERE / "confine.py", "script.py": script}
    return {f"{INSIDE}/{name}": path.read_bytes() for name, path in files.items()}


def parse_answer(answer: bytes) -> Any:
    try:
        return json.loads(answer)
    except (ValueError, RecursionError):
        return None
