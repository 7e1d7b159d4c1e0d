"""Kills a sandbox that passes its allowance.

The kernel's own limits hold for one process each, or not for root, or need a cgroup, which few users have.
So two threads look at all of this process's sandboxes in turn. One that ends between two looks costs nothing.
"""

import logging
import os
import signal
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from clawjury.sandbox import usage
from clawjury.sandbox.limits import Allowance

LOOK_SECONDS = 0.1
# Going through every open file takes many times as long as the rest of a look.
_LOOKS_BETWEEN_OPEN_FILES = 10
_LOOKS_BETWEEN_COUNTS, _FILES_PER_LOOK = 100, 200
_watched: set["Watch"] = set()
_log = logging.getLogger(__name__)


class Watch:
    """Takes over two descriptors: of the first process of the sandbox's namespace, and of its root folder."""

    exceeded = ""

    def __init__(
        self,
        init: int,
        root: int,
        allowance: Allowance,
        in_memory: Iterable[str],
        folders: Iterable[Path],
        look_seconds: float = LOOK_SECONDS,
    ) -> None:
        self._init, self._root, self._allowance = init, root, allowance
        self._in_memory, self._folders = list(in_memory), sorted(set(folders))
        # Not in `end`, when a thread may still be looking.
        for descriptor in (init, root):
            weakref.finalize(self, os.close, descriptor)
        self._disks = {folder.stat().st_dev: folder for folder in self._folders}
        self._disks_used = list(map(usage.file_system, self._disks.values()))
        self._at_most = usage.Space(0, 0)
        self._looks = self._nameless_in_memory = self._output_bytes = 0
        self._next_count = _LOOKS_BETWEEN_COUNTS
        self.look_seconds = look_seconds
        _start_threads(os.getpid(), look_seconds)
        _watched.add(self)

    def end(self) -> None:
        _watched.discard(self)

    def kill(self, exceeded: str) -> None:
        self.exceeded = self.exceeded or exceeded
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)

    def complaint(self) -> str:
        return self._allowance.describe(self.exceeded)

    def count_output(self, size: int) -> None:
        self._output_bytes += size
        if self._output_bytes > self._allowance.output_mb << 20:
            self.kill("output")

    def look_at_processes(self) -> str:
        root, memory = self._root, self._allowance.memory_mb << 20
        if len(processes := usage.processes(root)) > self._allowance.processes:
            return "processes"
        measured = [usage.threads_and_resident_bytes(root, process) for process in processes]
        if sum(threads for threads, _ in measured) > self._allowance.threads:
            return "threads"
        in_files = usage.in_memory_bytes(root, self._in_memory) + self._nameless_in_memory
        if in_files + sum(resident for _, resident in measured) <= memory:
            return ""
        return "memory" * (in_files + sum(usage.own_bytes(root, process) for process in processes) > memory)

    def look_at_files(self) -> str:
        """The folders are gone through once their disk has grown by enough to pass a limit.

        And now and then besides, since what others delete hides some growth.
        """
        self._looks += 1
        if not self._looks % _LOOKS_BETWEEN_OPEN_FILES:
            self._nameless_in_memory = self._nameless_bytes(_memory_device().__eq__)
        before, self._disks_used = self._disks_used, list(map(usage.file_system, self._disks.values()))
        size, files = self._at_most
        for old, new in zip(before, self._disks_used, strict=True):
            size, files = size + max(0, new.size - old.size), files + max(0, new.files - old.files)
        self._at_most = usage.Space(size, files)
        if self._too_much() or self._looks >= self._next_count:
            size, files = usage.folders(self._folders)
            self._next_count = self._looks + _LOOKS_BETWEEN_COUNTS + files // _FILES_PER_LOOK
            self._at_most = usage.Space(size + self._nameless_bytes(self._disks.__contains__), files)
        return self._too_much()

    def _too_much(self) -> str:
        if self._at_most.size > self._allowance.disk_mb << 20:
            return "disk"
        return "files" * (self._at_most.files > self._allowance.files)

    def _nameless_bytes(self, is_on: Callable[[int], bool]) -> int:
        files = usage.nameless_files(self._root, usage.processes(self._root))
        return sum(file.st_blocks * 512 for file in files if is_on(file.st_dev))


@cache
def _memory_device() -> int:
    with open(os.memfd_create("any"), "rb") as file:
        return os.fstat(file.fileno()).st_dev


@cache
def _start_threads(process: int, seconds: float) -> None:
    """Once in each process, since a fork inherits none."""
    threading.Thread(target=_keep_looking, args=[Watch.look_at_files, seconds], daemon=True).start()
    (
        urgent := threading.Thread(target=_keep_looking, args=[Watch.look_at_processes, seconds], daemon=True)
    ).start()
    assert urgent.native_id
    # Only root may, and root needs it most: no limit of the kernel's keeps its forks from starving us.
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, urgent.native_id, -20)


def _keep_looking(look: Callable[[Watch], str], seconds: float) -> None:
    while True:
        time.sleep(seconds)
        _look_at_all(look, seconds)


def _look_at_all(look: Callable[[Watch], str], seconds: float) -> None:
    for watch in _watched.copy():
        try:
            if watch.look_seconds == seconds and not watch.exceeded and (exceeded := look(watch)):
                watch.kill(exceeded)
        except OSError as error:
            if watch in _watched:
                _log.warning("cannot measure a sandbox: %s", error)
