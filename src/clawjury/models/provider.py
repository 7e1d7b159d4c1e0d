"""The connection to the provider, and the only holder of its keys."""

import random
import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from clawjury.masking import MASK, Masker
from clawjury.models.settings import ModelSettings

CONNECT_SECONDS = 15
SILENCE_SECONDS = 600
RETRIES = 3
MAX_PAUSE_SECONDS = 30.0
# Local servers are given keys like `none` or `EMPTY`. Masking those would change what the model says.
_PLACEHOLDER = re.compile(r"[A-Za-z]{,15}|.{,7}")
# How providers quote a key that they reject: its ends, with stars between.
_STARRED = re.compile(rb"[\w-]{0,24}\*{4,}[\w-]{0,24}")


def retry_after(reply: aiohttp.ClientResponse) -> float | None:
    wait = reply.headers.get("retry-after", "")
    return float(wait) if wait.replace(".", "", 1).isdecimal() else None


def pause_before(retry: int, first_pause: float, asked_for: float | None) -> float:
    backoff: float = first_pause * 2**retry * random.uniform(0.75, 1.25)
    return min(MAX_PAUSE_SECONDS, backoff if asked_for is None else asked_for)


class Provider:
    def __init__(self, settings: ModelSettings) -> None:
        self.settings = settings
        self.keys = settings.keys or ("",)
        self.working_apis: set[str] = set()
        # Looked up once: aiohttp's `trust_env` would use a thread for each call, and read ~/.netrc.
        address = urlsplit(settings.base_url)
        proxy = None if proxy_bypass(address.netloc) else getproxies().get(address.scheme)
        self._proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        self.masker = Masker(key for key in settings.keys if not _PLACEHOLDER.fullmatch(key))
        self._error_masker = Masker([*settings.keys, urlsplit(self._proxy or "").password or ""])
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS),
        )

    async def close(self) -> None:
        await self._session.close()

    def post(
        self, api: str, data: bytes, headers: Mapping[str, str], query: Mapping[str, str], key_number: int
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        key = self.keys[key_number % len(self.keys)]
        return self._session.post(
            self.settings.url(api),
            params={"beta": "true"} if query.get("beta") == "true" else None,
            data=data,
            headers={**self.settings.headers(api, key), **headers},
            proxy=self._proxy,
            allow_redirects=False,  # The key would go along.
        )

    def mask_error(self, error: bytes) -> bytes:
        return _STARRED.sub(MASK.encode(), self._error_masker.data(error))
