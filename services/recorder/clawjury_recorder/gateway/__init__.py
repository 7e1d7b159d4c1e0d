"""The agent's door to the browser: Chromium's debugging endpoints, served over the recorder's pipe."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from urllib.parse import unquote

from aiohttp import web

from clawjury.network import Host
from clawjury.relay import MAX_CONNECTIONS, receiving_listeners
from clawjury_recorder.cdp import CdpError, Message
from clawjury_recorder.gateway import rules
from clawjury_recorder.gateway.client import MAX_MESSAGE_BYTES, Access, Client

# aiohttp logs every malformed request, and an agent must not be able to flood the user's terminal.
_SILENT = logging.Logger(__name__, logging.CRITICAL)


class Gateway:
    def __init__(self, access: Access, token: str) -> None:
        self.had_client = False
        self._access, self._pipe = access, access.pipe
        self._token, self._prefix = token, f"/{token}" if token else ""

    @asynccontextmanager
    async def serving(self, address: str) -> AsyncIterator[None]:
        server = web.Server(self._handle, access_log=None, logger=_SILENT, handler_cancellation=True)
        runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await runner.setup()
        try:
            async with AsyncExitStack() as opened:
                if address.startswith("unix:"):
                    await web.UnixSite(runner, path := address.removeprefix("unix:")).start()
                    await opened.enter_async_context(receiving_listeners(path, partial(_admit, server)))
                else:
                    await web.TCPSite(runner, *Host.parse(address)).start()
                yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path.strip("/").split("/")
        if self._token and not hmac.compare_digest(
            path.pop(0).encode(errors="replace"), self._token.encode()
        ):
            return web.Response(status=403, text="The URL lacks this trial's token.")
        self.had_client = True
        try:
            return await self._route(request, path)
        except rules.Refused as error:
            return web.Response(status=403, text=str(error))
        except CdpError as error:
            return web.Response(status=404, text=str(error))

    async def _route(self, request: web.BaseRequest, path: list[str]) -> web.StreamResponse:
        sockets = f"ws://{request.host}{self._prefix}/devtools"
        match path:
            case ["json", "version"]:
                version = await self._pipe.call("Browser.getVersion")
                return web.json_response(
                    {
                        "Browser": version["product"],
                        "Protocol-Version": version["protocolVersion"],
                        "User-Agent": version["userAgent"],
                        "V8-Version": version["jsVersion"],
                        "WebKit-Version": f"537.36 ({version['revision']})",
                        "webSocketDebuggerUrl": f"{sockets}/browser/clawjury",
                    }
                )
            case ["json"] | ["json", "list"]:
                targets = (await self._pipe.call("Target.getTargets"))["targetInfos"]
                return web.json_response(
                    [_listing(target, sockets) for target in targets if self._access.shows(target)]
                )
            case ["json", "new"]:
                creation = {"url": unquote(request.rel_url.raw_query_string) or "about:blank"}
                creation = self._access.admit("Target.createTarget", creation, on_browser=True)
                created = await self._pipe.call("Target.createTarget", creation)
                target = (await self._pipe.call("Target.getTargetInfo", created))["targetInfo"]
                return web.json_response(
                    _listing({**target, "url": target["url"] or creation["url"]}, sockets)
                )
            case ["json", "activate", target_id]:
                await self._pipe.call("Target.activateTarget", {"targetId": target_id})
                self._access.on_tab_used(target_id)
                return web.Response(text="Target activated")
            case ["json", "close", target_id]:
                await self._pipe.call("Target.closeTarget", {"targetId": target_id})
                return web.Response(text="Target is closing")
            case ["devtools", "browser", *_]:
                return await self._converse(request, None)
            case ["devtools", "page", target_id]:
                return await self._converse(request, target_id)
        return web.Response(status=404, text="No such endpoint.")

    async def _converse(self, request: web.BaseRequest, target_id: str | None) -> web.StreamResponse:
        socket = web.WebSocketResponse(max_msg_size=MAX_MESSAGE_BYTES, compress=False)
        client = Client(self._access)
        try:
            await client.attach(target_id)
            await socket.prepare(request)
            await client.converse(socket, partial(_hang_up, request))
        finally:
            client.detach()
        return socket


class _TurnAway(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _admit(server: web.Server) -> asyncio.Protocol:
    return server() if len(server.connections) < MAX_CONNECTIONS else _TurnAway()


def _hang_up(request: web.BaseRequest) -> None:
    if request.transport:
        request.transport.abort()


def _listing(target: Message, sockets: str) -> Message:
    return {
        "description": "",
        "id": target["targetId"],
        "title": target["title"],
        "type": target["type"],
        "url": target["url"],
        "webSocketDebuggerUrl": f"{sockets}/page/{target['targetId']}",
    }
