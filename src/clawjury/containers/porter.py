"""`PorterService`. It is the sidecar of an agent or a runner by itself, and of a browser in the recorder."""

import argparse
import asyncio
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import grpc

from clawjury import rpc, service
from clawjury.containers import stdio, tunnel
from clawjury.containers.command import Command
from clawjury.containers.plan import VOLUMES
from clawjury.containers.volumes import Volumes
from clawjury.errors import InputError
from clawjury.relay import Connection
from clawjury.rpc import Context
from clawjury.v1 import porter_service_pb2 as pb
from clawjury.v1.porter_service_pb2_grpc import PorterServiceServicer, add_PorterServiceServicer_to_server

# A box whose caller has not come this long after both containers run has lost its caller.
_UNHELD_SECONDS = 60
_MAX_WAITING = 128
_STDIO = "/tmp/stdio"


class Porter(PorterServiceServicer):
    def __init__(self) -> None:
        self._volumes, self._command = Volumes(Path(VOLUMES)), Command(Path(VOLUMES, "0"))
        self._waiting: dict[str, asyncio.Queue[Connection]] = {}
        self._servers: list[asyncio.Server] = []  # uvloop closes one that is collected.
        self._is_held, self._is_released = asyncio.Event(), asyncio.Event()
        self._shell = asyncio.create_task(self._command.wait_for_shell())

    async def live(self) -> None:
        await self._shell
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_held.wait(), _UNHELD_SECONDS)
            await self._is_released.wait()
        signal.raise_signal(signal.SIGTERM)

    async def drain(self) -> None:
        """Kubernetes stops a sidecar once the other container has died, whose files are still wanted."""
        if self._is_held.is_set():
            await self._is_released.wait()

    async def Hold(self, request: pb.HoldRequest, context: Context) -> AsyncIterator[pb.HoldResponse]:
        if self._is_held.is_set():
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "the box is taken")
        self._is_held.set()
        context.add_done_callback(lambda _: self._is_released.set())  # type: ignore[arg-type]
        addresses: list[int | str] = [*request.ports, *request.sockets]
        for address in addresses:
            await self._listen(address)
        await asyncio.shield(self._shell)
        yield pb.HoldResponse()
        await self._is_released.wait()

    async def _listen(self, address: int | str) -> None:
        waiting = self._waiting[str(address)] = asyncio.Queue(_MAX_WAITING)

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if waiting.full():
                writer.close()
            else:
                waiting.put_nowait((reader, writer))

        if isinstance(address, int):
            self._servers.append(await asyncio.start_server(accept, "127.0.0.1", address))
        else:
            self._servers.append(await asyncio.start_unix_server(accept, address))

    async def Put(self, requests: AsyncIterator[pb.PutRequest], context: Context) -> pb.PutResponse:
        first = await anext(requests)
        with tempfile.TemporaryFile() as packed:
            packed.write(first.data)
            async for piece in requests:
                packed.write(piece.data)
            packed.seek(0)
            async with _as_status(context):
                await asyncio.to_thread(self._volumes.put, first.volume, packed)
        return pb.PutResponse()

    async def Get(self, request: pb.GetRequest, context: Context) -> AsyncIterator[pb.GetResponse]:
        with tempfile.TemporaryFile() as packed:
            async with _as_status(context):
                is_whole = await asyncio.to_thread(
                    self._volumes.get, request.volume, request.names, request.only_new, packed
                )
            packed.seek(0)
            while data := packed.read(rpc.CHUNK_BYTES):
                yield pb.GetResponse(data=data)
        yield pb.GetResponse(cut=not is_whole)

    async def Run(self, request: pb.RunRequest, context: Context) -> pb.RunResponse:
        status, output = await self._command.run(request.script, request.output_bytes)
        return pb.RunResponse(status=status, output=output)

    async def Stop(self, request: pb.StopRequest, context: Context) -> pb.StopResponse:
        self._command.stop()
        return pb.StopResponse()

    async def Tunnel(  # type: ignore[override]  # The stubs know only the style that yields.
        self, requests: AsyncIterator[pb.TunnelRequest], context: Context
    ) -> None:
        first = await anext(requests)
        async with _as_status(context):
            opening = (
                asyncio.open_unix_connection(first.dial) if first.dial else self._waiting[first.accept].get()
            )
            reader, writer = await opening
        copying: list[asyncio.Task[None]] = []
        try:
            await context.write(pb.TunnelResponse())
            ways = (
                tunnel.send_all(reader, lambda data: context.write(pb.TunnelResponse(data=data))),
                tunnel.receive_all(lambda: anext(requests, None), writer),
            )
            copying += map(asyncio.create_task, ways)
            await asyncio.wait(copying, return_when=asyncio.FIRST_COMPLETED)
        finally:
            writer.close()
            for task in copying:
                task.cancel()


@asynccontextmanager
async def _as_status(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except (OSError, InputError) as error:
        await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="serve on standard input and output too")
    parser.add_argument("--folder", type=Path, action="append", default=[], help="make this first")


@asynccontextmanager
async def serving(server: grpc.aio.Server, options: argparse.Namespace) -> AsyncIterator[service.Drain]:
    """Adds the porter to a service, which then ends with its caller."""
    for folder in options.folder:
        folder.mkdir(parents=True, exist_ok=True)
    porter = Porter()
    add_PorterServiceServicer_to_server(porter, server)
    if options.stdio:
        server.add_insecure_port(f"unix:{_STDIO}")
        stdio.lead_to(_STDIO)
    living = asyncio.create_task(porter.live())
    yield porter.drain
    living.cancel()


if __name__ == "__main__":
    add_options(command_line := service.argument_parser("porter"))
    given = command_line.parse_args()
    sys.exit(service.run("porter", "PorterService", lambda server: serving(server, given), given))
