import argparse
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import grpc

from clawjury import rpc, service
from clawjury.containers import porter
from clawjury.v1.recorder_service_pb2_grpc import add_RecorderServiceServicer_to_server
from clawjury_recorder import fork_server
from clawjury_recorder.housing import Beside, Sandboxed
from clawjury_recorder.recording import Site
from clawjury_recorder.servicer import Recorder


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = service.argument_parser("recorder")
    parser.add_argument("--interceptor", metavar="ADDRESS", required="--fork-server" not in arguments)
    parser.add_argument("--cdp-listen", metavar="ADDRESS", required="--fork-server" not in arguments)
    parser.add_argument(
        "--share", nargs=2, action="append", default=[], metavar=("INSIDE", "FOLDER"), help="writable"
    )
    parser.add_argument("--mount", type=Path, action="append", default=[], help="read-only, at the same path")
    parser.add_argument("--hide", type=Path, action="append", default=[], help="unseen, even below a mount")
    parser.add_argument("--scratch", type=Path, help="the folder for browser profiles")
    parser.add_argument("--fork-server", action="store_true", help="fork a recorder for each connection")
    parser.add_argument(
        "--beside", type=Path, help="as a sidecar: the volume shared with Chromium's container"
    )
    parser.add_argument("--detour", metavar="ADDRESS", help="an HTTP proxy to allowed and mapped hosts")
    porter.add_options(parser)
    return parser.parse_args(arguments)


def serve(arguments: list[str]) -> int:
    options = parse(arguments)

    @asynccontextmanager
    async def setup(server: grpc.aio.Server) -> AsyncIterator[service.Drain | None]:
        async with porter.serving(server, options) if options.beside else nullcontext() as drain:
            shared = {inside: Path(os.path.abspath(folder)) for inside, folder in options.share}
            housing = (
                Beside(options.beside)
                if options.beside
                else Sandboxed(shared, options.mount, options.hide, options.scratch)
            )
            cdp_address = rpc.check_private(options.cdp_listen)
            recorder = Recorder(Site(options.interceptor, cdp_address, housing, options.detour))
            add_RecorderServiceServicer_to_server(recorder, server)
            yield drain
            await recorder.abandon()

    return service.run("recorder", "RecorderService", setup, options)


if __name__ == "__main__":
    if (first := parse(sys.argv[1:])).fork_server:
        fork_server.run(first.listen.removeprefix("unix:"), serve)
    else:
        sys.exit(serve(sys.argv[1:]))
