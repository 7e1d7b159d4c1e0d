import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import grpc

from clawjury import demo, rpc, service
from clawjury.errors import InputError
from clawjury.spec import BACKENDS, LOCAL
from clawjury.v1.job_service_pb2_grpc import add_JobServiceServicer_to_server
from clawjury_orchestrator import backends
from clawjury_orchestrator.admission import Admission
from clawjury_orchestrator.job_run import Workshop
from clawjury_orchestrator.judge import JudgeClient
from clawjury_orchestrator.owed import suitable_concurrency
from clawjury_orchestrator.runs import LocalRuns, Runs
from clawjury_orchestrator.servicer import Orchestrator
from clawjury_orchestrator.shelves import FolderShelves

parser = service.argument_parser("orchestrator")
parser.add_argument("--store", required=True, metavar="STORE", help="a folder, or s3://BUCKET/PREFIX")
parser.add_argument("--judge", required=True, metavar="ADDRESS")
parser.add_argument("--interceptor", required=True, metavar="ADDRESS")
parser.add_argument("--hide", type=Path, action="append", default=[], help="a path that no sandbox may see")
parser.add_argument("--backend", choices=BACKENDS, default=LOCAL, help="where trials run")
add = parser.add_argument_group("a server, with --tokens").add_argument
add("--capacity", type=int, default=suitable_concurrency(), metavar="N", help="trials at once")
add("--models", type=Path, metavar="FILE", help="the server's own models, for tokens that are granted them")
add("--gateway-listen", metavar="HOST:PORT", help="where external agents reach browsers and models")
add("--public-url", metavar="URL", help="that port, as agents reach it")
add("--max-upload", type=int, default=2048, metavar="MB", help="the size of a job's tasks and archives")
add = parser.add_argument_group("a replica, with $CLAWJURY_DATABASE_URL").add_argument
add("--advertise", metavar="HOST:PORT", help="--listen, as the other replicas reach it")
add("--replica-lease", type=float, default=30, metavar="SECONDS", help="how long a replica may be silent")
parser.set_defaults(max_message_bytes=64 << 20)
options = parser.parse_args()
if not (min(options.capacity, options.max_upload, options.replica_lease) >= 1 and options.drain >= 0):
    parser.error("--capacity, --max-upload and --replica-lease are 1 or more, and --drain is 0 or more")
if not options.tokens and (options.models or options.gateway_listen or options.advertise):
    parser.error("--models, --gateway-listen and --advertise are for a server, which needs --tokens")


def _hidden() -> list[Path]:
    # A server takes no paths from its submitters, so it hides the demo's solutions itself.
    own = [options.tokens, options.tls_key, options.models, options.store, demo.SUITE] * bool(options.tokens)
    return [*options.hide, *(Path(path).absolute() for path in own if path)]


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[service.Drain]:
    async with AsyncExitStack() as opened:
        channel = await opened.enter_async_context(rpc.connect(options.judge))
        backend = await opened.enter_async_context(
            backends.opened(options.backend, options.interceptor, _hidden())
        )
        runs: Runs
        if options.tokens:
            from clawjury_orchestrator.server import assemble

            # In a rolling restart, one call may meet several judges that stop.
            workshop = Workshop(JudgeClient(channel, tries=10), backend, None)
            orchestrator, drain = await assemble(options, workshop, server, opened)
        elif "://" in options.store:
            raise InputError("a bucket is for a server, which needs --tokens")
        else:
            workshop, folder = Workshop(JudgeClient(channel), backend, None), Path(options.store).absolute()
            runs = LocalRuns(folder, workshop, options.capacity)
            orchestrator = Orchestrator(runs, FolderShelves(folder), workshop, Admission())
            drain = partial(runs.drain, 0)
        add_JobServiceServicer_to_server(orchestrator, server)
        yield drain


sys.exit(service.run("orchestrator", "JobService", setup, options))
