"""Channels to services, and the addresses that services listen on."""

import ipaddress
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import grpc

from clawjury.errors import ClawjuryError, InputError, MachineError, Outage

T = TypeVar("T")
Context = grpc.aio.ServicerContext[Any, Any]
CHUNK_BYTES = 1 << 20
# What the judge gives its model for one trial, and so what its callers wait.
JUDGING_SECONDS = 1800
TOKEN_VARIABLE, AUTHORITY_VARIABLE = "CLAWJURY_TOKEN", "CLAWJURY_CA_FILE"
TOKEN = re.compile(r"[!-~]{1,4096}")
# A paused request travels whole, and so does its receipt.
MAX_MESSAGE_BYTES = 512 << 20
OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # HTTPS_PROXY is meant for the browser.
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.so_reuseport", 0),
)
# A peer that vanishes closes nothing, so both sides ask after each other.
KEEPALIVE = (
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
)
# The addresses behind a name are replicas, which come and go.
_BALANCING = (("grpc.lb_policy_name", "round_robin"), ("grpc.dns_min_time_between_resolutions_ms", 1000))
# How long a client waits for a server that has gone away, and how often it asks.
PATIENCE_SECONDS, RETRY_SECONDS = 300, 0.5
# A replica that stops cancels its calls.
PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.DEADLINE_EXCEEDED)
_CALLERS_FAULT = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.ALREADY_EXISTS,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.NOT_FOUND,
    grpc.StatusCode.PERMISSION_DENIED,
    grpc.StatusCode.UNAUTHENTICATED,
)
_TLS_ADDRESS = re.compile(r"https://(?P<host>\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?/?")


def connect(
    address: str, token: str | None = None, authority: bytes | None = None, name: str | None = None
) -> grpc.aio.Channel:
    """A channel to `unix:PATH`, to `HOST:PORT` on loopback in plain text, or to `https://HOST:PORT`.

    Args:
        token: Sent with every call. On TCP it defaults to `$CLAWJURY_TOKEN`.
        authority: The certificates to trust, in PEM. Default: `$CLAWJURY_CA_FILE`, or else the system's.
        name: The name that the certificate must have, if that is not HOST.
    """
    return cast(grpc.aio.Channel, _open(grpc.aio, address, token, authority, name))


def connect_blocking(address: str, token: str | None = None) -> grpc.Channel:
    """As `connect`, for threads."""
    return cast(grpc.Channel, _open(grpc, address, token, None, None))


def error_of(error: grpc.RpcError, who: str) -> ClawjuryError:
    """InputError for what the caller got wrong, Outage for what may pass, and MachineError for the rest."""
    if error.code() in _CALLERS_FAULT:
        return InputError(error.details())
    if error.code() in PASSING:
        return Outage(f"{who} does not answer: {error.details()}")
    return MachineError(f"{who} failed: {error.details()}")


def persist(call: Callable[[], T], seconds: float, who: str) -> T:
    """Repeats a blocking call through an outage of up to `seconds`. Raises what `error_of` gives."""
    deadline = None
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            deadline = deadline or time.monotonic() + seconds
            if error.code() not in PASSING or time.monotonic() >= deadline:
                raise error_of(error, who) from error
        time.sleep(RETRY_SECONDS)


def is_private(address: str) -> bool:
    """Whether no other machine can reach it."""
    host, _, port = address.rpartition(":")
    if address.startswith("unix:"):
        return True
    with suppress(ValueError):
        return port.isdigit() and (host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback)
    return False


def check_private(address: str) -> str:
    """For an endpoint that has no TLS."""
    if not is_private(address):
        raise InputError(f"cannot listen on {address!r}: give unix:PATH, or a loopback address with a port")
    return address


def _open(api: Any, address: str, token: str | None, authority: bytes | None, name: str | None) -> object:
    if address.startswith("unix:"):
        channel = api.insecure_channel(address, OPTIONS)
        return _WithToken(channel, token) if token else channel
    token = os.environ.get(TOKEN_VARIABLE, "").strip() if token is None else token
    if token and not TOKEN.fullmatch(token):
        raise InputError("the token holds a space or a character that is not ASCII, or is too long")
    options: list[tuple[str, Any]] = [*OPTIONS, *KEEPALIVE]
    if secure := _TLS_ADDRESS.fullmatch(address):
        options += [*_BALANCING, *([("grpc.ssl_target_name_override", name)] if name else [])]
        credentials = grpc.ssl_channel_credentials(authority or trusted())
        channel = api.secure_channel(f"dns:///{secure['host']}:{secure['port'] or 443}", credentials, options)
    elif is_private(address):
        channel = api.insecure_channel(address, options)
    else:
        raise InputError(
            f"{address!r} is not https://HOST:PORT, unix:PATH, or a loopback address with a port"
        )
    return _WithToken(channel, token) if token else channel


def trusted() -> bytes | None:
    """The certificates that a client trusts, in PEM."""
    import ssl

    # Left to itself, gRPC trusts the roots that it was built with, and not those added to the system.
    path = os.environ.get(AUTHORITY_VARIABLE) or ssl.get_default_verify_paths().cafile
    try:
        pem = Path(path).read_bytes() if path else None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if pem is not None and b"-----BEGIN CERTIFICATE-----" not in pem:
        raise InputError(f"{path}: not a certificate in PEM")
    return pem


class _WithToken:
    """A channel whose calls carry a token. gRPC's call credentials need TLS, and a thread for each call."""

    def __init__(self, channel: Any, token: str) -> None:
        self._channel, self._metadata = channel, (("authorization", f"Bearer {token}"),)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._channel, name)
        if name not in ("unary_unary", "unary_stream", "stream_unary", "stream_stream"):
            return found
        return lambda *method, **options: partial(found(*method, **options), metadata=self._metadata)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._channel.close()
