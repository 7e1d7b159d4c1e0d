"""Hosted browsers: any CDP URL, and sessions at Browserbase and Kernel. No message here quotes a URL."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import quote

import aiohttp
from yarl import URL

from clawjury.errors import MachineError
from clawjury.v1.job_pb2 import Credentials

_APIS = {"browserbase": "https://api.browserbase.com", "kernel": "https://api.onkernel.com"}
_TIMEOUT = aiohttp.ClientTimeout(total=60)
_TRIES = 3
# Beyond the agent's own time: for starting, settling, and waiting on a model's provider.
_SPARE_SECONDS = 300
_log = logging.getLogger(__name__)


class Session(NamedTuple):
    cdp_url: str
    replay_url: str = ""


@asynccontextmanager
async def connect(url: str) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    async with AsyncExitStack() as opened:
        http = await opened.enter_async_context(aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True))
        try:
            if (given := URL(url)).scheme in ("http", "https"):
                async with http.get(
                    (given / "json/version").with_query(given.query), raise_for_status=True
                ) as answer:
                    url = (await answer.json(content_type=None))["webSocketDebuggerUrl"]
            socket = await http.ws_connect(url, max_msg_size=0, timeout=aiohttp.ClientWSTimeout(ws_close=1))
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            reason = (
                f"HTTP {error.status}"
                if isinstance(error, aiohttp.ClientResponseError)
                else type(error).__name__
            )
            raise MachineError(f"cannot connect to the hosted browser: {reason}") from None
        opened.push_async_callback(socket.close)
        yield socket


async def try_out(provider: str, credentials: Credentials) -> None:
    if provider == "cdp":
        async with connect(credentials.browser_url):
            return
    await _call(
        provider, credentials, "GET", "/browsers" if provider == "kernel" else "/v1/sessions?status=RUNNING"
    )


@asynccontextmanager
async def session(provider: str, credentials: Credentials, seconds: float) -> AsyncIterator[Session]:
    """A session is released on leaving. If this process dies, it ends by the provider's own timeout."""
    if provider == "cdp":
        yield Session(credentials.browser_url)
        return
    async with AsyncExitStack() as opened:
        try:
            found = await (_kernel if provider == "kernel" else _browserbase)(
                credentials, round(seconds) + _SPARE_SECONDS, opened
            )
        except (LookupError, TypeError) as error:
            raise MachineError(f"{provider}'s answer lacks {error}") from None
        yield found


async def _browserbase(credentials: Credentials, seconds: int, opened: AsyncExitStack) -> Session:
    # Without keepAlive, it also ends when the recorder's connection does.
    settings = {
        "timeout": min(seconds, 21600),
        "browserSettings": {"viewport": {"width": 1920, "height": 1080}},
    }
    created = await _call("browserbase", credentials, "POST", "/v1/sessions", settings)
    name = quote(created["id"], safe="")
    opened.push_async_callback(
        _release, "browserbase", credentials, "POST", f"/v1/sessions/{name}", {"status": "REQUEST_RELEASE"}
    )
    return Session(created["connectUrl"], f"https://browserbase.com/sessions/{name}")


async def _kernel(credentials: Credentials, seconds: int, opened: AsyncExitStack) -> Session:
    # The timeout counts only while nothing is connected.
    created = await _call(
        "kernel", credentials, "POST", "/browsers", {"headless": False, "timeout_seconds": 60}
    )
    path = f"/browsers/{quote(created['session_id'], safe='')}"
    opened.push_async_callback(_release, "kernel", credentials, "DELETE", path, None)
    replay = await _call(
        "kernel", credentials, "POST", f"{path}/replays", {"max_duration_in_seconds": seconds}
    )
    opened.push_async_callback(
        _release,
        "kernel",
        credentials,
        "POST",
        f"{path}/replays/{quote(replay['replay_id'], safe='')}/stop",
        None,
    )
    return Session(created["cdp_ws_url"], replay.get("replay_view_url") or "")


async def _release(provider: str, credentials: Credentials, method: str, path: str, body: Any) -> None:
    try:
        await _call(provider, credentials, method, path, body, is_repeatable=True)
    except MachineError as error:
        _log.warning("a session may be left to its timeout: %s", error)


async def _call(
    provider: str,
    credentials: Credentials,
    method: str,
    path: str,
    body: Any = None,
    *,
    is_repeatable: bool = False,
) -> Any:
    key = credentials.browser_key
    headers = {"authorization": f"Bearer {key}"} if provider == "kernel" else {"x-bb-api-key": key}
    url = (credentials.browser_url or _APIS[provider]).rstrip("/") + path
    async with aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as http:
        for attempt in range(1, _TRIES + 1):
            try:
                async with http.request(
                    method, url, json=body, headers=headers, allow_redirects=False
                ) as answer:
                    if answer.status < 300:
                        return await answer.json(content_type=None)
                    failure, wait = f"HTTP {answer.status}", answer.headers.get("retry-after", "")
                    # A creation that failed halfway may have made a session, which is paid for.
                    may_pass = answer.status == 429 or (is_repeatable and answer.status >= 500)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                failure, wait, may_pass = type(error).__name__, "", is_repeatable
            if not may_pass or attempt == _TRIES:
                break
            await asyncio.sleep(min(int(wait), 20) if wait.isdecimal() else attempt)
    raise MachineError(f"{provider} answered {method} {path} with {failure}")
