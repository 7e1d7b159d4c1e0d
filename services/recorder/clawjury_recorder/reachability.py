"""Tells a trial that the network kept from the web from one that the agent failed."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from clawjury.network import Host
from clawjury_recorder.local_sites import SUBMIT_PORT
from clawjury_recorder.recent import Recent
from clawjury_recorder.routes import Routes, Unreachable

_PROBE_SECONDS = 10
_NETWORK_ERRORS = (
    "SOCKS",
    "PROXY",
    "CERT",
    "SSL",
    "CONNECTION",
    "EMPTY_RESPONSE",
    "DISCONNECTED",
    "UNREACHABLE",
    "TIMED_OUT",
    "NAME_NOT",
)


def _web_host(url: str) -> str | None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.port != SUBMIT_PORT:
            return parts.hostname
    return None


class _Failure(NamedTuple):
    host: str
    error: str


class Reachability:
    def __init__(self, sites: Iterable[str], instruction: str) -> None:
        hosts = (_web_host(site if "://" in site else f"http://{site}") for site in sites)
        self._hosts = list(filter(None, hosts))
        self._instruction = instruction.lower()
        self._has_loaded = False
        self.is_proven = False  # Whether no later failure can make the trial unscored.
        self._on_the_site: _Failure | None = None
        self._not_the_agents: _Failure | None = None
        self._astray: _Failure | None = None
        self._reasons = Recent[str, str]()

    def explain(self, host: str, reason: str) -> None:
        """The proxy knows why, where Chromium only knows that the proxy refused."""
        self._reasons[host] = reason

    def page_loaded(self, url: str) -> None:
        if host := _web_host(url):
            self._has_loaded = True
            self.is_proven |= self._is_task_site(host) or not self._hosts

    def page_failed(self, asked: str, reached: str, error: str) -> None:
        """The two URLs differ after a redirect."""
        if not (host := _web_host(reached)) or not any(kind in error for kind in _NETWORK_ERRORS):
            return
        hosts, failure = (_web_host(asked) or host, host), _Failure(host, error)
        if any(map(self._is_task_site, hosts)):
            self._on_the_site = self._on_the_site or failure
        # A proxy that opens TLS fails the task's site too, and a bare connection would not show that.
        elif "AUTHORITY" in error or any(name.removeprefix("www.") in self._instruction for name in hosts):
            self._not_the_agents = self._not_the_agents or failure
        else:
            self._astray = self._astray or failure

    async def obstacle(self, routes: Routes | None) -> str | None:
        """A failed page counts if it is the task's site and none of that loaded, or if no web page loaded.

        A page that has nothing to do with the task counts only if the task's site is out of reach as well.
        `routes` are the browser's, if they are known.
        """
        failure = None if self.is_proven else self._on_the_site
        if not failure and not self._has_loaded:
            failure = self._not_the_agents
            if not failure and self._astray and not (routes and await self._reaches_the_site(routes)):
                failure = self._astray
        if not failure:
            return None
        hint = "; `--ca-cert FILE` adds an authority to trust" if "AUTHORITY" in failure.error else ""
        return f"could not reach {failure.host}: {self._reasons.get(failure.host, failure.error + hint)}"

    async def _reaches_the_site(self, routes: Routes) -> bool:
        async def connects(host: Host) -> bool:
            with suppress(Unreachable, OSError, EOFError, asyncio.LimitOverrunError):
                # As for HTTPS on either port, since only a tunnel shows that a proxy gets through.
                route = await asyncio.wait_for(routes.open("https", host), _PROBE_SECONDS)
                route.connection[1].close()
                return True
            return False

        hosts = (Host(name, port) for name in self._hosts for port in (443, 80))
        return any(await asyncio.gather(*map(connects, hosts)))

    def _is_task_site(self, host: str) -> bool:
        return any(f".{host}".endswith(f".{site.removeprefix('www.')}") for site in self._hosts)
