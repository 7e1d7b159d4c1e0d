"""Turns what went wrong in a call into its gRPC status."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc

from clawjury.errors import ClawjuryError, EvidenceError, InputError, Outage
from clawjury.rpc import Context
from clawjury_orchestrator.store import JobBusy


class NotFound(ClawjuryError):
    """No such job, run or file."""


class NotGranted(ClawjuryError):
    """The caller's token does not allow it."""


class UnknownToken(ClawjuryError):
    """It is not the token of a job or of a running trial."""


_CODES = {
    FileExistsError: grpc.StatusCode.ALREADY_EXISTS,
    EvidenceError: grpc.StatusCode.FAILED_PRECONDITION,
    JobBusy: grpc.StatusCode.FAILED_PRECONDITION,
    InputError: grpc.StatusCode.INVALID_ARGUMENT,
    NotFound: grpc.StatusCode.NOT_FOUND,
    NotGranted: grpc.StatusCode.PERMISSION_DENIED,
    UnknownToken: grpc.StatusCode.UNAUTHENTICATED,
    Outage: grpc.StatusCode.UNAVAILABLE,
}


@asynccontextmanager
async def as_status(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except (ClawjuryError, OSError) as error:
        # A status travels in a header, which a client limits to 8 kB.
        await context.abort(_CODES.get(type(error), grpc.StatusCode.INTERNAL), str(error)[:1500])
    except grpc.aio.AioRpcError as error:
        # Of the replica that a call was passed on to. One that stops cancels its calls.
        is_gone = error.code() == grpc.StatusCode.CANCELLED
        await context.abort(grpc.StatusCode.UNAVAILABLE if is_gone else error.code(), error.details() or "")
