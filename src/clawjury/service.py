"""What every service's process does: listen, answer health checks and reflection, and end with its parent."""

import argparse
import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from clawjury import rpc, telemetry
from clawjury.errors import ClawjuryError, InputError, MachineError

# Finishes the work in hand, while calls are still answered.
Drain = Callable[[], Awaitable[None]]
# Adds a servicer to the server, and cleans up after it.
Setup = Callable[[grpc.aio.Server], AbstractAsyncContextManager[Drain | None]]
_TCP_OPTIONS = (
    *rpc.KEEPALIVE,
    # A client looks a name up again only when a connection ends, and so finds new replicas. Calls go on.
    ("grpc.max_connection_age_ms", 120_000),
    # By default gRPC turns calls away once 1,000 wait for the event loop.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
)


def argument_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"clawjury serve {name}")
    parser.add_argument("--listen", required=True, metavar="ADDRESS", help="unix:PATH or HOST:PORT")
    parser.add_argument("--tokens", type=Path, metavar="FILE", help="who may call; needed on TCP")
    parser.add_argument("--tls-cert", type=Path, metavar="FILE", help="in PEM; needed beyond loopback")
    parser.add_argument("--tls-key", type=Path, metavar="FILE", help="the certificate's key, in PEM")
    parser.add_argument(
        "--drain",
        type=float,
        default=20,
        metavar="SECONDS",
        help="with --tokens, what running trials get after SIGTERM",
    )
    parser.set_defaults(max_message_bytes=rpc.MAX_MESSAGE_BYTES)
    parser.add_argument("--child", action="store_true", help="end when standard input closes")
    return parser


def run(name: str, grpc_name: str, setup: Setup, options: argparse.Namespace) -> int:
    """Serve until told to stop. One line on standard output says that the service is up, and where."""
    logging.basicConfig(format=f"clawjury {name}: %(levelname)s: %(message)s")
    provider = telemetry.start(name)
    # What was imported lives to the end, so no collection need go through it, the last one included.
    gc.freeze()
    try:
        uvloop.run(_serve(f"clawjury.v1.{grpc_name}", setup, options))
    except ClawjuryError as error:
        print(f"clawjury {name}: {error}", file=sys.stderr)
        return 2
    finally:
        provider.shutdown()
    return 0


async def listen(
    server: grpc.aio.Server, full_name: str, address: str, credentials: grpc.ServerCredentials | None = None
) -> str:
    """Add health checks and the port. Returns the address to connect to, with the port that was picked."""
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    await checker.set(full_name, health_pb2.HealthCheckResponse.SERVING)
    try:
        if credentials:
            port = server.add_secure_port(address, credentials)
        else:
            port = server.add_insecure_port(rpc.check_private(address))
    except RuntimeError as error:
        raise MachineError(f"cannot listen on {address}") from error
    if address.startswith("unix:"):
        return address
    return f"{'https://' if credentials else ''}{address.rpartition(':')[0]}:{port}"


def _guarded(options: argparse.Namespace) -> tuple[grpc.aio.Server, grpc.ServerCredentials | None]:
    is_local = options.listen.startswith("unix:")
    if is_local and not options.tokens:
        return grpc.aio.server(options=rpc.OPTIONS), None
    if bool(options.tls_cert) != bool(options.tls_key):
        raise InputError("give --tls-cert and --tls-key together")
    if not options.tls_cert and not rpc.is_private(options.listen):
        raise InputError(
            f"{options.listen} is not on loopback, so it needs --tls-cert, --tls-key and --tokens"
        )
    if not options.tokens:
        raise InputError(f"{options.listen} is a TCP address, so it needs --tokens FILE")
    from clawjury.access import certificates, gate, tokens, watched

    limit = {"grpc.max_receive_message_length": options.max_message_bytes}
    server = grpc.aio.server(
        interceptors=[gate.Gate(watched.Watched(tokens.read, options.tokens))],
        options=[*(dict(rpc.OPTIONS) | limit).items(), *_TCP_OPTIONS],
    )
    has_tls = options.tls_cert and not is_local
    return server, certificates.grpc_credentials(options.tls_cert, options.tls_key) if has_tls else None


async def _serve(full_name: str, setup: Setup, options: argparse.Namespace) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    if options.child:

        def on_parent_gone() -> None:
            loop.remove_reader(0)
            stop.set()

        loop.add_reader(0, on_parent_gone)

    server, credentials = _guarded(options)
    reflection.enable_server_reflection([full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    async with setup(server) as drain:
        # Only now, so that a probe of the port finds a service that can work.
        address = await listen(server, full_name, options.listen, credentials)
        await server.start()
        os.write(1, f"listening on {address}\n".encode())
        await stop.wait()
        if drain:
            await drain()
        if options.tokens:
            # A caller should turn to another replica, and not get the answer of one that is half gone.
            await server.stop(None if drain else options.drain)
    await server.stop(None)
