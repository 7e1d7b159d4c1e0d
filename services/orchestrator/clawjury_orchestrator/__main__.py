import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import grpc

from clawjury import rpc, scratch, service
from clawjury.runner import Runner
from clawjury.v1.job_service_pb2_grpc import add_JobServiceServicer_to_server
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.local_backend import LocalBackend
from clawjury_orchestrator.servicer import Orchestrator

parser = service.argument_parser("orchestrator")
parser.add_argument("--store", type=Path, required=True, metavar="FOLDER", help="the folder of jobs")
parser.add_argument("--judge", required=True, metavar="ADDRESS")
parser.add_argument("--interceptor", required=True, metavar="ADDRESS")
parser.add_argument("--hide", type=Path, action="append", default=[], help="a path that no sandbox may see")
options = parser.parse_args()


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[None]:
    with scratch.folder() as folder:
        async with rpc.connect(options.judge) as channel, Runner() as runner:
            backend = LocalBackend(folder, options.interceptor, options.hide, runner)
            orchestrator = Orchestrator(options.store.absolute(), JudgeClient(channel), backend)
            add_JobServiceServicer_to_server(orchestrator, server)
            yield
            await orchestrator.stop()
            await backend.close()


sys.exit(service.run("orchestrator", "JobService", setup, options))
