"""The agent's end of a call."""

import json
from contextlib import suppress

from aiohttp import web

_KINDS = {
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
}


def refusal(status: int, message: str) -> web.Response:
    """In a shape that the SDKs of both OpenAI and Anthropic read."""
    kind = _KINDS.get(status, "invalid_request_error" if status < 500 else "api_error")
    body = {"type": "error", "error": {"type": kind, "code": kind, "message": f"clawjury: {message}"}}
    return web.Response(status=status, text=json.dumps(body), content_type="application/json")


class Answer:
    """Writing to an agent that has hung up does nothing, so that the reply is still read to its usage."""

    def __init__(self, request: web.BaseRequest) -> None:
        self._request = request
        self.response: web.StreamResponse | None = None

    @property
    def is_awaited(self) -> bool:
        return self._request.transport is not None and not self._request.transport.is_closing()

    async def whole(self, response: web.Response) -> None:
        self.response = response
        with suppress(ConnectionError):
            if self.is_awaited:
                await response.prepare(self._request)
                await response.write_eof()

    async def stream(self, data: bytes) -> None:
        if self.response is None:
            self.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        with suppress(ConnectionError):
            if self.is_awaited:
                await self.response.prepare(self._request)
                await self.response.write(data)

    def break_off(self) -> None:
        """A stream that was cut must not look finished."""
        if self._request.transport:
            self._request.transport.close()
