"""Channels to services, and the addresses that services listen on."""

import ipaddress
from contextlib import suppress
from typing import Any

import grpc

from clawjury.errors import InputError

Context = grpc.aio.ServicerContext[Any, Any]
CHUNK_BYTES = 1 << 20
# What the judge gives its model for one trial, and so what its callers wait.
JUDGING_SECONDS = 1800
OPTIONS = (
    # A paused request travels whole, and so does its receipt.
    ("grpc.max_receive_message_length", 512 << 20),
    # HTTPS_PROXY is meant for the browser.
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.so_reuseport", 0),
)


def connect(address: str) -> grpc.aio.Channel:
    return grpc.aio.insecure_channel(address, OPTIONS)


def check_private(address: str) -> str:
    """Services take no credentials, so they listen only where no other machine can reach them."""
    host, _, port = address.rpartition(":")
    with suppress(ValueError):
        if address.startswith("unix:"):
            return address
        if port.isdigit() and (host == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback):
            return address
    raise InputError(f"cannot listen on {address!r}: give unix:PATH, or a loopback address with a port")
