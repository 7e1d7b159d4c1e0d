"""Cuts a fork of the runner's server off from the server and from every other call.

Bubblewrap cannot do this, since it would have to start Python again. Only the standard library is imported:
this file runs in the task's environment.
"""

import ctypes
import os
import resource
import sys
from collections.abc import Mapping, Sequence

OUTSIDE = "/outside"  # What the server sees and no call does.
FOLDERS = f"{OUTSIDE}/folders"
_ROOT = "/dev/shm"  # Where a call's root is put together.
_DEVICES = ("null", "zero", "full", "random", "urandom")
_DEVICE_LINKS = {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}

_USER, _PROCESSES, _MOUNTS, _NETWORK, _IPC = 0x10000000, 0x20000000, 0x00020000, 0x40000000, 0x08000000
_READ_ONLY, _NO_SUID_OR_DEVICES, _NO_EXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 6, 8, 32, 4096, 16384
_DETACH, _SET_DUMPABLE, _CAPABILITY_VERSION = 2, 4, 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)
_own_processes: int


def _call(function: str, *arguments: object) -> None:
    encoded = (os.fsencode(value) if isinstance(value, str) else value for value in arguments)
    if getattr(_libc, function)(*encoded):
        raise OSError(ctypes.get_errno(), f"{function}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, place: str, flags: int, kind: str | None = None, options: str | None = None) -> None:
    _call("mount", source, place, kind, ctypes.c_ulong(flags), options)


def _make_read_only(place: str) -> None:
    # The flags that the mount came with are locked, and have to be named again.
    locked = os.statvfs(place).f_flag & (_NO_SUID_OR_DEVICES | _NO_EXEC)
    _mount("", place, _REMOUNT | _BIND | _READ_ONLY | locked)


def become_server() -> None:
    """Returns in a child that may make process namespaces. That saves each call a second fork."""
    global _own_processes
    _unshare_user(os.open("/proc/self", os.O_PATH), _PROCESSES | _MOUNTS)
    if server := os.fork():
        os._exit(bool(os.waitpid(server, 0)[1]))
    _own_processes = os.open("/proc/self/ns/pid", os.O_RDONLY)


def fork() -> int:
    """The child is the first process of a new namespace."""
    _call("unshare", _PROCESSES)
    if child := os.fork():
        _call("setns", _own_processes, _PROCESSES)
    else:
        os.close(_own_processes)
    return child


def enter(mounts: Sequence[tuple[str, str, bool]], tmp_bytes: int) -> None:
    """Give this process the rest of its namespaces. The user's comes last: it ends the server's rights."""
    this_process = os.open("/proc/self", os.O_PATH)
    _call("unshare", _MOUNTS | _NETWORK | _IPC)
    _build_root(mounts, tmp_bytes)
    _unshare_user(this_process)


def _unshare_user(this_process: int, others: int = 0) -> None:
    """Closes `this_process`, which is its folder in a /proc that can be written."""
    user, group = os.getuid(), os.getgid()
    _call("unshare", _USER | others)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        os.write(file := os.open(name, os.O_WRONLY, dir_fd=this_process), text.encode())
        os.close(file)
    os.close(this_process)


def _build_root(mounts: Sequence[tuple[str, str, bool]], tmp_bytes: int) -> None:
    """Make a root of the server's read-only folders and the call's own, and drop the old one."""
    _mount("tmpfs", _ROOT, _NO_SUID_OR_DEVICES, "tmpfs", f"size={tmp_bytes},mode=755")
    for folder in ("tmp", "proc", "dev", "dev/shm"):
        os.mkdir(f"{_ROOT}/{folder}")
    for entry in os.scandir("/"):
        place = _ROOT + entry.path
        if entry.is_symlink():
            os.symlink(os.readlink(entry), place)
        elif entry.path not in (OUTSIDE, "/proc", "/dev", "/run", "/tmp"):
            os.mkdir(place)
            _mount(entry.path, place, _BIND | _RECURSIVE)
    # The server's /tmp is writable and so not shared, but an environment may lie below it.
    for prefix in {sys.prefix, os.path.realpath(sys.base_prefix)}:
        if not os.path.exists(_ROOT + prefix):
            os.makedirs(_ROOT + prefix)
            _mount(prefix, _ROOT + prefix, _BIND | _RECURSIVE)
    for device in _DEVICES:
        os.mknod(f"{_ROOT}/dev/{device}")
        _mount(f"/dev/{device}", f"{_ROOT}/dev/{device}", _BIND)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(f"/proc/self/fd{target}", f"{_ROOT}/dev/{name}")
    os.makedirs(_ROOT + os.environ["HOME"])
    # Read-only, since the user may be root, who could change the kernel's settings here.
    _mount("proc", f"{_ROOT}/proc", _READ_ONLY | _NO_SUID_OR_DEVICES | _NO_EXEC, "proc")
    for place, folder, _ in mounts:
        os.makedirs(_ROOT + place, exist_ok=True)
        _mount(f"{FOLDERS}/{folder}", _ROOT + place, _BIND)
    for place, _, is_writable in mounts:
        if not is_writable:
            _make_read_only(_ROOT + place)
    os.chdir(_ROOT)
    _call("pivot_root", ".", ".")
    _call("umount2", ".", _DETACH)


def drop_privileges(limits: Mapping[str, int], *, own_user: bool) -> None:
    """Without a user namespace of its own, the count of processes would be shared with other containers."""
    for kind, limit in (
        (resource.RLIMIT_DATA, limits["memory_bytes"]),
        (resource.RLIMIT_FSIZE, limits["file_bytes"]),
        # Twice the limit, so that the caller's own count comes first and can name the cause.
        *[(resource.RLIMIT_NPROC, 2 * limits["processes"])] * own_user,
        (resource.RLIMIT_CORE, 0),
    ):
        ceiling = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling),) * 2)
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    # Keeps child processes out of this one's memory and descriptors.
    _call("prctl", _SET_DUMPABLE, ctypes.c_ulong(0))
