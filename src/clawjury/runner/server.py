"""The runner's fork server. It runs in the task's environment, and imports nothing of clawjury.

Each call is a fork, and the first process of a namespace, where it can neither see nor signal the server.
The caller enforces the limits, and the server tells it how the call ended.
In a container, which is the confinement, `--once=PORT` makes it take one call from that port instead.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, NoReturn

_CALLS = 3


def _load(name: str) -> Any:
    spec = spec_from_file_location(f"clawjury_{name}", os.path.join(os.path.dirname(__file__), f"{name}.py"))
    assert spec and spec.loader
    sys.modules[spec.name] = module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _serve() -> NoReturn:
    calls = socket.socket(fileno=_CALLS)
    running: dict[int, int] = {}  # A call's `control`, by a descriptor of its process.
    _flush()
    gc.freeze()
    calls.send(b"!")
    while True:
        ready = _wait_for(_CALLS, *running, *running.values())
        for process, control in list(running.items()):
            if process in ready or control in ready:
                _end(process, running.pop(process))
        if _CALLS in ready:
            if not (descriptors := socket.recv_fds(calls, 1, 4)[1]):
                os._exit(0)
            if not (first := confine.fork()):
                for descriptor in (calls.detach(), *running, *running.values()):
                    os.close(descriptor)
                _exit_after(_run, *descriptors)
            running[os.pidfd_open(first)] = descriptors.pop()
            for descriptor in descriptors:
                os.close(descriptor)


def _wait_for(*descriptors: int) -> set[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll()}


def _end(process: int, control: int) -> None:
    """The kernel ends the rest of the namespace with its first process."""
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(process, signal.SIGKILL)
    ended = os.waitid(os.P_PIDFD, process, os.WEXITED)
    assert ended
    with suppress(ConnectionError):
        os.write(control, b"%d" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
    os.close(process)
    os.close(control)


def _serve_once(port: int) -> NoReturn:
    caller = socket.create_connection(("127.0.0.1", port))
    call = json.loads(caller.makefile("rb").readline())
    confine.drop_privileges(call["limits"], own_user=False)
    _exit_after(_answer, call, caller.detach())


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


def _run(order: int, answer: int, output: int, control: int) -> None:
    for number in (1, 2):
        os.dup2(output, number)
    os.close(output)
    with open(order, "rb") as file:
        call = json.loads(file.read())
    confine.enter(call["mounts"], call["limits"]["memory_bytes"])
    confine.drop_privileges(call["limits"], own_user=True)
    handed = [os.pidfd_open(os.getpid()), os.open("/", os.O_PATH)]
    with socket.socket(fileno=control) as caller:
        socket.send_fds(caller, [b"!"], handed)
    for descriptor in handed:
        os.close(descriptor)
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


if __name__ == "__main__":
    confine, preload, serve = _load("confine"), sys.argv[1:], _serve
    if preload and preload[0].startswith("--once="):
        serve = partial(_serve_once, int(preload.pop(0).partition("=")[2]))
    else:
        os.close(4)  # The sandbox hands the socket over twice.
        confine.become_server()
    for name in preload:
        import_module(name)
    script = _load("script")
    if hasattr(script, "warm"):
        script.warm(serve)
    else:
        serve()
