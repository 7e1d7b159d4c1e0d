"""The SOCKS5 proxy that is Chromium's only way to the network. When it is gone, nothing leaves."""

import asyncio
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

from clawjury.network import Host
from clawjury.relay import Connection, relay
from clawjury_recorder.reachability import Reachability
from clawjury_recorder.recent import Recent
from clawjury_recorder.routes import Routes, Unreachable

_HOLD_SECONDS = 10
_CONNECT_SECONDS = 25
_GRANTED, _REFUSED = (bytes([5, code, 0, 1, 0, 0, 0, 0, 0, 0]) for code in (0, 2))
_VENDOR = re.compile(r"(^|\.)(google|googleapis|gstatic|gvt\d)\.com$")


class Proxy:
    def __init__(self, routes: Routes, reachability: Reachability, *, checks_sockets: bool) -> None:
        self._routes, self._reachability, self._checks_sockets = routes, reachability, checks_sockets
        self._servers: list[asyncio.Server] = []
        self._connections: dict[asyncio.Task[None], asyncio.StreamWriter] = {}
        self._is_closed = False
        self._expected = Recent[Host | None, None]()
        self._cleared_sockets = Recent[Host | None, int]()
        self._undecided_sockets = 0
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def serving(
        self, listeners: Mapping[str, socket.socket], before_socket: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        self._before_socket = before_socket
        try:
            for scheme, listener in listeners.items():
                self._servers.append(
                    await asyncio.start_server(partial(self._accept, scheme), sock=listener.dup())
                )
            yield
        finally:
            self.close()

    def close(self) -> None:
        """At once: no byte is passed on after this returns."""
        self._is_closed = True
        for server in self._servers:
            server.close()
        for task, writer in self._connections.items():
            writer.transport.abort()
            task.cancel()

    def expect(self, url: str) -> None:
        """Admit a page's host. Chromium's own calls home are never expected, so they stay here."""
        is_new = (host := Host.of_url(url)) not in self._expected
        self._expected[host] = None
        if is_new:
            self._announce()

    def hold_socket(self, url: str) -> Callable[[bool], None]:
        """Hold WebSockets back until the function that this returns says whether `url` may be opened."""
        self._undecided_sockets += 1

        def release(may_go: bool) -> None:
            self._undecided_sockets -= 1
            host = Host.of_url(url)
            self._cleared_sockets[host] = self._cleared_sockets.get(host, 0) + may_go
            self._announce()

        return release

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _admits(self, scheme: str, host: Host) -> bool:
        if scheme != "socks":
            # Chromium fetches a site's missing intermediate certificate over plain HTTP, unasked.
            return host in self._expected or (scheme == "http" and not _VENDOR.search(host.name))
        if not self._checks_sockets:
            return True
        if self._undecided_sockets or not self._cleared_sockets.get(host):
            return False
        self._cleared_sockets[host] -= 1
        return True

    def _accept(self, scheme: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._is_closed:
            writer.transport.abort()
            return
        task = asyncio.create_task(self._serve(scheme, (reader, writer)))
        self._connections[task] = writer
        task.add_done_callback(self._connections.pop)

    async def _serve(self, scheme: str, browser: Connection) -> None:
        writer = browser[1]
        with suppress(OSError, EOFError, RuntimeError, asyncio.LimitOverrunError):
            host = await _read_request(browser)
            if scheme == "socks":
                await self._before_socket()
            # Held rather than refused, since a request may take over a connection opened ahead of it.
            async with asyncio.timeout(_HOLD_SECONDS):
                while not self._admits(scheme, host):
                    await self._changed.wait()
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    route = await self._routes.open(scheme, host)
            except (Unreachable, OSError) as error:
                self._reachability.explain(host.name, str(error) or "the connection timed out")
                writer.write(_REFUSED)
            else:
                writer.write(_GRANTED)
                try:
                    await (route.forward or relay)(browser, route.connection)
                except Unreachable as error:
                    self._reachability.explain(host.name, str(error))
                finally:
                    route.connection[1].close()
        writer.close()


async def _read_request(browser: Connection) -> Host:
    """Chromium offers no authentication and always names the host, even when that is an address."""
    reader, writer = browser
    _, method_count = await reader.readexactly(2)
    await reader.readexactly(method_count)
    writer.write(b"\5\0")
    version, command, _, address_type, length = await reader.readexactly(5)
    if (version, command, address_type) != (5, 1, 3):
        raise ConnectionError("not a SOCKS5 CONNECT to a name")
    target = await reader.readexactly(length + 2)
    return Host(target[:-2].decode("latin-1").strip("[]").lower(), int.from_bytes(target[-2:]))
