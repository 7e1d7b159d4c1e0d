"""The pages that the recorder serves itself: the answer form at 127.0.0.1:7878, and the demo sites."""

import asyncio
import socket
from pathlib import Path

from aiohttp import web

from clawjury.demo import site as demo_site
from clawjury.relay import Connection

SUBMIT_PORT = 7878
_FORM = Path(__file__).with_name("submit.html").read_bytes()


async def connect() -> Connection:
    ours, theirs = socket.socketpair()
    await asyncio.get_running_loop().connect_accepted_socket(web.Server(_handle, access_log=None), ours)
    return await asyncio.open_unix_connection(sock=theirs)


async def _handle(request: web.BaseRequest) -> web.StreamResponse:
    if not request.host.endswith(f":{SUBMIT_PORT}"):
        return await demo_site.handle(request)
    if (request.method, request.path) == ("GET", "/submit"):
        return web.Response(body=_FORM, content_type="text/html", charset="utf-8")
    if (request.method, request.path) == ("POST", "/api/task-submit"):
        return web.json_response({"status": "received"})
    return web.Response(status=404, text="The answer form is at /submit.")
