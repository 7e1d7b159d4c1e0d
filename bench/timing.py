"""Times whole processes, in CPU and wall seconds, and turns two such timings into rows."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from bench.cpu import CpuClock
from bench.table import Row

CLAWJURY = (sys.executable, "-m", "clawjury")
WORKERS = 2


class Timing(NamedTuple):
    wall: float
    cpu: float


def timed(work: Callable[[], object]) -> Timing:
    # What the other side left unwritten must not be flushed on this side's time.
    os.sync()
    clock, began = CpuClock(), time.monotonic()
    work()
    return Timing(time.monotonic() - began, clock.seconds())


def run(*command: object, allowed: tuple[int, ...] = (0,), **options: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode not in allowed:
        raise RuntimeError(f"{command[:4]} ended with status {done.returncode}: {done.stderr[-2000:]}")
    return done.stdout


def compared(work: str, against: str, ours: Timing, theirs: Timing, times_faster: int) -> list[Row]:
    target = "at most 1" + f"/{times_faster}" * (times_faster > 1)
    return [
        Row(work, against, own, other, unit, target, own * times_faster <= other)
        for own, other, unit in zip(ours, theirs, ("wall s", "CPU s"), strict=True)
    ]
