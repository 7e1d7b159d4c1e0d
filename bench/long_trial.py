"""Prints the services' memory during one long browser trial: python -m bench.long_trial [MINUTES]"""

import asyncio
import sys
from contextlib import suppress

import psutil

from bench.browsers import Clawjury, shop
from tests.support.isolation import leave_the_network

SERVICES = ("recorder", "orchestrator", "interceptor")


def is_of(process, service):
    with suppress(psutil.Error):
        return f"clawjury_{service}" in process.cmdline()
    return False


def megabytes(service):
    """Anonymous memory, which unlike PSS does not change with what else runs on the machine."""
    named = [child for child in psutil.Process().children(recursive=True) if is_of(child, service)]
    # A recorder is younger than the process from which it was forked.
    memory = max(named, key=psutil.Process.create_time).memory_info()
    return (memory.rss - memory.shared) / 1e6


async def main(url, minutes):
    async with Clawjury.started(url) as clawjury:
        job = asyncio.create_task(clawjury.job("stay", url, minutes=minutes))
        print(f"| Minute | {' | '.join(SERVICES)} |\n{'|---' * 4}|")
        for tenth in range(10):
            await asyncio.sleep(minutes * (6 if tenth else 5.9))
            sizes = (f"{megabytes(name):.1f} MB" for name in SERVICES)
            print(f"| {minutes * (tenth + 1) / 10:g} | {' | '.join(sizes)} |", flush=True)
        (folder,) = await job
        for log in ("actions.jsonl", "requests.jsonl"):
            print(f"{log}: {len((folder / 'data' / log).read_bytes().splitlines())} lines")


if __name__ == "__main__":
    leave_the_network()
    with shop() as address:
        asyncio.run(main(address, float(sys.argv[1]) if sys.argv[1:] else 30))
