"""Runs a command under bubblewrap: no network, no other process, and only the files it is given."""

import asyncio
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
from array import array
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from clawjury.errors import LimitExceeded, MachineError
from clawjury.places import TASK, WORKSPACE
from clawjury.processes import exit_status, readable
from clawjury.sandbox.limits import Allowance
from clawjury.sandbox.output import stream_of
from clawjury.sandbox.view import INTERPRETER, View
from clawjury.sandbox.watch import LOOK_SECONDS, Watch

__all__ = ["HOME", "RESERVED", "TASK", "WORKSPACE", "WORKSPACE_VARIABLES", "Confined", "Sandbox", "View"]

# claw-bench's scripts look for the workspace in either.
WORKSPACE_VARIABLES = {"WORKSPACE": WORKSPACE, "CLAW_WORKSPACE": WORKSPACE}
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
    _watch: Watch | None

    async def wait(self) -> int:
        """Raises LimitExceeded if the sandbox was killed for that."""
        status = await exit_status(self._process)
        if self._watch and self._watch.exceeded:
            raise LimitExceeded(f"the sandbox {self._watch.complaint()}")
        return status

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)

    async def close(self) -> None:
        """Returns once no process of the sandbox is left: the kernel ends a namespace's init last."""
        self.kill()
        if self._watch:
            self._watch.end()
        await readable(self._init)
        await exit_status(self._process)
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
    allowance: Allowance | None = field(default_factory=Allowance.of_user)

    async def start(self) -> Confined:
        control, inner_control = socket.socketpair()
        control.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        info, inner_info = socket.socketpair()
        with control, info:
            with inner_control, inner_info:
                process = self._spawn(inner_control, inner_info)
            assert process.stdout
            try:
                await readable(control.fileno())
                greeting, extras, _, _ = control.recvmsg(1, 4096)
                if not greeting:
                    complaint = (await stream_of(process.stdout).read()).decode(errors="replace").strip()
                    raise MachineError(f"the sandbox did not start: {complaint}")
                numbers = {kind: array("i", data) for _, kind, data in extras}
                init_id = json.loads(info.recv(65536))["child-pid"]
                init = os.pidfd_open(init_id)
                watch = self._limit(init_id, numbers[socket.SCM_CREDENTIALS][0])
                control.send(b"\n")
            except BaseException:
                # Killed this early, bubblewrap would leave its child waiting for it. This way both end.
                control.close()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(5)
                process.kill()
                process.wait()
                raise
        handed = zip(self.ports, numbers.get(socket.SCM_RIGHTS, ()), strict=True)
        listeners = {port: socket.socket(fileno=descriptor) for port, descriptor in handed}
        return Confined(stream_of(process.stdout, watch), listeners, process, init, watch)

    def _limit(self, init: int, command: int) -> Watch | None:
        if not (allowance := self.allowance):
            return None
        if self.pipe:
            # The browser shares its folders with the agent, which should be the one to be stopped.
            allowance = replace(allowance, disk_mb=2 * allowance.disk_mb, files=2 * allowance.files)
        # The kernel's limits are for what happens between two looks. At twice ours, they hide no cause.
        for kind, limit in (
            (resource.RLIMIT_NPROC, 2 * max(allowance.processes, allowance.threads)),
            (resource.RLIMIT_FSIZE, 2 * allowance.disk_mb << 20),
            (resource.RLIMIT_CORE, 0),
        ):
            if not 0 <= resource.getrlimit(kind)[1] < limit:
                resource.prlimit(command, kind, (limit, limit))
        # If the machine's memory runs out first, the kernel should kill here.
        Path(f"/proc/{command}/oom_score_adj").write_bytes(b"1000")
        in_memory = {"/dev", HOME, "/tmp", *self.view.covers} - self.writable.keys()
        root = os.open(f"/proc/{init}/root", os.O_PATH)
        # A page cannot fork, and a look at all of Chromium's processes is dear.
        look_seconds = 1 if self.pipe else LOOK_SECONDS
        return Watch(os.pidfd_open(init), root, allowance, in_memory, self.writable.values(), look_seconds)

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
