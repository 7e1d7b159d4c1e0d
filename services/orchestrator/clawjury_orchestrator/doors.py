"""A server's HTTP port, by which an external agent reaches its trial's browser and model.

Each has a door, `/KEY/...`, whose key is random and ends with the trial.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from clawjury import rpc
from clawjury.errors import MachineError, Outage
from clawjury.network import Host

# The host by which a browser's gateway names itself, to be replaced in what it answers.
_INSIDE = "clawjury.invalid"
_MAX_MESSAGE_BYTES = 256 << 20
_NOT_PASSED_ON = {"host", "connection", "keep-alive", "transfer-encoding", "upgrade", "te", "expect"}
_PASSED_ON = "clawjury-passed-on"
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=10)


class Peers(NamedTuple):
    """`find` gives the URL of the port of the other replica that made a key."""

    find: Callable[[str], Awaitable[str | None]]
    name: str


def _session(connector: aiohttp.BaseConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        timeout=_TIMEOUT,
        auto_decompress=False,
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("accept-encoding", "content-type"),
    )


class Doors:
    _to_peers: aiohttp.ClientSession

    def __init__(self, new_key: Callable[[], str], peers: Peers | None) -> None:
        self._new_key, self._peers, self._public_url = new_key, peers, ""
        self._open: dict[str, tuple[aiohttp.ClientSession, Callable[[], None]]] = {}
        self._passing: set[asyncio.Task[Any]] = set()  # To other replicas.

    async def drain(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self._passing:
                    await asyncio.wait(self._passing)

    @asynccontextmanager
    async def serving(
        self, address: Host, tls: ssl.SSLContext | None, public_url: str
    ) -> AsyncIterator[None]:
        self._public_url = public_url.rstrip("/")
        server = web.Server(self._handle, access_log=None, handler_cancellation=True, auto_decompress=False)
        await (runner := web.ServerRunner(server, shutdown_timeout=0.1)).setup()
        trust = ssl.create_default_context(cadata=(rpc.trusted() or b"").decode() or None)
        try:
            await web.TCPSite(runner, *address, ssl_context=tls, backlog=1024).start()
        except OSError as error:
            raise MachineError(f"cannot listen on {address}: {error.strerror}") from error
        try:
            async with _session(aiohttp.TCPConnector(limit=0, ssl=trust)) as self._to_peers:
                yield
        finally:
            await runner.cleanup()

    @asynccontextmanager
    async def expose(self, path: str, on_cut: Callable[[], None]) -> AsyncIterator[str]:
        # An agent must not use up the descriptors that every trial shares.
        async with _session(aiohttp.UnixConnector(path, limit=64)) as session:
            self._open[key := self._new_key()] = session, on_cut
            try:
                yield f"{self._public_url}/{key}"
            finally:
                del self._open[key]

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        key, _, rest = request.raw_path.removeprefix("/").partition("/")
        try:
            if door := self._open.get(key):
                return await self._pass_on(request, door[0], f"http://{_INSIDE}/{rest}", key)
            if self._peers and (peer := await self._peers.find(key)):
                name = self._peers.name if peer.startswith("https:") else None
                passing = self._pass_on(
                    request, self._to_peers, f"{peer}/{key}/{rest}", key, server_hostname=name
                )
                self._passing.add(task := asyncio.create_task(passing))
                task.add_done_callback(self._passing.discard)
                return await task
        except aiohttp.WSServerHandshakeError as error:
            return web.Response(status=error.status)
        except (aiohttp.ClientError, TimeoutError, Outage):
            if request.writer.output_size and request.transport:
                request.transport.abort()  # So that half an answer is not taken for a whole one.
            return web.Response(status=502, text="The trial does not answer.")
        return web.Response(status=403, text="This is not the URL of a running trial.")

    async def _pass_on(
        self, request: web.BaseRequest, session: aiohttp.ClientSession, target: str, key: str, **options: Any
    ) -> web.StreamResponse:
        url, near = (
            URL(target, encoded=True),
            web.WebSocketResponse(max_msg_size=_MAX_MESSAGE_BYTES, compress=False),
        )
        if near.can_prepare(request):
            await self._join(
                request,
                near,
                session.ws_connect(
                    url, max_msg_size=_MAX_MESSAGE_BYTES, headers={_PASSED_ON: "1"}, **options
                ),
                key,
            )
            return near
        body = request.content if request.body_exists else None
        async with session.request(
            request.method,
            url,
            headers=_end_to_end(request.headers),
            data=body,
            allow_redirects=False,
            **options,
        ) as answer:
            if "json" in url.parts:
                outside = f"ws{self._public_url.removeprefix('http')}/{key}"
                listing = (await answer.read()).replace(f"ws://{_INSIDE}".encode(), outside.encode())
                return web.Response(status=answer.status, body=listing, content_type=answer.content_type)
            response = web.StreamResponse(status=answer.status, headers=_end_to_end(answer.headers))
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    async def _join(
        self, request: web.BaseRequest, near: web.WebSocketResponse, opening: Any, key: str
    ) -> None:
        async with opening as far:
            await near.prepare(request)
            outward = asyncio.create_task(_copy_and_close(far, near))
            try:
                await _copy(near, far)
            finally:
                # A replica in between says goodbye unless it is dying, and that is no fault of the agent's.
                is_cut = not outward.done() and not far.closed and near.close_code != aiohttp.WSCloseCode.OK
                if is_cut and _PASSED_ON in request.headers and key in self._open:
                    self._open[key][1]()
                outward.cancel()


def _end_to_end(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() not in _NOT_PASSED_ON]


async def _copy(source: Any, sink: Any) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type is not aiohttp.WSMsgType.TEXT:
                break
            await sink.send_str(message.data)


async def _copy_and_close(source: Any, sink: Any) -> None:
    await _copy(source, sink)
    await sink.close()
