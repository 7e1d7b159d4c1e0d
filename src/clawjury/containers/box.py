"""The caller's hold on a box."""

import asyncio
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import grpc

from clawjury import archive, rpc, scratch
from clawjury.containers import tunnel
from clawjury.containers.plan import Plan, Started
from clawjury.errors import BoxLost, InputError
from clawjury.relay import MAX_CONNECTIONS, Connection
from clawjury.v1 import porter_service_pb2 as pb
from clawjury.v1.porter_service_pb2_grpc import PorterServiceStub

_ANSWER_SECONDS = 60
_FILES_SECONDS = 600
_KILLED = 137
_Call = grpc.aio.StreamStreamCall[pb.TunnelRequest, pb.TunnelResponse]


class Exit(NamedTuple):
    status: int
    output: bytes
    ran_out_of_memory: bool


class Fetched(NamedTuple):
    is_whole: bool
    links_left_out: bool


class Box:
    """Calls raise BoxLost once it is gone, and InputError for files that do not fit."""

    def __init__(self, plan: Plan, started: Started) -> None:
        self.plan, self.channel = plan, started.channel
        self._started, self._stub = started, PorterServiceStub(started.channel)
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def held(self, exits: Mapping[Any, str]) -> AsyncIterator[None]:
        """`exits` lead from the box's ports, and its sidecar's unix sockets, to unix sockets here."""
        ports = [address for address in exits if isinstance(address, int)]
        call = self._stub.Hold(pb.HoldRequest(ports=ports, sockets=exits.keys() - ports), wait_for_ready=True)
        try:
            with self._as_errors():
                await asyncio.wait_for(call.read(), _ANSWER_SECONDS)
            for address, path in exits.items():
                self._spawn(self._lead_out(str(address), path))
            yield
        finally:
            self.close_tunnels()
            call.cancel()

    def close_tunnels(self) -> None:
        for task in self._tasks:
            task.cancel()

    @asynccontextmanager
    async def entrance(self, path: str, inside: str) -> AsyncIterator[None]:
        """Leads a unix socket here to one in the sidecar."""

        async def lead_in(connection: Connection) -> None:
            if call := await self._tunnel(pb.TunnelRequest(dial=inside)):
                await _splice(call, connection)
            connection[1].close()

        server = await asyncio.start_unix_server(lambda *ends: self._spawn(lead_in(ends)), path)
        try:
            yield
        finally:
            server.close()

    async def put(self, place: str, folder: Path, skip: Callable[[Path], bool] | None = None) -> None:
        """Copy a folder's contents into the volume at `place`."""
        with tempfile.TemporaryFile() as packed:
            if not await asyncio.to_thread(
                archive.pack_workspace, folder, packed, unlock=False, exact=True, skip=skip
            ):
                raise InputError(f"{place} holds more than {archive.LIMITS}")
            await self._put(self._volume(place), packed)

    async def put_files(self, files: Mapping[str, bytes]) -> None:
        """By their paths in the container. Each may be run."""
        located = {found: data for path, data in files.items() if (found := self.plan.locate(path))}
        assert len(located) == len(files)
        for volume in {volume for volume, _ in located}:
            with tempfile.TemporaryFile() as packed:
                packed.write(
                    archive.pack({name: data for (n, name), data in located.items() if n == volume}, 0o755)
                )
                await self._put(volume, packed)

    async def fetch(self, place: str, folder: Path) -> Fetched:
        """Make a folder what the volume at `place` is now."""
        with tempfile.TemporaryFile() as packed:
            is_whole = await self._get(pb.GetRequest(volume=self._volume(place)), packed)
            await asyncio.to_thread(scratch.remove, folder)
            links = await asyncio.to_thread(archive.restore_workspace, packed, folder, exact=True)
        return Fetched(is_whole, bool(links))

    async def carry(self, other: "Box", place: str, names: Iterable[str] = ()) -> None:
        """Copy the named files, or else the new ones, from the volume at `place` to the other box's."""
        request = pb.GetRequest(volume=self._volume(place), names=names)
        request.only_new = not request.names
        with tempfile.TemporaryFile() as packed:
            await self._get(request, packed)
            await other._put(other._volume(place), packed)

    async def run(
        self, command: Sequence[str], variables: Mapping[str, str], cwd: str, output_bytes: int
    ) -> Exit:
        """`variables` come on top of the image's own."""
        lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
        script = "\n".join([*lines, f"cd {shlex.quote(cwd)} && exec {shlex.join(command)}", ""])
        with self._as_errors():
            ended = await self._stub.Run(
                pb.RunRequest(script=script.encode(errors="surrogateescape"), output_bytes=output_bytes)
            )
        if ended.HasField("status"):
            return Exit(ended.status, ended.output, False)
        if await self._started.ran_out_of_memory():
            return Exit(_KILLED, ended.output, True)
        raise BoxLost(f"the {self.plan.role}'s container was stopped from outside")

    async def stop(self) -> None:
        with self._as_errors():
            await self._stub.Stop(pb.StopRequest(), timeout=_ANSWER_SECONDS)

    def _volume(self, place: str) -> int:
        return next(mount.volume for mount in self.plan.mounts if mount.place == place)

    async def _put(self, volume: int, packed: IO[bytes]) -> None:
        async def pieces() -> AsyncIterator[pb.PutRequest]:
            packed.seek(0)
            while data := packed.read(rpc.CHUNK_BYTES):
                yield pb.PutRequest(volume=volume, data=data)

        with self._as_errors():
            await self._stub.Put(pieces(), timeout=_FILES_SECONDS)

    async def _get(self, request: pb.GetRequest, packed: IO[bytes]) -> bool:
        with self._as_errors():
            async for piece in self._stub.Get(request, timeout=_FILES_SECONDS):
                packed.write(piece.data)
        packed.seek(0)
        return not piece.cut

    async def _lead_out(self, address: str, path: str) -> None:
        room = asyncio.Semaphore(MAX_CONNECTIONS)

        async def lead(call: _Call) -> None:
            try:
                with suppress(OSError):
                    await _splice(call, await asyncio.open_unix_connection(path))
            finally:
                call.cancel()
                room.release()

        while await room.acquire() and (call := await self._tunnel(pb.TunnelRequest(accept=address))):
            self._spawn(lead(call))

    async def _tunnel(self, opening: pb.TunnelRequest) -> _Call | None:
        call = self._stub.Tunnel()
        with suppress(grpc.RpcError, asyncio.InvalidStateError):
            await call.write(opening)
            if isinstance(await call.read(), pb.TunnelResponse):
                return call
        return None

    def _spawn(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    @contextmanager
    def _as_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise BoxLost(f"the {self.plan.role}'s sidecar does not answer") from None
        except grpc.aio.AioRpcError as error:
            if error.code() == grpc.StatusCode.FAILED_PRECONDITION:
                raise InputError(f"in the {self.plan.role}'s container: {error.details()}") from error
            raise BoxLost(f"the {self.plan.role}'s container was lost: {error.details()}") from error


async def _splice(call: _Call, connection: Connection) -> None:
    async def send() -> None:
        await tunnel.send_all(connection[0], lambda data: call.write(pb.TunnelRequest(data=data)))
        await call.done_writing()

    sending = asyncio.create_task(send())
    try:
        await tunnel.receive_all(call.read, connection[1])
    finally:
        sending.cancel()
        call.cancel()
        connection[1].close()
