"""`-a human`: a page on loopback from which a person drives each trial's recorded, guarded browser."""

import asyncio
import hmac
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from clawjury import harness, rpc
from clawjury.errors import InputError
from clawjury.human.desk import Desk
from clawjury.network import Host

_FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
}


@asynccontextmanager
async def serving(address: str, harness_address: str, harness_token: str) -> AsyncIterator[str]:
    """Yields the page's URL. Its token keeps other users and other sites out."""
    if address.startswith("unix:"):
        raise InputError("a person's page needs a port: give --listen 127.0.0.1:PORT")
    host = (
        Host.parse(rpc.check_private(address))
        if address and not address.endswith(":0")
        else Host("127.0.0.1", 0)
    )
    if authority := os.environ.get(rpc.AUTHORITY_VARIABLE):
        # Playwright reaches the browser of a server's trial from Node.
        os.environ.setdefault("NODE_EXTRA_CA_CERTS", authority)
    token, desk = secrets.token_urlsafe(24), Desk(harness.trials(harness_address, harness_token))

    async def handle(request: web.BaseRequest) -> web.StreamResponse:
        given, _, name = request.path.lstrip("/").partition("/")
        if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
            return web.Response(status=403, text="Use the address that clawjury printed.")
        if name == "socket":
            return await desk.converse(request)
        if name not in _FILES:
            return web.Response(status=404)
        file, content_type = _FILES[name]
        return web.Response(
            body=Path(__file__).with_name(file).read_bytes(), content_type=content_type, headers=_HEADERS
        )

    listener = socket.create_server(host, family=socket.AF_INET6 if ":" in host.name else socket.AF_INET)
    runner = web.ServerRunner(web.Server(handle, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    working = asyncio.create_task(desk.work())
    try:
        yield f"http://{Host(host.name, listener.getsockname()[1])}/{token}/"
    finally:
        working.cancel()
        await asyncio.wait([working])
        await desk.show(state="over")
        await runner.cleanup()
