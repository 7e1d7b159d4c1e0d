"""What every service's process does: listen, answer health checks and reflection, and end with its parent."""

import argparse
import asyncio
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import grpc
import uvloop
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from clawjury import rpc, telemetry
from clawjury.errors import ClawjuryError, MachineError

# Adds a servicer to the server, and cleans up after it.
Setup = Callable[[grpc.aio.Server], AbstractAsyncContextManager[None]]


def argument_parser(name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"clawjury serve {name}")
    parser.add_argument("--listen", required=True, metavar="ADDRESS", help="unix:PATH or 127.0.0.1:PORT")
    parser.add_argument("--child", action="store_true", help="end when standard input closes")
    return parser


def run(name: str, grpc_name: str, setup: Setup, options: argparse.Namespace) -> int:
    """Serve until told to stop. One line on standard output says that the service is up, and where."""
    logging.basicConfig(format=f"clawjury {name}: %(levelname)s: %(message)s")
    provider = telemetry.start(name)
    try:
        uvloop.run(_serve(f"clawjury.v1.{grpc_name}", setup, options))
    except ClawjuryError as error:
        print(f"clawjury {name}: {error}", file=sys.stderr)
        return 2
    finally:
        provider.shutdown()
    return 0


async def listen(server: grpc.aio.Server, full_name: str, address: str) -> str:
    """Add health checks, reflection and the port. Returns the address, with the port that was picked."""
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    await checker.set(full_name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([full_name, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    address = rpc.check_private(address)
    try:
        port = server.add_insecure_port(address)
    except RuntimeError as error:
        raise MachineError(f"cannot listen on {address}") from error
    if not address.startswith("unix:"):
        address = f"{address.rpartition(':')[0]}:{port}"
    return address


async def _serve(full_name: str, setup: Setup, options: argparse.Namespace) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    if options.child:

        def on_parent_gone() -> None:
            loop.remove_reader(0)
            stop.set()

        loop.add_reader(0, on_parent_gone)

    server = grpc.aio.server(options=rpc.OPTIONS)
    address = await listen(server, full_name, options.listen)
    async with setup(server):
        await server.start()
        os.write(1, f"listening on {address}\n".encode())
        await stop.wait()
    await server.stop(None)
