"""Serves the demo sites. Carts and logins live in the page, so trials share no state.

`pages/NAME/` is the site `NAME.demo.test`, `pages/index/` is `demo.test` itself, and the files directly
in `pages/` belong to every site. A page's URL has no `.html`.
"""

from email.message import EmailMessage
from functools import cache
from pathlib import Path

from aiohttp import web

from clawjury.demo import DOMAIN

_PAGES = Path(__file__).parent / "pages"
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


async def handle(request: web.BaseRequest) -> web.StreamResponse:
    """Answer a request to any demo host: a file for GET and HEAD, a confirmation for other methods."""
    files = _sites().get(request.host.partition(":")[0].lower(), {})
    file = files.get(request.path if request.method in ("GET", "HEAD") else "/received")
    if file is None:
        return web.Response(status=404, text=f"No such page. The demo sites are listed at http://{DOMAIN}/")
    return web.Response(body=file.read_bytes(), content_type=_CONTENT_TYPES[file.suffix], charset="utf-8")


async def mail_for(request: web.BaseRequest, address: str) -> EmailMessage | None:
    """The message that this request makes a demo site send to `address`, if it does."""
    if (request.method, request.host, request.path) != ("POST", f"club.{DOMAIN}", "/api/send-code"):
        return None
    if (await request.text()).strip().lower() != address.lower():
        return None
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = (
        f"club@{DOMAIN}",
        address,
        "Your code for the walking club",
    )
    message.set_content("Enter 482913 to confirm your address.")
    return message


@cache
def _sites() -> dict[str, dict[str, Path]]:
    """Every file that may be served, by host and then by URL path."""
    shared = _files(_PAGES)
    return {
        DOMAIN if folder.name == "index" else f"{folder.name}.{DOMAIN}": shared | _files(folder)
        for folder in _PAGES.iterdir()
        if folder.is_dir()
    }


def _files(folder: Path) -> dict[str, Path]:
    return {
        "/" if file.name == "index.html" else f"/{file.name.removesuffix('.html')}": file
        for file in folder.iterdir()
        if file.suffix in _CONTENT_TYPES
    }
