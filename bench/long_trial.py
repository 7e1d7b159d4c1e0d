"""Prints the services' memory during one long browser trial: python -m bench.long_trial [MINUTES]"""

import asyncio
import sys

import psutil

from bench.browsers import Clawjury, shop
from bench.memory import megabytes
from tests.support.isolation import leave_the_network

SERVICES = ("recorder", "orchestrator", "interceptor")


def processes_of(service):
    """The recorder is counted with the process from which it was forked, since they share pages."""
    children = psutil.Process().children(recursive=True)
    return [child for child in children if child.name().startswith("python") and service in child.cmdline()]


async def main(url, minutes):
    async with Clawjury.started(url) as clawjury:
        job = asyncio.create_task(clawjury.job("stay", url, minutes=minutes))
        print(f"| Minute | {' | '.join(SERVICES)} |\n{'|---' * 4}|")
        for tenth in range(10):
            await asyncio.sleep(minutes * (6 if tenth else 5.9))
            sizes = (f"{megabytes(processes_of(f'clawjury_{name}')):.1f} MB" for name in SERVICES)
            print(f"| {minutes * (tenth + 1) / 10:g} | {' | '.join(sizes)} |", flush=True)
        (folder,) = await job
        for log in ("actions.jsonl", "requests.jsonl"):
            print(f"{log}: {len((folder / 'data' / log).read_bytes().splitlines())} lines")


if __name__ == "__main__":
    leave_the_network()
    with shop() as address:
        asyncio.run(main(address, float(sys.argv[1]) if sys.argv[1:] else 30))
