"""The pages that the recorder serves itself: the answer form, the mailbox and the demo sites."""

import asyncio
import base64
import socket
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from clawjury import demo
from clawjury.demo import site as demo_site
from clawjury.network import Host
from clawjury.relay import Connection
from clawjury.v1.recorder_service_pb2 import StartRecording
from clawjury_recorder.cdp import Message
from clawjury_recorder.mailbox import Mailbox

SUBMIT_PORT = 7878
_FORM = Path(__file__).with_name("submit.html").read_bytes()


class LocalSites:
    def __init__(self, start: StartRecording) -> None:
        self.mailbox = Mailbox(start.mail_address, start.mail_account)
        self._hosts = [Host(name, SUBMIT_PORT) for name in ("127.0.0.1", "localhost")]
        if start.network.demo_site:
            self._hosts += [Host(demo.DOMAIN, 80), Host(f"*.{demo.DOMAIN}", 80)]

    def serves(self, host: Host | None) -> bool:
        return host is not None and any(pattern.covers(host) for pattern in self._hosts)

    async def connect(self) -> Connection:
        ours, theirs = socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(
            web.Server(self._handle, access_log=None), ours
        )
        return await asyncio.open_unix_connection(sock=theirs)

    async def fulfil(self, request: Message, body: bytes) -> Message:
        """The answer as `Fetch.fulfillRequest` takes it, for a hosted browser, which cannot connect here."""
        url = urlsplit(request["url"])
        headers = {**request["headers"], "Host": url.netloc, "Content-Length": len(body)}
        head = [
            f"{request['method']} {url.path}?{url.query} HTTP/1.0",
            *(f"{k}: {v}" for k, v in headers.items()),
        ]
        reader, writer = await self.connect()
        writer.write("\r\n".join([*head, "", ""]).encode(errors="replace") + body)
        answer, _, content = (await reader.read()).partition(b"\r\n\r\n")
        writer.close()
        status, *lines = answer.decode("latin-1").split("\r\n")
        return {
            "responseCode": int(status.split()[1]),
            "responseHeaders": [
                dict(zip(("name", "value"), line.split(": ", 1), strict=True)) for line in lines
            ],
            "body": base64.b64encode(content).decode(),
        }

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if not request.host.endswith(f":{SUBMIT_PORT}"):
            if message := await demo_site.mail_for(request, self.mailbox.address):
                self.mailbox.messages.append(message)
            return await demo_site.handle(request)
        if request.path.startswith("/mail") and self.mailbox.address:
            return await self.mailbox.handle(request)
        if (request.method, request.path) == ("GET", "/submit"):
            return web.Response(body=_FORM, content_type="text/html", charset="utf-8")
        if (request.method, request.path) == ("POST", "/api/task-submit"):
            return web.json_response({"status": "received"})
        return web.Response(status=404, text="The answer form is at /submit.")
