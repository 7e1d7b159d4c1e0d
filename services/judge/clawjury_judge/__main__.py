import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from clawjury import keys, service
from clawjury.receipts import ReceiptKeys
from clawjury.runner import Runner
from clawjury.spec import BACKENDS, LOCAL
from clawjury.v1.judge_service_pb2_grpc import add_JudgeServiceServicer_to_server
from clawjury_judge.servicer import Judge


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[None]:
    async with Runner() as runner:
        judge = Judge(keys.signing_key(), ReceiptKeys(keys.receipt_key()), runner)
        add_JudgeServiceServicer_to_server(judge, server)
        yield


if __name__ == "__main__":
    parser = service.argument_parser("judge")
    parser.add_argument("--backend", choices=BACKENDS, default=LOCAL, help="where verifiers run")
    sys.exit(service.run("judge", "JudgeService", setup, parser.parse_args()))
