"""The runner on Docker and Kubernetes, where no process may make namespaces: each call gets a box."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from clawjury.containers import fleet, furnish
from clawjury.containers.box import Box
from clawjury.containers.plan import AGENT, OURS, RUNNER, Mount, Plan
from clawjury.errors import MachineError
from clawjury.runner import (
    INSIDE,
    MAX_ANSWER_BYTES,
    Jail,
    Outcome,
    Runner,
    environments,
    parse_answer,
    sources,
)
from clawjury.sandbox import HOME

_PORT = 7000
# To start Python and load the script, which a local call does not pay for either.
_WARM_UP_SECONDS = 300


class ContainerRunner(Runner):
    def __init__(self, boxes: fleet.Fleet) -> None:
        super().__init__()
        self._fleet, self._image = boxes, boxes.settings.image(AGENT)

    def prepare(self, environment: str) -> str:
        return f"{self._image} {environment}"

    async def python(self, script: Path, request: Any, jail: Jail) -> Outcome:
        if not self._fleet.settings.accept_unenforced_policies:
            await self._fleet.caveats()
        places = {folder: place for place, folder in {**jail.read_only, **jail.writable}.items()}
        volumes = {folder: number for number, folder in enumerate(places, 3)}
        mounts = [Mount(1, OURS), Mount(2, "/tmp")]
        for folders in (jail.writable, jail.read_only):
            mounts += (
                Mount(volumes[folder], place, folders is jail.read_only) for place, folder in folders.items()
            )
        plan = Plan(RUNNER, self._image, mounts, _WARM_UP_SECONDS + jail.limits.seconds)
        async with self.folder() as sockets, self._fleet.box(plan, {_PORT: str(sockets / "call")}) as box:
            for folder, place in places.items():
                await box.put(place, folder)
            await box.put_files(sources(script))
            outcome = await _call(box, sockets / "call", request, jail)
            for folder in set(jail.writable.values()):
                await box.fetch(places[folder], folder)
            return outcome


async def _call(box: Box, socket: Path, request: Any, jail: Jail) -> Outcome:
    began, overran = asyncio.Event(), asyncio.Event()
    answer = asyncio.get_running_loop().create_future()

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Only the first connection is the script's: the task's code has not run before it.
        if not began.is_set():
            began.set()
            writer.write(json.dumps(jail.order(request)).encode() + b"\n")
            said = b""
            with suppress(OSError, ValueError):
                said = await reader.readline()
            answer.set_result(parse_answer(said))
        writer.close()

    async def use_up_the_time() -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(began.wait(), _WARM_UP_SECONDS)
            await asyncio.sleep(jail.limits.seconds)
        overran.set()
        with suppress(MachineError):
            await box.stop()

    server = await asyncio.start_unix_server(converse, socket, limit=MAX_ANSWER_BYTES)
    python = furnish.python_of(jail.environment)
    command = [str(python), "-P", "-s", f"{INSIDE}/server.py", f"--once={_PORT}", *jail.preload]
    variables = {**environments.VARIABLES, "HOME": HOME}
    clock = asyncio.create_task(use_up_the_time())
    try:
        ended = await box.run(
            furnish.with_python(jail.environment, command), variables, "/", jail.limits.output_bytes
        )
        exceeded = "memory" if ended.ran_out_of_memory else "time" if overran.is_set() else ""
    finally:
        clock.cancel()
        server.close()
    output = ended.output.decode(errors="replace")
    if not began.is_set():
        raise MachineError(f"the runner did not start: {output[-500:].strip()}")
    await asyncio.wait([answer], timeout=_WARM_UP_SECONDS)
    # A shell gives 128 plus the signal.
    status = 128 - ended.status if ended.status > 128 else ended.status
    return Outcome(status, exceeded, output, answer.result() if answer.done() else None)


@asynccontextmanager
async def opened(backend: str) -> AsyncIterator[Runner]:
    async with fleet.opened(backend) as boxes, ContainerRunner(boxes) as runner:
        yield runner
