"""Notices a full disk. A write that fails inside a sandbox is not seen, and would pass for bad work."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clawjury.errors import MachineError

_LOOK_SECONDS = 0.1
# A file system refuses writes a little before its last block is gone.
_MIN_FREE_BYTES = 1 << 20


@contextmanager
def needing_room(folder: Path) -> Iterator[None]:
    """Raises MachineError at the end if the folder's disk was seen to be full."""
    was_full, timer = False, None

    def look() -> None:
        nonlocal was_full, timer
        was_full = was_full or _is_full(folder)
        timer = asyncio.get_running_loop().call_later(_LOOK_SECONDS, look)

    look()
    try:
        yield
    finally:
        assert timer
        timer.cancel()
    if was_full or _is_full(folder):
        raise MachineError(f"No space left on the disk of {folder}; free some, or set TMPDIR")


def _is_full(folder: Path) -> bool:
    disk = os.statvfs(folder)
    blocks, files = (disk.f_bavail, disk.f_favail) if os.getuid() else (disk.f_bfree, disk.f_ffree)
    # A file system that has no such limit gives a total of 0.
    return bool((disk.f_blocks and blocks * disk.f_frsize < _MIN_FREE_BYTES) or (disk.f_files and not files))
