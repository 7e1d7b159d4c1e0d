"""The model gateway on loopback, in front of a scripted model."""

import json
from collections import defaultdict
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web

from clawjury import traces
from clawjury.masking import Masker
from clawjury.models import CHAT, MESSAGES, RESPONSES, ModelSettings, Prices
from clawjury.models.settings import PATHS
from clawjury_orchestrator.gateway.budget import Budget
from clawjury_orchestrator.gateway.server import ModelGateway

APIS = (CHAT, RESPONSES, MESSAGES)
KEY = "sk-real-0123456789abcdef"
PRICES = (Prices(input=2, output=10, cached=0.5, cache_write=4),)
CALL_USD = (100 * 2 + 20 * 10) / 1e6  # At the scripted model's usual usage.


def request_for(api, text="Do it.", **more):
    said = [{"role": "user", "content": text}]
    tool = {"name": "write", "description": "Writes."}
    body = {
        CHAT: {"messages": said, "tools": [{"type": "function", "function": tool}]},
        RESPONSES: {"input": said, "tools": [{"type": "function", **tool}]},
        MESSAGES: {"messages": said, "tools": [tool], "max_tokens": 100},
    }[api]
    return {"model": "any", **body, **more}


class Trial:
    def __init__(self, served, calls, files):
        self.served, self.calls, self.files = served, calls, files

    def send(self, api=CHAT, body=None, **more):
        return self.served.client.post(
            f"/v1{PATHS[api]}", json=body or request_for(api, **more), headers={"x-api-key": self.calls.token}
        )

    async def ask(self, api=CHAT, body=None, **more):
        """The status and the text of the answer."""
        async with self.send(api, body, **more) as response:
            return response.status, await response.text()

    @property
    def trace(self):
        return traces.parse(bytes(self.files["trace.json"]))

    @property
    def trajectory(self):
        return json.loads(self.files["trajectory.json"])

    @property
    def messages(self):
        return [json.loads(line)["message"] for line in self.files["agent-messages.jsonl"].splitlines()]


class Served:
    def __init__(self, gateway, url, client):
        self.gateway, self.url, self.client = gateway, url, client

    @asynccontextmanager
    async def trial(self, tool_names=None, secrets=()):
        files = defaultdict(bytearray)

        def append(name, data):
            files[name] += data

        async with self.gateway.trial(
            append, Masker(secrets), "Do it.", "test", "1", tool_names or {}
        ) as calls:
            yield Trial(self, calls, files)


@asynccontextmanager
async def serving(model, settings=None, budget=None, **options):
    """`settings` are fields of the ModelSettings, and `options` those of the ModelGateway."""
    usual = {"name": "named", "model_id": "real", "base_url": f"{model.url}/v1", "api_type": CHAT}
    settings = ModelSettings(**usual | {"keys": (KEY,), "prices": PRICES} | (settings or {}))
    async with ModelGateway(settings, budget or Budget(None), **{"first_pause": 0} | options) as gateway:
        runner = web.ServerRunner(web.Server(gateway.handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        url = f"http://127.0.0.1:{runner.addresses[0][1]}"
        try:
            async with aiohttp.ClientSession(url) as client:
                yield Served(gateway, url, client)
        finally:
            await runner.cleanup()
