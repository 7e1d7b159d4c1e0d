"""Runs a command under bubblewrap: no network, no other process, and only the files it is given."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from clawjury.errors import MachineError
from clawjury.processes import exit_status, readable
from clawjury.sandbox.output import stream_of
from clawjury.sandbox.view import INTERPRETER, View

__all__ = ["HOME", "RESERVED", "TASK", "WORKSPACE", "WORKSPACE_VARIABLES", "Confined", "Sandbox", "View"]

WORKSPACE = "/workspace"
# claw-bench's scripts look for the workspace in either.
WORKSPACE_VARIABLES = {"WORKSPACE": WORKSPACE, "CLAW_WORKSPACE": WORKSPACE}
TASK = "/task"  # Where the runner shows a task's own code.
HOME = "/run/clawjury/home"
_ENTER = "/run/clawjury/enter.py"
# What enter.py does when there is nothing to hand over, without the time that Python takes to start.
_PLAIN_ENTER = ("/bin/sh", "-c", 'printf ! >&0 && read -r _ && exec "$@" </dev/null', "sh")
# No mount may be one of these or lie above one.
RESERVED = (WORKSPACE, HOME, "/tmp", "/proc", "/dev", "/etc/passwd")
_BASE_FILES = {
    _ENTER: Path(__file__).with_name("enter.py").read_bytes(),
    "/etc/hosts": b"127.0.0.1 localhost sandbox\n",
    "/etc/passwd": f"user:x:1000:1000::{HOME}:/bin/sh\n".encode(),
    "/etc/group": b"user:x:1000:\n",
}
# Never root inside, even for root: Chromium's own sandbox refuses to start as root.
_ISOLATION = (
    "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
    "--uid", "1000", "--gid", "1000", "--hostname", "sandbox",
    "--proc", "/proc", "--dev", "/dev", "--tmpfs", HOME, "--tmpfs", "/tmp",
)  # fmt: skip


@dataclass
class Confined:
    """A running sandbox. `listeners` accept its connections to the ports that were asked for."""

    output: asyncio.StreamReader  # Has to be read, or it piles up.
    listeners: dict[int, socket.socket]
    _process: subprocess.Popen[bytes]
    _init: int

    async def wait(self) -> int:
        return await exit_status(self._process)

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)

    async def close(self) -> None:
        """Returns once no process of the sandbox is left: the kernel ends a namespace's init last."""
        self.kill()
        await readable(self._init)
        await self.wait()
        os.close(self._init)
        for listener in self.listeners.values():
            listener.close()


@dataclass
class Sandbox:
    """A command and all that it may touch. The keys of `writable` and `files` are paths inside."""

    command: Sequence[str]
    view: View = field(default_factory=View)
    environment: Mapping[str, str] = field(default_factory=dict)
    writable: Mapping[str, Path] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)
    ports: Sequence[int] = ()
    pipe: socket.socket | None = None  # Becomes descriptors 3 and 4.
    network: bool = False  # This machine's, in place of none.

    async def start(self) -> Confined:
        control, inner_control = socket.socketpair()
        info, inner_info = socket.socketpair()
        with control, info:
            with inner_control, inner_info:
                process = self._spawn(inner_control, inner_info)
            assert process.stdout
            try:
                output = stream_of(process.stdout)
                await readable(control.fileno())
                greeting, descriptors, _, _ = socket.recv_fds(control, 1, len(self.ports))
                if not greeting:
                    complaint = (await output.read()).decode(errors="replace").strip()
                    raise MachineError(f"the sandbox did not start: {complaint}")
                init = os.pidfd_open(json.loads(info.recv(65536))["child-pid"])
                control.send(b"\n")
            except BaseException:
                process.kill()
                process.wait()
                raise
        listeners = {port: socket.socket(fileno=fd) for port, fd in zip(self.ports, descriptors, strict=True)}
        return Confined(output, listeners, process, init)

    def _spawn(self, control: socket.socket, info: socket.socket) -> subprocess.Popen[bytes]:
        bwrap = shutil.which("bwrap")
        if not bwrap:
            raise MachineError("bubblewrap is not installed")
        with ExitStack() as opened:
            passed = [info.fileno(), *([self.pipe.fileno()] if self.pipe else [])]

            def in_memory(content: bytes) -> str:
                passed.append(descriptor := os.memfd_create("sandbox"))
                opened.callback(os.close, descriptor)
                os.pwrite(descriptor, content, 0)
                return str(descriptor)

            options = [*_ISOLATION, *["--share-net"] * self.network, "--info-fd", str(info.fileno())]
            for place, folder in self.writable.items():
                options += ["--bind", str(folder), place]
            options += self.view.arguments
            for place, content in {**_BASE_FILES, **self.files}.items():
                options += ["--perms", "0555", "--file", in_memory(content), place]
            base = {"PATH": self.view.search_path, "HOME": HOME, "USER": "user", "LANG": "C.UTF-8"}
            for name, value in {**base, **self.environment}.items():
                options += ["--setenv", name, value]
            options += ["--remount-ro", "/", "--chdir", WORKSPACE if WORKSPACE in self.writable else "/"]
            # Through a descriptor, so that `ps` shows no secret.
            arguments = in_memory(b"".join(os.fsencode(option) + b"\0" for option in options))
            handover = [" ".join(map(str, self.ports)), str(self.pipe.fileno()) if self.pipe else ""]
            enter = [str(INTERPRETER), "-I", "-S", _ENTER, *handover] if any(handover) else _PLAIN_ENTER
            return subprocess.Popen(
                [bwrap, "--args", arguments, *enter, *self.command],
                stdin=control.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=passed,
                env={},
            )
