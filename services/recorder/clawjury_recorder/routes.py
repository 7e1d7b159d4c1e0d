"""Where a connection of the browser goes: a local page, a stand-in, the user's proxy or the web."""

import asyncio
import ipaddress
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from clawjury.network import Host
from clawjury.relay import Connection
from clawjury.upstream import Unreachable, UpstreamProxy
from clawjury.v1.job_pb2 import NetworkPolicy
from clawjury_recorder.local_sites import LocalSites

__all__ = ["Route", "Routes", "Unreachable"]

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_LOOKUP_BEHIND_PROXY_SECONDS = 2


class Route(NamedTuple):
    connection: Connection
    forward: Callable[[Connection, Connection], Awaitable[None]] | None = None  # If not byte for byte.


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        address = address.ipv4_mapped or address.sixtofour or translated or address
    return address.is_global and not (address.is_multicast or address.is_reserved)


class Routes:
    def __init__(self, policy: NetworkPolicy, local: LocalSites, detour: str | None = None) -> None:
        self._allowed = [Host.parse(host) for host in policy.allowed_hosts]
        mapped = [(Host.parse(host), Host.parse(target)) for host, target in policy.mapped_hosts.items()]
        # The most exact first.
        self._mapped = sorted(
            mapped, key=lambda pair: ("*" in pair[0].name, not pair[0].port, -len(pair[0].name))
        )
        self._local, self._detour = local, UpstreamProxy(detour) if detour else None

    async def open(self, scheme: str, host: Host) -> Route:
        for pattern, target in self._mapped:
            if pattern.covers(host):
                return Route(
                    await (self._detour.tunnel(target) if self._detour else asyncio.open_connection(*target))
                )
        if self._local.serves(host):
            return Route(await self._local.connect())
        is_allowed = any(pattern.covers(host) for pattern in self._allowed)
        if is_allowed and self._detour:
            return Route(await self._detour.tunnel(host))
        upstream = UpstreamProxy.for_host(scheme, host)
        addresses: list[str] = []
        if upstream:
            # Behind a proxy this machine may have no DNS. The name is then the proxy's to judge.
            with suppress(Unreachable, TimeoutError):
                addresses = await asyncio.wait_for(_resolve(host), _LOOKUP_BEHIND_PROXY_SECONDS)
        else:
            addresses = await _resolve(host)
        is_private = not all(map(is_public, addresses))
        if is_private and not is_allowed:
            raise Unreachable(f"it is not a public address; `--allow-host {host}` would admit it")
        if upstream and not any(ipaddress.ip_address(address).is_loopback for address in addresses):
            if scheme == "http":
                return Route(await upstream.connect(), upstream.forwarder(host))
            return Route(await upstream.tunnel(host))
        # To the addresses that were checked, since a second lookup might give others.
        for address in addresses[:-1]:
            with suppress(OSError):
                return Route(await asyncio.wait_for(asyncio.open_connection(address, host.port), 5))
        return Route(await asyncio.open_connection(addresses[-1], host.port))


async def _resolve(host: Host) -> list[str]:
    name = "localhost" if host.name.rstrip(".").endswith(".localhost") else host.name
    try:
        found = await asyncio.get_running_loop().getaddrinfo(name, host.port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise Unreachable(f"DNS lookup failed: {error}") from error
    # IPv4 first, since a broken IPv6 route is common and fails slowly.
    return sorted(dict.fromkeys(str(entry[4][0]) for entry in found), key=lambda address: ":" in address)
