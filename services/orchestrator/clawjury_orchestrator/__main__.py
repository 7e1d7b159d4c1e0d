import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import grpc

from clawjury import rpc, service
from clawjury.spec import BACKENDS, LOCAL
from clawjury.v1.job_service_pb2_grpc import add_JobServiceServicer_to_server
from clawjury_orchestrator import backends
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.servicer import Orchestrator

parser = service.argument_parser("orchestrator")
parser.add_argument("--store", type=Path, required=True, metavar="FOLDER", help="the folder of jobs")
parser.add_argument("--judge", required=True, metavar="ADDRESS")
parser.add_argument("--interceptor", required=True, metavar="ADDRESS")
parser.add_argument("--hide", type=Path, action="append", default=[], help="a path that no sandbox may see")
parser.add_argument("--backend", choices=BACKENDS, default=LOCAL, help="where trials run")
options = parser.parse_args()


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[None]:
    async with (
        rpc.connect(options.judge) as channel,
        backends.opened(options.backend, options.interceptor, options.hide) as backend,
    ):
        orchestrator = Orchestrator(options.store.absolute(), JudgeClient(channel), backend)
        add_JobServiceServicer_to_server(orchestrator, server)
        yield
        await orchestrator.stop()


sys.exit(service.run("orchestrator", "JobService", setup, options))
