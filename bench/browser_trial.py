"""A recorded, guarded and sealed browser trial beside bare Chromium and ClawBench's recorder."""

import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from typing import NamedTuple

from bench.browsers import Clawjury, bare, shop
from bench.clawbench_recorder import ClawBench
from bench.cpu import CpuClock
from bench.memory import MemoryGauge
from bench.table import Row
from tests.support.isolation import leave_the_network

BARE, PEER = "bare Chromium", "ClawBench's recorder"
PAGES = {"shop": "a shop's pages", "mixed": "long, animated and large pages in three tabs"}
ENDINGS = {"order": "the order is sent", "look": "the agent gives up"}
SHORT_TRIALS_PER_CORE = 4


class Cost(NamedTuple):
    cpu: float
    load: float
    memory: float


def rows(short: bool = False) -> list[Row]:
    peer = ClawBench()
    leave_the_network()
    # Started before the gauges, so the site's own work is not counted.
    with shop() as url:
        return asyncio.run(_rows(url, peer, 1 if short else 2))


async def _rows(url, peer, kinds):
    memory, clock, found = MemoryGauge(), CpuClock(), []

    async def cost(trial):
        memory.reset()
        before = clock.seconds()
        loads = await trial
        return Cost(clock.seconds() - before, mean(loads), memory.growth())

    async with Clawjury.started(url) as clawjury:
        for errand, pages in list(PAGES.items())[:kinds]:
            plain = await cost(asyncio.to_thread(bare, errand, url))
            ours = await cost(clawjury.trial(errand, url))
            theirs = await cost(asyncio.to_thread(peer.trial, errand, url))
            found += [
                _at_most(0.333, f"CPU of a browser trial: {pages}", PEER, ours.cpu, theirs.cpu, "s"),
                _at_most(1.25, f"CPU of a browser trial: {pages}", BARE, ours.cpu, plain.cpu, "s"),
                _at_most(1.15, f"Page load: {pages}", BARE, ours.load, plain.load, "ms"),
                _at_most(1.25, f"Memory of a browser trial: {pages}", BARE, ours.memory, plain.memory, "MB"),
            ]
        for errand, ending in list(ENDINGS.items())[:kinds]:
            ours, plain = await _per_minute(clawjury, errand, url)
            work = f"Short browser trials: {ending}"
            found.append(Row(work, BARE, ours, plain, "a minute", "at least 0.75", ours >= 0.75 * plain))
    return found


async def _per_minute(clawjury, errand, url):
    """Both sides run two trials to a core at a time, so that neither leaves the machine idle."""
    count, at_a_time = SHORT_TRIALS_PER_CORE * os.cpu_count(), 2 * os.cpu_count()
    began = time.monotonic()
    await clawjury.job(errand, url, count, concurrency=at_a_time)
    halfway = time.monotonic()
    with ThreadPoolExecutor(at_a_time) as pool:
        list(pool.map(bare, [errand] * count, [url] * count))
    return 60 * count / (halfway - began), 60 * count / (time.monotonic() - halfway)


def _at_most(ratio, work, against, ours, theirs, unit):
    return Row(work, against, ours, theirs, unit, f"at most {ratio}", ours <= ratio * theirs)
