"""The user's own proxy, from `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`."""

import asyncio
import base64
import re
import urllib.request
from collections.abc import Awaitable, Callable
from urllib.parse import unquote, urlsplit

from clawjury.network import Host
from clawjury.relay import Connection, relay

END_OF_HEAD = b"\r\n\r\n"
_CONNECTION_HEADER = re.compile(rb"\r\n(proxy-)?connection:[^\r]*", re.IGNORECASE)
_PROXY_FAULT = re.compile(rb"HTTP/\S+ (407|502|503|504)")


class Unreachable(Exception):
    """Why a connection cannot be had, for people."""


class UpstreamProxy:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._address = (parts.hostname, parts.port or {"http": 80, "https": 443}[parts.scheme])
            self._tls = {"http": None, "https": True}[parts.scheme]
        except (ValueError, KeyError) as error:
            raise Unreachable("the proxy variable is not an http or https URL") from error
        credentials = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
        self._authorization = (
            b"\r\nProxy-Authorization: Basic " + base64.b64encode(credentials) if parts.username else b""
        )

    @classmethod
    def for_host(cls, scheme: str, host: Host) -> "UpstreamProxy | None":
        proxies = urllib.request.getproxies()
        url = proxies.get("http" if scheme == "http" else "https") or proxies.get("all")
        return cls(url) if url and not urllib.request.proxy_bypass(str(host)) else None

    async def connect(self) -> Connection:
        try:
            return await asyncio.open_connection(*self._address, ssl=self._tls)
        except OSError as error:
            raise Unreachable(f"the proxy at {self._address[0]} does not answer: {error}") from error

    async def tunnel(self, host: Host) -> Connection:
        reader, writer = await self.connect()
        writer.write(f"CONNECT {host} HTTP/1.1\r\nHost: {host}".encode() + self._authorization + END_OF_HEAD)
        try:
            status = (await reader.readuntil(END_OF_HEAD)).partition(b"\r\n")[0].decode("latin-1")
        except (EOFError, asyncio.LimitOverrunError):
            status = "nothing"
        if not re.match(r"HTTP/\S+ 2", status):
            writer.close()
            raise Unreachable(f"the proxy answered {status[:100]}")
        return reader, writer

    def forwarder(self, host: Host) -> Callable[[Connection, Connection], Awaitable[None]]:
        """Most proxies tunnel to port 443 alone, so plain HTTP is passed as one request a connection."""

        async def forward(browser: Connection, proxy: Connection) -> None:
            method, _, rest = (await browser[0].readuntil(END_OF_HEAD)).partition(b" ")
            origin = f" http://{host}".removesuffix(":80").encode()
            proxy[1].write(closing(method + origin + rest, self._authorization))
            answer = asyncio.StreamReader()
            relaying = asyncio.create_task(relay(browser, (answer, proxy[1])))
            try:
                head = await proxy[0].readuntil(END_OF_HEAD)
                if fault := _PROXY_FAULT.match(head):
                    raise Unreachable(f"the proxy answered {fault[1].decode()}")
                browser[1].write(closing(head))
                while data := await proxy[0].read(1 << 18):
                    browser[1].write(data)
                    await browser[1].drain()
                answer.feed_eof()
                await relaying
            finally:
                relaying.cancel()

        return forward


def closing(head: bytes, more: bytes = b"") -> bytes:
    return (
        _CONNECTION_HEADER.sub(b"", head.removesuffix(END_OF_HEAD))
        + more
        + b"\r\nConnection: close"
        + END_OF_HEAD
    )
