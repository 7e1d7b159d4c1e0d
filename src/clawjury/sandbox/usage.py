"""Measures what a sandbox uses. `root` is a descriptor of its root folder, and so of its own /proc."""

import os
import re
import shutil
import stat
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_INODE_BYTES = 1024
_OWN_MEMORY = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+)", re.MULTILINE)
# With the right to read what the sandbox made unreadable.
_AS_OWNER = (
    "--unshare-user", "--uid", "0", "--cap-add", "CAP_DAC_READ_SEARCH", "--die-with-parent",
    "--ro-bind", "/", "/",
)  # fmt: skip


class Space(NamedTuple):
    size: int
    files: int


def processes(root: int) -> list[str]:
    return [f"proc/{name}" for name in _names(root, "proc") if name.isdigit()]


def threads_and_resident_bytes(root: int, process: str) -> tuple[int, int]:
    """Quick, but a page counts in every process that shares it."""
    words = _read(root, f"{process}/stat").rpartition(b")")[2].split()
    return (int(words[17]), int(words[21]) * _PAGE_BYTES) if words else (0, 0)


def own_bytes(root: int, process: str) -> int:
    """Slow, but shared pages are divided up, and those that the kernel can drop are left out."""
    return sum(map(int, _OWN_MEMORY.findall(_read(root, f"{process}/smaps_rollup")))) << 10


def in_memory_bytes(root: int, places: Iterable[str]) -> int:
    """Each place is a tmpfs of the sandbox's own."""
    spaces = []
    for place in places:
        with suppress(OSError):
            spaces.append(file_system(f"/proc/self/fd/{root}{place}"))
    return sum(space.size + space.files * _INODE_BYTES for space in spaces)


def nameless_files(root: int, among: Iterable[str]) -> list[os.stat_result]:
    """Files that are open and in no folder: those that were deleted, and those of `memfd_create`."""
    found = {(file.st_dev, file.st_ino): file for process in among for file in _open_files(root, process)}
    return [file for file in found.values() if stat.S_ISREG(file.st_mode) and not file.st_nlink]


def file_system(path: Path | str) -> Space:
    status = os.statvfs(path)
    return Space((status.f_blocks - status.f_bfree) * status.f_frsize, status.f_files - status.f_ffree)


def folders(paths: Sequence[Path]) -> Space:
    """Slow. With `find`, which no depth stops, and which follows no link that is swapped in under it."""
    size = files = 0
    command = [
        shutil.which("bwrap") or "bwrap",
        *_AS_OWNER,
        "find",
        *map(str, paths),
        "-printf",
        "%b %n %y\n",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env={"PATH": os.defpath}
    ) as listing:
        for line in listing.stdout or ():
            blocks, links, kind = line.split()
            size += int(blocks) * 512 // (1 if kind == b"d" else max(1, int(links)))
            files += 1
    return Space(size, files)


def _open_files(root: int, process: str) -> Iterator[os.stat_result]:
    for name in _names(root, f"{process}/fd"):
        with suppress(OSError):
            yield os.stat(f"{process}/fd/{name}", dir_fd=root)


def _names(root: int, folder: str) -> list[str]:
    with suppress(OSError):
        return os.listdir(f"/proc/self/fd/{root}/{folder}")
    return []


def _read(root: int, name: str) -> bytes:
    """Empty if the process has ended."""
    with suppress(OSError):
        descriptor = os.open(name, os.O_RDONLY, dir_fd=root)
        try:
            return os.read(descriptor, 4096)
        finally:
            os.close(descriptor)
    return b""
