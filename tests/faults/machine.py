"""Disks and processes that belong to this run alone."""

import ctypes
import os
from contextlib import suppress

import psutil

from tests.support import isolation
from tests.support.running import is_alive

_NEW_MOUNTS, _ALL_PRIVATE, _ADOPT_ORPHANS = 0x20000, 0x44000, 36
_libc = ctypes.CDLL(None, use_errno=True)


def _call(function, *arguments):
    if getattr(_libc, function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def set_apart():
    """A network and mounts of our own. Whatever a killed process leaves stays our descendant."""
    isolation.leave_the_network()
    _call("unshare", _NEW_MOUNTS)
    _call("mount", b"", b"/", None, ctypes.c_ulong(_ALL_PRIVATE), None)
    _call("prctl", _ADOPT_ORPHANS, ctypes.c_ulong(1))


def mount_disk(folder):
    folder.mkdir()
    _call("mount", b"tmpfs", bytes(folder), b"tmpfs", ctypes.c_ulong(0), b"size=64m")


def unmount(folder):
    _call("umount2", bytes(folder), 2)


def fill(ballast):
    """Grows the file by all the room that its disk has."""
    disk = os.statvfs(ballast.parent)
    with ballast.open("ab") as file, suppress(OSError):
        os.posix_fallocate(file.fileno(), file.tell(), disk.f_bavail * disk.f_frsize)


def descendants():
    """The command line of each, by process."""
    found = {}
    for process in filter(is_alive, psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            found[process] = " ".join(process.cmdline())
    return found


def by_role():
    roles, lines = {}, descendants()
    for process in lines:
        with suppress(psutil.Error):
            roles.setdefault(_role(process, lines), []).append(process)
    return roles


def _forks(process, lines):
    """How many lie between it and its server, whose command line it has."""
    parent = process.parent()
    return 1 + _forks(parent, lines) if lines.get(parent) == lines[process] else 0


def _role(process, lines):
    line = lines[process]
    if process.name() == "bwrap":
        return None
    if "runner/server.py" in line:
        return {1: "runner's fork server", 2: "task's code"}.get(_forks(process, lines))
    if "--fork-server" in line:
        is_orphan = process.ppid() == os.getpid()
        return "recorder" if is_orphan or _forks(process, lines) else "recorder's fork server"
    if "--type=" in line:
        return "tab" if "--type=renderer" in line and "--extension-process" not in line else None
    if "--remote-debugging-pipe" in line:
        return "Chromium"
    if " -m clawjury run " in line or " -m clawjury resume " in line:
        return "CLI"
    return next(
        (name for name in ("orchestrator", "judge", "interceptor") if f"-m clawjury_{name}" in line), None
    )
