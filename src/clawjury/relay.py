"""Leads connections from one place to another: by copying their bytes, or by handing their listener over."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from clawjury.processes import readable

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
# To one port. An agent must not use up the descriptors that every trial shares.
MAX_CONNECTIONS = 64


async def relay(one: Connection, other: Connection) -> None:
    """Until either side closes. When cancelled, bytes not yet sent are dropped."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        # uvloop raises RuntimeError for a write to a closed connection.
        with suppress(OSError, RuntimeError):
            while data := await source.read(1 << 18):
                sink.write(data)
                await sink.drain()
        sink.close()

    try:
        await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))
    except asyncio.CancelledError:
        one[1].transport.abort()
        other[1].transport.abort()
        raise


@asynccontextmanager
async def forwarding(listener: socket.socket, path: str) -> AsyncIterator[None]:
    """Lead the connections that a sandbox's listener accepts to a unix socket."""
    connections: set[asyncio.Task[None]] = set()

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            if len(connections) <= MAX_CONNECTIONS:
                await relay((reader, writer), await asyncio.open_unix_connection(path))
        writer.close()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connections.add(task := asyncio.create_task(forward(reader, writer)))
        task.add_done_callback(connections.discard)

    server = await asyncio.start_server(accept, sock=listener.dup())
    try:
        yield
    finally:
        server.close()
        for task in connections:
            task.cancel()


def hand_over(listener: socket.socket, path: str) -> None:
    """In place of `forwarding`, for a server at `path` that is `receiving_listeners`."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect(f"{path}+")
        socket.send_fds(sender, [b"!"], [listener.fileno()])


@asynccontextmanager
async def receiving_listeners(path: str, protocol: Callable[[], asyncio.Protocol]) -> AsyncIterator[None]:
    """Serve the listeners that are handed over for the unix socket at `path`."""
    servers: list[asyncio.Server] = []

    async def receive() -> None:
        while True:
            await readable(receiver.fileno())
            listener = socket.socket(fileno=socket.recv_fds(receiver, 1, 1)[1][0])
            servers.append(await asyncio.get_running_loop().create_server(protocol, sock=listener))

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        Path(f"{path}+").unlink(missing_ok=True)
        receiver.bind(f"{path}+")
        receiving = asyncio.create_task(receive())
        try:
            yield
        finally:
            receiving.cancel()
            for server in servers:
                server.close()
            await asyncio.wait([receiving])
