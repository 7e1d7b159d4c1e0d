"""The memory (PSS) of the processes that this one has started."""

import threading
import time
from contextlib import suppress

import psutil


def megabytes(processes):
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 1e6


class MemoryGauge:
    """Make it before a `CpuClock`, which then does not count its thread."""

    def __init__(self):
        self._left_out = set(psutil.Process().children(recursive=True))
        self._samples = []
        threading.Thread(target=self._watch, daemon=True).start()

    def reset(self):
        self._samples = [self._now()]

    def growth(self):
        """The peak since `reset`, less what was in use then."""
        return max(self._samples) - self._samples[0]

    def _now(self):
        return megabytes(set(psutil.Process().children(recursive=True)) - self._left_out)

    def _watch(self):
        while True:
            time.sleep(1)
            self._samples.append(self._now())
