"""The hosts of a `NetworkPolicy`: their syntax, and which of them a connection falls under."""

import fnmatch
import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from cryptography import x509

from clawjury.errors import InputError
from clawjury.v1.job_pb2 import NetworkPolicy

_HOST = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?[\w.-]+))(?::(?P<port>\d{1,5}))?")


class Host(NamedTuple):
    name: str
    port: int | None

    @classmethod
    def parse(cls, text: str) -> "Host":
        found = _HOST.fullmatch(text.lower())
        if not found or int(found["port"] or 1) not in range(1, 65536):
            raise InputError(f"{text!r} is not HOST, HOST:PORT or *.DOMAIN")
        return cls(found["ipv6"] or found["name"], int(found["port"]) if found["port"] else None)

    @classmethod
    def of_url(cls, url: str) -> "Host | None":
        with suppress(ValueError):
            parts = urlsplit(url)
            return cls(parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80))
        return None

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.name).is_loopback
        return self.name == "localhost"

    def covers(self, other: "Host") -> bool:
        return self.port in (None, other.port) and fnmatch.fnmatchcase(other.name.rstrip("."), self.name)

    def __str__(self) -> str:
        return (f"[{self.name}]" if ":" in self.name else self.name) + (f":{self.port}" if self.port else "")


def check_policy(policy: NetworkPolicy) -> None:
    for host in (*policy.allowed_hosts, *policy.mapped_hosts):
        Host.parse(host)
    for host, target in policy.mapped_hosts.items():
        if Host.parse(target).port is None:
            raise InputError(f"the stand-in for {host}, {target!r}, lacks its port")
    for pem in policy.ca_certificates:
        read_certificates(pem.encode())


def read_certificates(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError as error:
        raise InputError("not a certificate in PEM") from error
