"""Refuses every call but a health check, unless its token has a role that the method needs."""

from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from typing import Any

import grpc

from clawjury.access.tokens import AGENT, READ, ROLES, SERVICE, SUBMIT, Caller, fingerprint
from clawjury.rpc import Context

# Who made the call that is being served.
caller: ContextVar[Caller] = ContextVar("caller")
_HEALTH = "grpc.health.v1.Health"
# By method, or else by service. Any one of the roles will do, and all that is not listed needs `service`.
_NEEDS = {
    "clawjury.v1.JobService": (SUBMIT,),
    **{
        f"clawjury.v1.JobService/{method}": (READ, SUBMIT)
        for method in ("WatchJob", "ListJobs", "ListFiles", "ReadFiles")
    },
    "clawjury.v1.JobService/GetServer": ROLES,
    "clawjury.v1.AgentService": (AGENT,),
    "grpc.reflection.v1alpha.ServerReflection": ROLES,
}


class Gate(grpc.aio.ServerInterceptor):
    def __init__(self, callers: Callable[[], Mapping[str, Caller]]) -> None:
        self._callers = callers

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        handler_call_details: grpc.HandlerCallDetails,
    ) -> Any:
        method = handler_call_details.method.removeprefix("/")
        if (service := method.partition("/")[0]) == _HEALTH:
            return await continuation(handler_call_details)
        header = dict(handler_call_details.invocation_metadata or ()).get("authorization", "")
        scheme, _, token = str(header).partition(" ")
        if scheme.lower() != "bearer" or not (found := self._callers().get(fingerprint(token))):
            return _refusal(grpc.StatusCode.UNAUTHENTICATED, "the call has no token that this service knows")
        roles = _NEEDS.get(method) or _NEEDS.get(service, (SERVICE,))
        if found.roles.isdisjoint(roles):
            why = f"the token of {found.name} lacks the role {roles[0]}"
            return _refusal(grpc.StatusCode.PERMISSION_DENIED, why)
        caller.set(found)
        return await continuation(handler_call_details)


def _refusal(code: grpc.StatusCode, why: str) -> Any:
    """As a stream, so that nothing of a stranger's request is read."""

    async def refuse(_: object, context: Context) -> None:
        await context.abort(code, why)

    return grpc.stream_stream_rpc_method_handler(refuse)
