"""The runner's fork server. It runs in the task's environment, and imports nothing of clawjury.

For each call it forks a warden, which forks the call itself as the first process of a namespace. The warden
stays outside that namespace, where the call can neither see nor signal it, and enforces the limits.
In a container, which is the confinement, `--once=PORT` makes it take one call from that port instead.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, NoReturn

_CALLS = 3
_WATCH_SECONDS = 0.05
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


def _load(name: str) -> Any:
    spec = spec_from_file_location(f"clawjury_{name}", os.path.join(os.path.dirname(__file__), f"{name}.py"))
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _serve() -> NoReturn:
    calls = socket.socket(fileno=_CALLS)
    _flush()
    gc.freeze()
    calls.send(b"!")
    while descriptors := socket.recv_fds(calls, 1, 4)[1]:
        if os.fork() == 0:
            calls.close()
            _exit_after(_ward, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        _reap(os.WNOHANG)
    _reap(0)
    os._exit(0)


def _serve_once(port: int) -> NoReturn:
    caller = socket.create_connection(("127.0.0.1", port))
    call = json.loads(caller.makefile("rb").readline())
    confine.drop_privileges(call["limits"], own_user=False)
    _exit_after(_answer, call, caller.detach())


def _reap(options: int) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, options)[0]:
            pass


def _exit_after(work: Callable[..., None], *arguments: Any) -> NoReturn:
    """A fork must never return into the server's loop."""
    status = 1
    try:
        work(*arguments)
        status = 0
    except BaseException:  # noqa: BLE001
        traceback.print_exc()
    finally:
        _flush()
        os._exit(status)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def _ward(order: int, answer: int, output: int, control: int) -> None:
    for number in (1, 2):
        os.dup2(output, number)
    os.close(output)
    with open(order, "rb") as file:
        call = json.load(file)
    confine.unshare()
    is_confined, confined = os.pipe()
    if (first := os.fork()) == 0:
        os.close(control)
        os.close(is_confined)
        _exit_after(_run, call, answer, confined)
    os.close(confined)
    if not os.read(is_confined, 1):
        return
    try:
        exceeded = _watch(first, control, call["limits"])
    finally:
        # The kernel ends the rest of the namespace with its first process.
        os.kill(first, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(first, 0)[1])
    os.write(control, json.dumps({"status": status, "exceeded": exceeded}).encode())


def _run(call: dict[str, Any], answer: int, confined: int) -> None:
    confine.build_root(call["mounts"], call["limits"]["memory_bytes"])
    confine.drop_privileges(call["limits"], own_user=True)
    os.write(confined, b"!")
    os.close(confined)
    _answer(call, answer)


def _answer(call: dict[str, Any], answer: int) -> None:
    os.chdir(call["cwd"])
    os.environ.update(call["variables"])
    os.set_inheritable(answer, False)
    first = os.getpid()
    result = script.main(call["request"])
    if os.getpid() == first:
        with open(answer, "wb") as file:
            file.write(json.dumps(result).encode() + b"\n")


def _watch(first: int, control: int, limits: dict[str, float]) -> str:
    """Counts by itself: the kernel's limits hold for one process each, or not for root."""
    ended, deadline = os.pidfd_open(first), time.monotonic() + limits["seconds"]
    while not select.select([ended, control], [], [], _WATCH_SECONDS)[0]:
        processes = [name for name in os.listdir("/proc") if name.isdigit()]
        if len(processes) > limits["processes"]:
            return "processes"
        if sum(map(_private_bytes, processes)) > limits["memory_bytes"]:
            return "memory"
        if time.monotonic() > deadline:
            return "time"
    return ""


def _private_bytes(process: str) -> int:
    with suppress(OSError), open(f"/proc/{process}/statm", "rb") as file:
        _, resident, shared, *_ = file.read().split()
        return (int(resident) - int(shared)) * _PAGE_BYTES
    return 0


if __name__ == "__main__":
    preload, serve = sys.argv[1:], _serve
    if preload and preload[0].startswith("--once="):
        serve = partial(_serve_once, int(preload.pop(0).partition("=")[2]))
    else:
        os.close(4)  # The sandbox hands the socket over twice.
    for name in preload:
        import_module(name)
    confine, script = _load("confine"), _load("script")
    if hasattr(script, "warm"):
        script.warm(serve)
    else:
        serve()
