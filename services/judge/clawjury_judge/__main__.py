import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import grpc

from clawjury import keys, service
from clawjury.receipts import ReceiptKeys
from clawjury.runner import Runner
from clawjury.spec import BACKENDS, LOCAL
from clawjury.v1.judge_service_pb2_grpc import add_JudgeServiceServicer_to_server
from clawjury_judge.servicer import Judge

parser = service.argument_parser("judge")
parser.add_argument("--backend", choices=BACKENDS, default=LOCAL, help="where verifiers run")
options = parser.parse_args()


def _runner() -> AbstractAsyncContextManager[Runner]:
    if options.backend == LOCAL:
        return Runner()
    from clawjury.containers import runner

    return runner.opened(options.backend)


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[None]:
    async with _runner() as runner:
        judge = Judge(keys.signing_key(), ReceiptKeys(keys.receipt_key()), runner)
        add_JudgeServiceServicer_to_server(judge, server)
        yield


sys.exit(service.run("judge", "JudgeService", setup, options))
