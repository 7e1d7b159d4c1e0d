"""A sandbox's way to the hosts that its job names, and to no other: an HTTP proxy, and plain ports."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from clawjury.errors import InputError
from clawjury.network import Host
from clawjury.relay import Connection, relay
from clawjury.upstream import END_OF_HEAD, Unreachable, UpstreamProxy, closing

PROXY_PORT = 3128
VARIABLES = {
    spell(name): value
    for name, value in {
        "http_proxy": f"http://127.0.0.1:{PROXY_PORT}",
        "https_proxy": f"http://127.0.0.1:{PROXY_PORT}",
        "no_proxy": "127.0.0.1,localhost",
    }.items()
    for spell in (str.lower, str.upper)
} | {"NODE_USE_ENV_PROXY": "1"}


@asynccontextmanager
async def serving(allowed: Sequence[Host], folder: Path) -> AsyncIterator[dict[int, str]]:
    """Yields the unix socket behind each of the sandbox's ports. A server on loopback keeps its port."""
    local = {
        host.port: host for host in allowed if host.is_loopback and host.port and host.port != PROXY_PORT
    }
    sockets = {port: str(folder / f"port-{port}") for port in (*local, PROXY_PORT)}
    async with AsyncExitStack() as opened:
        await opened.enter_async_context(proxying(allowed, sockets[PROXY_PORT]))
        for port, host in local.items():
            opened.callback((await asyncio.start_unix_server(partial(_pass_on, host), sockets[port])).close)
        yield sockets


@asynccontextmanager
async def proxying(allowed: Sequence[Host], path: str) -> AsyncIterator[None]:
    server = await asyncio.start_unix_server(partial(_proxy, allowed), path)
    try:
        yield
    finally:
        server.close()


async def _pass_on(host: Host, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        await relay((reader, writer), await asyncio.open_connection(*host))
    writer.close()


async def _proxy(allowed: Sequence[Host], reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        await _serve(allowed, (reader, writer))
    except PermissionError as error:
        writer.write(f"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\n{error}\n".encode())
    except (OSError, Unreachable) as error:
        writer.write(f"HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n\r\n{error}\n".encode())
    except (EOFError, ValueError, InputError, RuntimeError, asyncio.LimitOverrunError):
        pass  # Not HTTP, or the agent hung up.
    writer.close()


async def _serve(allowed: Sequence[Host], agent: Connection) -> None:
    method, target, rest = (await agent[0].readuntil(END_OF_HEAD)).split(b" ", 2)
    is_tunnel = method == b"CONNECT"
    url = urlsplit(("//" if is_tunnel else "") + target.decode())
    host = Host(url.hostname or "", url.port or 80)
    if not any(pattern.covers(host) for pattern in allowed):
        raise PermissionError(f"clawjury: `--agent-allow-host {host}` would admit this host")
    upstream = None if host.is_loopback else UpstreamProxy.for_host("https" if is_tunnel else "http", host)
    if is_tunnel:
        origin = await (upstream.tunnel(host) if upstream else asyncio.open_connection(*host))
        agent[1].write(b"HTTP/1.1 200 OK" + END_OF_HEAD)
    elif upstream:
        # A tunnel, since on a plain connection to that proxy the agent could go on to name any host.
        origin = await upstream.tunnel(host)
    else:
        origin = await asyncio.open_connection(*host)
    if not is_tunnel:
        path = url._replace(scheme="", netloc="").geturl() or "/"
        origin[1].write(closing(b" ".join([method, path.encode(), rest])))
    await relay(agent, origin)
