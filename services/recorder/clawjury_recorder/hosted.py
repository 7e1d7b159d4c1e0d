"""A browser elsewhere, behind a WebSocket. It has no proxy of ours, so only the pause guards it."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from clawjury.accounts import browsers
from clawjury_recorder.cdp import CdpError, Pipe
from clawjury_recorder.scope import Scope

STALL_SECONDS = 15
_LAST_REQUESTS_SECONDS = 2
CAVEAT = (
    "A hosted browser is outside clawjury's sandbox: it reaches any address, its own prefetches are not"
    " guarded, and a paused request may be sent if the connection to it breaks."
)


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[Pipe]:
    pipe, (ours, theirs) = Pipe(), socket.socketpair()
    await asyncio.get_running_loop().create_unix_connection(lambda: pipe, sock=ours)
    reader, writer = await asyncio.open_unix_connection(sock=theirs, limit=1 << 30)
    try:
        async with browsers.connect(url) as remote:
            heard = asyncio.Event()

            async def upward() -> None:
                with suppress(ConnectionError, EOFError):
                    while True:
                        await remote.send_str((await reader.readuntil(b"\0"))[:-1].decode())

            async def downward() -> None:
                async for message in remote:
                    heard.set()
                    if message.type == aiohttp.WSMsgType.TEXT:
                        writer.write(message.data.encode() + b"\0")
                pipe.fail("the hosted browser hung up")

            async def watch() -> None:
                silent_spells = 0
                while silent_spells < 3:
                    heard.clear()
                    pipe.send("Browser.getVersion", {})
                    await asyncio.sleep(STALL_SECONDS / 3)
                    silent_spells = 0 if heard.is_set() else silent_spells + 1
                pipe.fail(f"the hosted browser gave no answer in {STALL_SECONDS} s")

            tasks = [asyncio.create_task(work()) for work in (upward, downward, watch)]
            try:
                yield pipe
            finally:
                for task in tasks:
                    task.cancel()
    finally:
        pipe.close()
        writer.close()


async def close_pages(pipe: Pipe, scope: Scope) -> None:
    """While the guard still stands, since a page that closes sends what it had put off."""
    with suppress(CdpError, TimeoutError):
        async with asyncio.timeout(10):
            # A browser whose last tab closes may exit.
            blank = await pipe.call(
                "Target.createTarget", scope.fill("Target.createTarget", {"url": "about:blank"})
            )
            while pages := [
                target["targetId"]
                for target in (await pipe.call("Target.getTargets"))["targetInfos"]
                if target["type"] == "page" and scope.has(target) and target["targetId"] != blank["targetId"]
            ]:
                closing = (pipe.call("Target.closeTarget", {"targetId": page}) for page in pages)
                await asyncio.gather(*closing, return_exceptions=True)
            # Nothing announces that a closed page has no more to send.
            await asyncio.sleep(_LAST_REQUESTS_SECONDS)
