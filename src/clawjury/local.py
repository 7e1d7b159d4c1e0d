"""Runs the services on this machine, as children on private unix sockets."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from clawjury import keys, rpc, scratch
from clawjury.client import Client
from clawjury.errors import MachineError
from clawjury.processes import Child
from clawjury.receipts import CLAWBENCH_SECRET_VARIABLE, RECEIPT_KEY_VARIABLE
from clawjury.spec import LOCAL

MAX_RESTARTS = 5


def environment_for(service: str) -> dict[str, str]:
    """This process's environment, with only the keys that the service needs."""
    withheld = {"judge": (), "interceptor": (keys.KEY_VARIABLE,)}.get(
        service, (keys.KEY_VARIABLE, RECEIPT_KEY_VARIABLE, CLAWBENCH_SECRET_VARIABLE)
    )
    environment = {name: value for name, value in os.environ.items() if name not in withheld}
    if service == "interceptor":
        environment[RECEIPT_KEY_VARIABLE] = keys.receipt_key()
    return {"GRPC_VERBOSITY": "ERROR", **environment}


@asynccontextmanager
async def services(store: Path, backend: str = LOCAL) -> AsyncIterator[Client]:
    """A client of an orchestrator that keeps its jobs in the folder `store`."""
    keys.signing_key()
    with scratch.folder() as sockets:
        address = {name: f"unix:{sockets}/{name}" for name in ("orchestrator", "judge", "interceptor")}
        neighbours = [f"--{name}={address[name]}" for name in ("judge", "interceptor")]
        wiring = {
            "orchestrator": [f"--store={store}", f"--backend={backend}", *neighbours],
            "judge": [f"--backend={backend}"],
            "interceptor": [],
        }
        starters = {
            name: partial(
                Child, name, f"--listen={address[name]}", *options, environment=environment_for(name)
            )
            for name, options in wiring.items()
        }
        children = {name: start() for name, start in starters.items()}
        restarting = []
        try:
            for child in children.values():
                await child.ready()
            # These two keep no state, so a new one serves as well.
            restarting = [
                asyncio.create_task(_keep_up(children, name, starters[name]))
                for name in ("judge", "interceptor")
            ]
            async with rpc.connect(address["orchestrator"]) as channel:
                yield Client(channel)
        finally:
            for task in restarting:
                task.cancel()
            await children.pop("orchestrator").stop()
            await asyncio.gather(*(child.stop() for child in children.values()))


async def _keep_up(children: dict[str, Child], name: str, start: Callable[[], Child]) -> None:
    for _ in range(MAX_RESTARTS):
        await children[name].ended()
        children[name] = start()
        with suppress(MachineError):
            await children[name].ready()
