"""Where Chromium runs: in a sandbox that the recorder starts, or in a container beside it."""

import asyncio
import json
import os
import re
import socket
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from clawjury.chromium import find_chromium
from clawjury.errors import MachineError
from clawjury.processes import readable
from clawjury.sandbox import Sandbox, View
from clawjury.sandbox.output import stream_of

EXTENSION = {path.name: path.read_bytes() for path in Path(__file__).with_name("extension").iterdir()}
EXTENSION_FOLDER = "/etc/clawjury/extension"
PROFILE = "/run/clawjury/profile"
_POLICY_FOLDERS = ("/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing")
_IN_A_CONTAINER = (
    # A container may not make the namespaces that Chromium's sandbox needs, and stands in for it.
    "--no-sandbox",
    # A Pod's containers share its network, so nothing may bypass the proxy.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class Order(NamedTuple):
    flags: Sequence[str]
    policy: bytes
    preferences: bytes
    ports: Sequence[int]
    pipe: socket.socket


class Housed(NamedTuple):
    output: asyncio.StreamReader
    listeners: Mapping[int, socket.socket]
    wait: Callable[[], Awaitable[int]] | None = None  # Raises LimitExceeded if a limit of ours ended it.


class Housing(ABC):
    @abstractmethod
    async def version(self) -> str: ...

    @abstractmethod
    def running(self, order: Order) -> AbstractAsyncContextManager[Housed]:
        """On leaving, the browser is killed, and gone."""


@dataclass(frozen=True)
class Sandboxed(Housing):
    shared: Mapping[str, Path]
    mounts: Sequence[Path]
    hidden: Sequence[Path]
    scratch: Path | None

    async def version(self) -> str:
        return find_chromium().version

    @asynccontextmanager
    async def running(self, order: Order) -> AsyncIterator[Housed]:
        program = find_chromium().program
        with tempfile.TemporaryDirectory(dir=self.scratch) as profile:
            _write_preferences(Path(profile), order)
            confined = await Sandbox(
                [str(program), *order.flags],
                View([*self.mounts, program.parent], self.hidden),
                environment={"TMPDIR": PROFILE},
                writable={**self.shared, PROFILE: Path(profile)},
                files={f"{EXTENSION_FOLDER}/{name}": content for name, content in EXTENSION.items()}
                | {f"{folder}/policies/managed/clawjury.json": order.policy for folder in _POLICY_FOLDERS},
                ports=order.ports,
                pipe=order.pipe,
            ).start()
            try:
                yield Housed(confined.output, confined.listeners, confined.wait)
            finally:
                await confined.close()


class Beside(Housing):
    """`folder` is the volume that the other container has at /run/clawjury. `launcher.py` runs there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(folder / "launcher"))
        self._listener.listen()

    async def version(self) -> str:
        with self._listener:
            await readable(self._listener.fileno())
            self._launcher = self._listener.accept()[0]
        await readable(self._launcher.fileno())
        if not (version := re.search(r"\d+(\.\d+){3}", self._launcher.recv(4096).decode())):
            raise MachineError("the browser's image has no Chromium")
        return version[0]

    @asynccontextmanager
    async def running(self, order: Order) -> AsyncIterator[Housed]:
        _write_preferences(self._folder / Path(PROFILE).name, order)
        # The image links Chromium's folder of policies to this one.
        (self._folder / "policies").mkdir()
        (self._folder / "policies/clawjury.json").write_bytes(order.policy)
        message = {
            "flags": [*_IN_A_CONTAINER, *order.flags],
            "ports": order.ports,
            "environment": {"TMPDIR": PROFILE},
        }
        output, inner_output = os.pipe()
        with open(inner_output, "wb"):
            socket.send_fds(
                self._launcher, [json.dumps(message).encode()], [order.pipe.fileno(), inner_output]
            )
        await readable(self._launcher.fileno())
        if not (descriptors := socket.recv_fds(self._launcher, 1, len(order.ports))[1]):
            raise MachineError("the browser's container ended")
        listeners = {
            port: socket.socket(fileno=fd) for port, fd in zip(order.ports, descriptors, strict=True)
        }
        try:
            yield Housed(stream_of(open(output, "rb")), listeners)  # noqa: SIM115  # The stream closes it.
        finally:
            with suppress(OSError):
                self._launcher.shutdown(socket.SHUT_WR)
            await readable(self._launcher.fileno())


def _write_preferences(profile: Path, order: Order) -> None:
    (profile / "Default").mkdir(parents=True)
    (profile / "Default/Preferences").write_bytes(order.preferences)
