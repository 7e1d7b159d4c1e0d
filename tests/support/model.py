"""A scripted model provider on loopback: Chat Completions, Responses and Anthropic Messages, streamed or not.

    with ScriptedModel([Call("write", {"path": "a.txt", "content": "hi"}), "Done."]) as model:
        ...  # OPENAI_BASE_URL is model.url + "/v1", ANTHROPIC_BASE_URL is model.url

A step is a `Call`, a list of them, a text, a `Failure`, a dict that is the whole reply, or a function of the
`Request` that returns one of these.
A request gets the step whose number is that of the model's turns in its history, so that any number of
conversations can share one script. With `in_order`, for clients that resend no history, it gets the next unused one.
A request with neither tools nor a response format (a title, a summary) gets `side_step`, and uses no other.
"""

import asyncio
import inspect
import itertools
import json
import socket
import threading
from collections import deque
from typing import Any, NamedTuple

from aiohttp import web

from tests.support import model_replies

APIS = {
    "/chat/completions": "openai-completions",
    "/responses": "openai-responses",
    "/messages": "anthropic-messages",
}
SIDE_REPLY = "Noted."
LAST_REPLY = "DONE"


class Call(NamedTuple):
    name: str
    arguments: dict | str  # Text is sent as it is: as broken JSON, or as the input of a custom tool.
    namespace: str = ""  # Responses only.


class Failure(NamedTuple):
    status: int
    message: str = "The scripted model was told to fail."
    code: str = "scripted_failure"
    headers: tuple = (("retry-after", "0"),)


class Request(NamedTuple):
    api: str
    path: str
    headers: Any
    body: dict

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")

    @property
    def history(self):
        history = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": history}] if isinstance(history, str) else history

    @property
    def tools(self):
        """The names of the tools on offer."""
        offered = (inner for tool in self.body.get("tools") or [] for inner in tool.get("tools", [tool]))
        return [tool.get("function", tool).get("name", tool.get("type")) for tool in offered]

    @property
    def results(self):
        """The text of each tool result so far."""
        found = []
        for message in self.history:
            if message.get("role") == "tool":
                found.append(message["content"])
            elif message.get("type", "").endswith("_call_output"):
                found.append(message["output"])
            elif isinstance(message.get("content"), list):
                found += [
                    part.get("content", "") for part in message["content"] if part["type"] == "tool_result"
                ]
        return [
            result if isinstance(result, str) else "\n".join(part.get("text", "") for part in result)
            for result in found
        ]

    @property
    def turns(self):
        def is_the_models(message):
            return message.get("role") == "assistant" or message.get("type", "").endswith("_call")

        return sum(mine for mine, _ in itertools.groupby(self.history, is_the_models))


class ScriptedModel:
    def __init__(self, steps=(), *, in_order=False):
        self.steps = list(steps)
        self.requests = []
        self.usage = model_replies.Usage(input=100, output=20, cached=0, cache_write=0)
        # If set, awaited with the request and the event's number before each streamed event. False cuts the stream.
        self.before_event = None
        self.side_step = SIDE_REPLY
        self._next = itertools.count() if in_order else None
        self._failures = deque()
        self._ids = itertools.count(1)
        listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(
            target=self._loop.run_until_complete, args=[self._serve(listener)], daemon=True
        )
        self._thread.start()

    def fail(self, status, times=None, **details):
        """Answer the next `times` calls, or all of them, with this status. `details` are those of a `Failure`."""
        self._failures.append(itertools.islice(itertools.repeat(Failure(status, **details)), times))

    def recover(self):
        self._failures.clear()

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    async def _serve(self, listener):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_route("*", "/{path:.*}", self._answer)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await self._stop.wait()
        await runner.cleanup()

    async def _answer(self, http):
        if http.path.endswith("/models"):
            model = {"id": "scripted", "object": "model", "context_length": 128000}
            return web.json_response({"object": "list", "data": [model]})
        if http.path.endswith("/count_tokens"):
            return web.json_response({"input_tokens": self.usage.input})
        api = next((api for end, api in APIS.items() if http.path.endswith(end)), None)
        if api is None or http.method != "POST":
            raise web.HTTPNotFound
        request = Request(api, http.path_qs, http.headers, await http.json())
        self.requests.append(request)
        step = await self._step(request)
        if isinstance(step, Failure):
            error = {"type": step.code, "code": step.code, "message": step.message}
            return web.json_response(
                {"type": "error", "error": error}, status=step.status, headers=step.headers
            )
        if isinstance(step, dict):
            return web.json_response(step)
        parts = step if isinstance(step, list) else [step]
        whole, events = model_replies.BUILDERS[api](request.body, parts, self.usage, next(self._ids))
        if not request.body.get("stream"):
            return web.json_response(whole)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(http)
        for number, event in enumerate(events):
            if self.before_event and await self.before_event(request, number) is False:
                http.transport.close()
                break
            name = f"event: {event['type']}\n" if api != "openai-completions" else ""
            await response.write(
                f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n".encode()
            )
        return response

    async def _step(self, request):
        while self._failures:
            if failure := next(self._failures[0], None):
                return failure
            self._failures.popleft()
        body = request.body
        if not (body.get("tools") or body.get("response_format") or (body.get("text") or {}).get("format")):
            step = self.side_step
        else:
            number = next(self._next) if self._next else request.turns
            step = self.steps[number] if number < len(self.steps) else LAST_REPLY
        step = step(request) if callable(step) else step
        return await step if inspect.isawaitable(step) else step
