"""Private folders for sockets and running trials. One that a killed process left is removed by the next."""

import fcntl
import os
import shutil
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clawjury.errors import MachineError

# A unix socket's path has room for 107 bytes.
_MAX_BASE_LENGTH = 50


@contextmanager
def folder() -> Iterator[Path]:
    root = _root()
    with _locked(root):
        for other in root.iterdir():
            with suppress(OSError), _locked(other, fcntl.LOCK_NB):
                remove(other)
        ours = Path(tempfile.mkdtemp(dir=root, prefix=""))
        held = os.open(ours, os.O_RDONLY)
        fcntl.flock(held, fcntl.LOCK_EX)
    try:
        yield ours
    finally:
        remove(ours)
        os.close(held)


def remove(path: Path) -> None:
    with suppress(OSError, RecursionError):
        shutil.rmtree(path)
        return
    # An agent may leave folders that are unreadable or too deep for `shutil`.
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if path.exists():
            subprocess.run(
                [*command, "--", path], stderr=subprocess.DEVNULL, check=False, env={"PATH": os.defpath}
            )


def _root() -> Path:
    base = tempfile.gettempdir()
    root = Path(base if len(os.fsencode(base)) <= _MAX_BASE_LENGTH else "/tmp", f"clawjury-{os.getuid()}")
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise MachineError(f"{root} is not a private folder of this user; remove it or set TMPDIR")
    return root


@contextmanager
def _locked(path: Path, flags: int = 0) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield
    finally:
        os.close(descriptor)
