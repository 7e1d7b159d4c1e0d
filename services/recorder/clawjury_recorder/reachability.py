"""Tells a trial that the network kept from the web from one that the agent failed."""

from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from clawjury_recorder.local_sites import SUBMIT_PORT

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


class Reachability:
    def __init__(self, sites: Iterable[str]) -> None:
        hosts = (_web_host(site if "://" in site else f"http://{site}") for site in sites)
        self._sites = [host.removeprefix("www.") for host in hosts if host]
        self._loaded: set[str] = set()
        self._failed: dict[str, str] = {}
        self._reasons: dict[str, str] = {}

    @property
    def is_proven(self) -> bool:
        """Whether no later failure can make the trial unscored."""
        return any(map(self._is_task_site, self._loaded)) if self._sites else bool(self._loaded)

    def explain(self, host: str, reason: str) -> None:
        """The proxy knows why, where Chromium only knows that the proxy refused."""
        self._reasons[host] = reason

    def page_loaded(self, url: str) -> None:
        if host := _web_host(url):
            self._loaded.add(host)

    def page_failed(self, url: str, error: str) -> None:
        if (host := _web_host(url)) and any(kind in error for kind in _NETWORK_ERRORS):
            self._failed[host] = error

    def obstacle(self) -> str | None:
        """A failed page counts if no web page loaded, or if it is the task's site and none of that did."""
        for host, error in self._failed.items():
            if not self._loaded or (self._is_task_site(host) and not self.is_proven):
                hint = "; `--ca-cert FILE` adds an authority to trust" if "AUTHORITY" in error else ""
                return f"could not reach {host}: {self._reasons.get(host, error + hint)}"
        return None

    def _is_task_site(self, host: str) -> bool:
        return any(f".{host}".endswith(f".{site}") for site in self._sites)
