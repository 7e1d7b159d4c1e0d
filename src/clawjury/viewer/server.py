"""Serves the pages on loopback, to whoever has the printed URL."""

import asyncio
import hmac
import os
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import PurePosixPath

from aiohttp import web

from clawjury.viewer.catalogue import Catalogue, Job
from clawjury.viewer.evidence import MEDIA_TYPES, is_inside
from clawjury.viewer.pages import ASSETS, POLICY, Site

_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGE = {"Content-Security-Policy": f"{POLICY}; frame-ancestors 'self'"}
# With its own origin kept, a video that is opened by itself may still load.
_INERT = {"Content-Security-Policy": "sandbox allow-same-origin; default-src 'none'; media-src 'self'"}


@asynccontextmanager
async def serving(catalogue: Catalogue, port: int = 0) -> AsyncIterator[str]:
    """Yields the URL. Its token is in the path, since a cookie would go to every port of this host."""
    catalogue.follow()
    token = secrets.token_urlsafe(16)
    app = web.Application()
    app.router.add_get("/{token:[^/]*}{name:.*}", _Handler(catalogue, token).answer)
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    with socket.create_server((_HOSTS[0], port)) as listener:
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/{token}/"
        finally:
            await runner.cleanup()


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


class _Handler:
    def __init__(self, catalogue: Catalogue, token: str) -> None:
        self._catalogue, self._token = catalogue, token

    async def answer(self, request: web.Request) -> web.StreamResponse:
        if not self._is_the_users(request):
            raise web.HTTPForbidden(text="Open the URL that `clawjury view` printed.")
        if not (name := request.match_info["name"]):
            raise web.HTTPFound(f"/{self._token}/")
        return await asyncio.to_thread(self._response, name.removeprefix("/") or "index.html")

    def _is_the_users(self, request: web.Request) -> bool:
        headers = request.headers
        host = headers.get("Host", "")
        is_ours = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        return (
            # Any port, for a tunnel. Any other name is a site that has pointed itself at loopback.
            host.partition(":")[0] in _HOSTS
            and headers.get("Origin", f"http://{host}") == f"http://{host}"
            and (is_ours or headers.get("Sec-Fetch-Dest") == "document")
            and hmac.compare_digest(os.fsencode(request.match_info["token"]), self._token.encode())
        )

    def _response(self, name: str) -> web.StreamResponse:
        if name in ASSETS:
            return web.FileResponse(ASSETS[name], headers=_PAGE)
        site = Site(self._catalogue.jobs(), is_one_job=self._catalogue.is_one_job, is_live=True)
        site.catalogue = self._catalogue
        key, _, file = name.removeprefix("files/").partition("/")
        job = site.jobs.get(key)
        if isinstance(job, Job) and file.startswith("trials/") and _is_plain_file(job, file):
            kind = MEDIA_TYPES.get(PurePosixPath(file).suffix, "text/plain; charset=utf-8")
            return web.FileResponse(job.root / file, headers={"Content-Type": kind, **_INERT})
        page = site.render(name)
        return web.Response(
            body=page or site.problem("No such page", "Its job may have been moved or deleted."),
            status=200 if page else 404,
            content_type="text/html",
            charset="utf-8",
            headers=_PAGE,
        )


def _is_plain_file(job: Job, name: str) -> bool:
    return is_inside(job.root, name) and os.path.isfile(job.root / name)
