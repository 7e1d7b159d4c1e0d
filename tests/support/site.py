"""A loopback site, over HTTP/1.1 and over TLS with HTTP/2, that keeps every request it receives."""

import asyncio
import socket
import threading
from typing import NamedTuple

import trustme
from hypercorn.asyncio import serve
from hypercorn.config import Config

from tests.support import channels


class Received(NamedTuple):
    method: str
    path: str
    version: str
    headers: dict
    body: bytes


class Site:
    def __init__(self, folder):
        self.pages = dict(channels.PAGES)
        self.requests = []
        self.authority = folder / "authority.pem"
        authority, certificate = trustme.CA(), folder / "site.pem"
        authority.cert_pem.write_to_path(self.authority)
        names = ("127.0.0.1", "localhost", "shop.test", "other.test")
        authority.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(certificate)
        listeners = {
            scheme: socket.create_server(("127.0.0.1", 0), backlog=512) for scheme in ("http", "https")
        }
        self.ports = {scheme: listener.getsockname()[1] for scheme, listener in listeners.items()}
        self._config = Config.from_mapping(
            bind=f"fd://{listeners['https'].detach()}",
            insecure_bind=f"fd://{listeners['http'].detach()}",
            certfile=str(certificate),
            keyfile=str(certificate),
            errorlog=None,
            graceful_timeout=0,
        )
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        # A browser that is killed in the middle of a request is expected here.
        self._loop.set_exception_handler(lambda *_: None)
        serving = serve(self._answer, self._config, shutdown_trigger=self._stop.wait, mode="asgi")
        threading.Thread(target=self._loop.run_until_complete, args=[serving], daemon=True).start()
        self.options = ["--allow-host", "127.0.0.1", "--allow-host", "localhost", "--ca-cert", self.authority]

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)

    def url(self, path, scheme="http"):
        return f"{scheme}://127.0.0.1:{self.ports[scheme]}{path}"

    @property
    def commits(self):
        return {
            request.path.removeprefix("/commit/")
            for request in self.requests
            if request.path.startswith("/commit/")
        }

    async def _answer(self, scope, receive, send):
        if scope["type"] == "lifespan":
            raise NotImplementedError
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        body = bytearray()
        self.requests.append(
            Received(scope.get("method", "GET"), scope["path"], scope["http_version"], headers, body)
        )
        if scope["type"] == "websocket":
            await send({"type": "websocket.accept"})
            while (message := await receive())["type"] != "websocket.disconnect":
                if message.get("text"):
                    await send({"type": "websocket.send", "text": f"echo {message['text']}"})
            return
        while True:
            message = await receive()
            body += message.get("body", b"")
            if not message.get("more_body"):
                break
        kind, _, name = scope["path"].lstrip("/").partition("/")
        if name == "early-hint" and kind == "go" and scope["http_version"] == "2":
            await send(
                {
                    "type": "http.response.early_hint",
                    "links": [b"</commit/early-hint>; rel=preload; as=image"],
                }
            )
        if kind == "slow-hop" or name == "early-hint":
            await asyncio.sleep(0.5)
        status, reply_headers, text = self._reply(kind, name)
        other = f"'{scope['scheme']}://localhost:{self.ports[scope['scheme']]}'"
        reply_headers = {"content-type": "text/html; charset=utf-8", **reply_headers}
        encoded = [
            (key.encode(), value.replace("NAME", name).encode()) for key, value in reply_headers.items()
        ]
        await send({"type": "http.response.start", "status": status, "headers": encoded})
        await send(
            {
                "type": "http.response.body",
                "body": text.replace("NAME", name).replace("OTHER", other).encode(),
            }
        )

    def _reply(self, kind, name):
        match kind:
            case "go":
                return 200, channels.HEADERS.get(name, {}), self.pages[name]
            case "js":
                headers = {"content-type": "text/javascript", "service-worker-allowed": "/"}
                return 200, headers, channels.SCRIPTS.get(name, channels.SEND)
            case "send":
                return 200, {}, channels.script(channels.SEND)
            case "hop" | "slow-hop":
                return 307, {"location": "/commit/NAME"}, ""
            case "commits":
                return 200, {}, " ".join(self.commits)
        return 200, {}, "blank"
