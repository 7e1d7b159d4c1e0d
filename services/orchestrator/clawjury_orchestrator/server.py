"""Puts together an orchestrator that others call with tokens: alone, or as one of several replicas."""

import asyncio
import os
import resource
import time
from argparse import Namespace
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import replace
from pathlib import Path

import grpc

from clawjury import rpc
from clawjury.access import certificates
from clawjury.access.tokens import MIN_TOKEN_LENGTH
from clawjury.errors import InputError, MachineError
from clawjury.network import Host
from clawjury.service import Drain
from clawjury.v1.agent_service_pb2_grpc import add_AgentServiceServicer_to_server
from clawjury_orchestrator.doors import Doors, Peers
from clawjury_orchestrator.grants import Grants
from clawjury_orchestrator.job_run import Workshop
from clawjury_orchestrator.reception import Reception
from clawjury_orchestrator.runs import LocalRuns, Runs
from clawjury_orchestrator.servicer import Orchestrator
from clawjury_orchestrator.shelves import FolderShelves, Shelves

DATABASE_VARIABLE, RUN_KEY_VARIABLE = "CLAWJURY_DATABASE_URL", "CLAWJURY_RUN_KEY"


async def assemble(
    options: Namespace, workshop: Workshop, server: grpc.aio.Server, opened: AsyncExitStack
) -> tuple[Orchestrator, Drain]:
    # Each trial takes a few descriptors.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    has_gateway = bool(options.gateway_listen) or rpc.is_private(options.listen)
    grants = Grants(options.models, options.max_upload << 20, has_gateway)
    scratch = await opened.enter_async_context(workshop.backend.trial_scratch())
    runs: Runs
    # Taken out, so that no program that is started from here inherits it.
    if url := os.environ.pop(DATABASE_VARIABLE, "").strip():
        try:
            runs, shelves, workshop, peers = await _join(url, options, workshop, scratch, opened)
        except ModuleNotFoundError as error:
            raise MachineError(f"a server needs {error.name}: pip install 'clawjury[server]'") from error
    elif "://" in options.store:
        raise InputError(f"a bucket needs a database too: set {DATABASE_VARIABLE}")
    else:
        workshop, folder, peers = (
            replace(workshop, reception=Reception(scratch)),
            Path(options.store).absolute(),
            None,
        )
        runs, shelves = LocalRuns(folder, workshop, options.capacity), FolderShelves(folder)
    reception = workshop.reception
    assert reception
    add_AgentServiceServicer_to_server(reception, server)
    doors = Doors(reception.new_token, peers)
    if options.gateway_listen:
        await opened.enter_async_context(_gateway(options, doors))
        reception.expose = doors.expose

    async def drain() -> None:
        deadline = time.monotonic() + options.drain
        await runs.drain(options.drain)
        await doors.drain(deadline - time.monotonic())
        await reception.farewell()

    return Orchestrator(runs, shelves, workshop, grants), drain


async def _join(
    url: str, options: Namespace, workshop: Workshop, scratch: Path, opened: AsyncExitStack
) -> tuple[Runs, Shelves, Workshop, Peers]:
    from clawjury_orchestrator.shared.bucket import Bucket
    from clawjury_orchestrator.shared.database import Database
    from clawjury_orchestrator.shared.members import PEER_NAME, Members
    from clawjury_orchestrator.shared.queue import Slots
    from clawjury_orchestrator.shared.reception import SharedReception
    from clawjury_orchestrator.shared.replica import Replica
    from clawjury_orchestrator.shared.runs import SharedRuns
    from clawjury_orchestrator.shared.vault import Vault

    secret = (os.environ.pop(RUN_KEY_VARIABLE, "") or os.environ.get(rpc.TOKEN_VARIABLE, "")).strip()
    if len(secret) < MIN_TOKEN_LENGTH:
        raise InputError(
            f"set {RUN_KEY_VARIABLE} or {rpc.TOKEN_VARIABLE}, alike on all replicas,"
            f" to {MIN_TOKEN_LENGTH} or more characters"
        )
    own, scheme = _with_port("--advertise", options.advertise or options.listen), _scheme(options)
    if own.name in ("0.0.0.0", "::"):
        raise InputError("give --advertise HOST:PORT, by which the other replicas reach this one")
    shelves = Bucket(options.store) if "://" in options.store else FolderShelves(Path(options.store))
    await shelves.below(".journals")
    database = Database(url, options.replica_lease)
    opened.push_async_callback(database.close)
    await database.migrate()
    gateway = (
        options.gateway_listen
        and f"{scheme}://{own._replace(port=_with_port('--gateway-listen', options.gateway_listen).port)}"
    )
    members = Members(
        database, f"{scheme}://{own}".removeprefix("http://"), gateway or "", options.replica_lease
    )
    reception = SharedReception(scratch, database, members, slots := Slots(options.capacity))
    opened.push_async_callback(reception.close)
    replica = Replica(
        database, shelves, Vault(secret), members, slots, replace(workshop, reception=reception)
    )
    async with database.transaction() as connection:
        await members.join(connection, slots.capacity)
        await members.renew(connection, slots.capacity)
    opened.push_async_callback(replica.leave)
    # If it fails, so does the process: a replica without a lease must not seem healthy.
    living = (await opened.enter_async_context(asyncio.TaskGroup())).create_task(replica.live())
    opened.callback(living.cancel)

    async def find(key: str) -> str | None:
        return str(peer.gateway) if (peer := await members.holder_of(key)) else None

    return SharedRuns(replica), shelves, replica.workshop, Peers(find, PEER_NAME)


def _gateway(options: Namespace, doors: Doors) -> AbstractAsyncContextManager[None]:
    address, scheme = _with_port("--gateway-listen", options.gateway_listen), _scheme(options)
    tls = certificates.http_context(options.tls_cert, options.tls_key) if options.tls_cert else None
    if not tls:
        rpc.check_private(options.gateway_listen)
    public_url = options.public_url or (f"{scheme}://{address}" if address.is_loopback else "")
    if not public_url.startswith(("https://", f"{scheme}://")):
        raise InputError("give --public-url https://HOST:PORT, by which agents reach --gateway-listen")
    return doors.serving(address, tls, public_url)


def _scheme(options: Namespace) -> str:
    return "https" if options.tls_cert else "http"


def _with_port(option: str, address: str) -> Host:
    if address.endswith(":0") or not (host := Host.parse(address)).port:
        raise InputError(f"{option} needs HOST:PORT, with a port that is not 0")
    return host
