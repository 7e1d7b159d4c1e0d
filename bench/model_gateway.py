"""Times model calls, in milliseconds, through the gateway beside the same calls made directly.

python -m bench.model_gateway [ROUNDS]
"""

import asyncio
import json
import multiprocessing
import sys
import time
from statistics import median, quantiles
from types import SimpleNamespace

import aiohttp
import uvloop

from clawjury.models import CHAT, MESSAGES, RESPONSES
from clawjury.models.settings import PATHS
from clawjury_orchestrator.gateway.budget import Budget
from tests.support.gateway import request_for, serving
from tests.support.isolation import leave_the_network
from tests.support.model import ScriptedModel

CASES = [(CHAT, 2), (CHAT, 20), (CHAT, 100), (CHAT, 400), (CHAT, 1600), (RESPONSES, 100), (MESSAGES, 100)]
MESSAGE = 'A line of a "tool\'s" output, as long as most.\n' * 42  # 2 KB


def provider(pipe):
    with ScriptedModel(["word " * 200] * 1000) as model:
        pipe.send(model.url)
        while pipe.recv():
            model.requests.clear()


async def gateway(pipe, provider_url):
    """Runs one trial for each case, with both budgets, and reports its CPU time."""
    budgets = {"budget": Budget(1e6), "trial_budget_usd": 1e6}
    async with serving(SimpleNamespace(url=provider_url), **budgets) as served:
        while await asyncio.to_thread(pipe.recv):
            started = time.process_time()
            async with served.trial() as trial:
                pipe.send((served.url, trial.calls.token))
                await asyncio.to_thread(pipe.recv)
            pipe.send(time.process_time() - started)


def run_gateway(*arguments):
    uvloop.run(gateway(*arguments))


async def first_byte_ms(session, url, token, data):
    started = time.perf_counter()
    async with session.post(url, data=data, headers={"x-api-key": token}, raise_for_status=True) as response:
        await response.content.readany()
        elapsed = time.perf_counter() - started
        await response.read()
    # An agent runs a tool now, and the gateway records the call.
    await asyncio.sleep(0.01)
    return elapsed * 1000


async def measure(provider_pipe, provider_url, gateway_pipe, rounds):
    print("| API | Request, KB | Direct | Gateway | Added | Added, 90th percentile | CPU a call |")
    print("|---" * 7 + "|")
    async with aiohttp.ClientSession() as session:
        for api, kilobytes in CASES:
            roles = ("user", "assistant")
            history = [{"role": roles[n % 2], "content": f"{n} {MESSAGE}"} for n in range(kilobytes // 2)]
            body = request_for(api, stream=True) | {"input" if api == RESPONSES else "messages": history}
            data = json.dumps(body).encode()
            gateway_pipe.send(True)
            url, token = gateway_pipe.recv()
            pairs = []
            for _ in range(rounds):
                bases = (provider_url, url)
                pairs.append(
                    [await first_byte_ms(session, f"{base}/v1{PATHS[api]}", token, data) for base in bases]
                )
                provider_pipe.send(True)
            gateway_pipe.send(True)
            cpu_ms = gateway_pipe.recv() * 1000 / rounds
            added = [through - direct for direct, through in pairs]
            figures = [
                *map(median, zip(*pairs, strict=True)),
                median(added),
                quantiles(added, n=10)[-1],
                cpu_ms,
            ]
            print(
                f"| {api} | {kilobytes} | {' | '.join(f'{figure:.1f}' for figure in figures)} |", flush=True
            )


def main(rounds=100):
    leave_the_network()
    (to_provider, providers), (to_gateway, gateways) = multiprocessing.Pipe(), multiprocessing.Pipe()
    multiprocessing.Process(target=provider, args=[providers], daemon=True).start()
    url = to_provider.recv()
    multiprocessing.Process(target=run_gateway, args=[gateways, url], daemon=True).start()
    asyncio.run(measure(to_provider, url, to_gateway, rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
