import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from clawjury import service
from clawjury.errors import InputError
from clawjury.receipts import RECEIPT_KEY_VARIABLE, ReceiptKeys
from clawjury.v1.interceptor_service_pb2_grpc import add_InterceptorServiceServicer_to_server
from clawjury_interceptor.servicer import Interceptor


@asynccontextmanager
async def setup(server: grpc.aio.Server) -> AsyncIterator[None]:
    if not (key := os.environ.get(RECEIPT_KEY_VARIABLE)):
        raise InputError(f"set {RECEIPT_KEY_VARIABLE} to the same secret as for the judge")
    add_InterceptorServiceServicer_to_server(Interceptor(ReceiptKeys(key)), server)
    yield


if __name__ == "__main__":
    sys.exit(
        service.run(
            "interceptor", "InterceptorService", setup, service.argument_parser("interceptor").parse_args()
        )
    )
