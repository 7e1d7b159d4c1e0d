"""Boxes on a Docker engine. Only volumes of its own are mounted, and the sidecar is reached by attaching."""

import asyncio
import secrets
import socket
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import docker
from docker.errors import DockerException, ImageNotFound
from docker.types import LogConfig, Mount
from docker.utils.socket import STDOUT, SocketError, frames_iter

from clawjury import rpc, scratch
from clawjury.containers import stdio
from clawjury.containers.plan import BOX_LABEL, BROWSER, ROLE_LABEL, USER, VOLUMES, Engine, Plan, Started
from clawjury.containers.settings import Resources, Settings
from clawjury.errors import BoxLost, MachineError

T = TypeVar("T")
_CALLS_AT_ONCE = 64
_SIDECAR = "sidecar"


class DockerEngine(Engine):
    _api: docker.APIClient

    def __init__(self, settings: Settings) -> None:
        self._settings, self._threads = settings, ThreadPoolExecutor(_CALLS_AT_ONCE)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        try:
            self._api = (await self._call(docker.from_env, max_pool_size=_CALLS_AT_ONCE)).api
        except BoxLost as error:
            raise MachineError(f"{error}\nFix: start Docker, or set DOCKER_HOST") from error
        self._cpus = (await self._call(self._api.info))["NCPU"]
        with self._api, scratch.folder() as self._sockets:
            yield

    async def is_confining(self) -> bool:
        return True

    async def check_image(self, image: str) -> None:
        def check() -> None:
            with suppress(ImageNotFound):
                self._api.inspect_image(image)  # type: ignore[no-untyped-call]
                return
            raise MachineError(
                f"Docker has no image {image}\nFix: pull it, or build it in a checkout of clawjury"
                " with `make images`, or for a runtime `make runtime-image RUNTIME=NAME`"
            )

        await self._call(check)

    @asynccontextmanager
    async def start(self, plan: Plan) -> AsyncIterator[Started]:
        name = f"clawjury-{plan.role}-{secrets.token_hex(8)}"
        sidecar, labels = f"{name}-{_SIDECAR}", {**plan.labels, BOX_LABEL: name}
        async with AsyncExitStack() as opened:
            opened.push_async_callback(self._call, self._remove, name, [name, sidecar])
            await self._call(self._create_sidecar, name, sidecar, plan, labels)
            attached = await self._call(self._attach, sidecar)
            opened.callback(_hang_up, attached)
            await self._call(self._api.start, sidecar)
            image_id = await self._call(self._create, name, sidecar, plan, labels)
            path = f"{opened.enter_context(tempfile.TemporaryDirectory(dir=self._sockets, prefix=''))}/rpc"
            listener = opened.enter_context(socket.create_server(path, family=socket.AF_UNIX))
            # gRPC would give up on a server that is slow to greet, and there is no second connection.
            output = await self._greeting(attached)
            channel = await opened.enter_async_context(rpc.connect(f"unix:{path}"))
            channel.get_state(try_to_connect=True)
            listener.setblocking(False)
            connection = opened.enter_context((await asyncio.get_running_loop().sock_accept(listener))[0])
            connection.setblocking(True)
            listener.close()
            stdio.copy_in_background(
                output, connection.sendall, partial(connection.shutdown, socket.SHUT_RDWR)
            )
            stdio.copy_in_background(stdio.pieces_of(connection), _raw(attached).sendall, lambda: None)
            await self._call(self._api.start, name)
            yield Started(channel, image_id, partial(self._call, self._ran_out_of_memory, name))

    def _create_sidecar(self, name: str, sidecar: str, plan: Plan, labels: dict[str, str]) -> None:
        options = {
            "type": "tmpfs",
            "device": "tmpfs",
            "o": f"size={self._settings.files_mb}m,uid={USER},gid={USER},mode=755",
        }
        # Made beforehand, since Podman takes no options for a volume that comes with a container.
        for volume in plan.volumes:
            self._api.create_volume(f"{name}-{volume}", "local", options, labels)
        mounts = [Mount(f"{VOLUMES}/{volume}", f"{name}-{volume}", no_copy=True) for volume in plan.volumes]
        network = "bridge" if plan.role == BROWSER else "none"
        self._api.create_container(
            self._settings.image("service"),
            name=sidecar,
            entrypoint=[
                *plan.sidecar_command,
                "--stdio",
                "--listen=unix:/tmp/rpc",
                *(f"--folder={path}" for path in plan.folders()),
            ],
            environment=dict(plan.sidecar_variables),
            user=f"{USER}:{USER}",
            labels={**labels, ROLE_LABEL: _SIDECAR},
            # Not detached, so that its input closes when this process dies.
            stdin_open=True,
            host_config=self._confinement(
                self._settings.sidecar, network, mounts, tmpfs={"/tmp": "mode=1777"}
            ),
        )

    def _create(self, name: str, sidecar: str, plan: Plan, labels: dict[str, str]) -> str:
        mounts = [
            Mount(mount.place, f"{name}-{mount.volume}", read_only=mount.read_only, no_copy=True)
            for mount in plan.all_mounts
        ]
        # A browser's sidecar has the web, so the browser gets an empty network of its own.
        network = "none" if plan.role == BROWSER else f"container:{sidecar}"
        self._api.create_container(
            plan.image,
            name=name,
            entrypoint=plan.command,
            user=f"{USER}:{USER}",
            working_dir="/",
            labels={**labels, ROLE_LABEL: plan.role},
            detach=True,
            use_config_proxy=False,
            healthcheck={"test": ["NONE"]},
            host_config=self._confinement(
                self._settings.resources(plan.role), network, mounts, shm_size=f"{self._settings.files_mb}m"
            ),
        )
        return str(self._api.inspect_container(name)["Image"])

    def _confinement(self, limits: Resources, network: str, mounts: list[Mount], **more: Any) -> Any:
        return self._api.create_host_config(
            network_mode=network,
            mounts=mounts,
            read_only=True,
            init=False,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            mem_limit=f"{limits.memory_mb}m",
            memswap_limit=f"{limits.memory_mb}m",
            nano_cpus=int(min(limits.cpus, self._cpus) * 1e9),
            pids_limit=limits.processes,
            # The sidecar's output is the trial's traffic, secrets included.
            log_config=LogConfig(type="none"),
            **more,
        )

    def _attach(self, name: str) -> Any:
        return self._api.attach_socket(name, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})

    async def _greeting(self, attached: Any) -> Iterator[bytes]:
        """The sidecar's output, once it has begun."""
        complaints = bytearray()

        def pieces() -> Iterator[bytes]:
            with suppress(SocketError):
                for stream, piece in frames_iter(attached, tty=False):  # type: ignore[no-untyped-call]
                    if stream == STDOUT:
                        yield piece
                    else:
                        complaints[:] = (complaints + piece)[-1000:]

        output = pieces()
        try:
            first = await asyncio.wait_for(
                asyncio.get_running_loop().run_in_executor(self._threads, next, output, b""),
                self._settings.start_seconds,
            )
        except TimeoutError:
            first = b""
        if not first:
            raise BoxLost(f"a sidecar did not start: {complaints.decode(errors='replace').strip()}")
        return chain([first], output)

    def _ran_out_of_memory(self, name: str) -> bool:
        with suppress(docker.errors.NotFound):
            self._api.wait(name)
            return bool(self._api.inspect_container(name)["State"]["OOMKilled"])
        return False

    def _remove(self, box: str, containers: list[str]) -> None:
        """What stays is swept up later."""
        for container in containers:
            with suppress(DockerException, OSError):
                self._api.remove_container(container, v=True, force=True)
        with suppress(DockerException, OSError):
            for volume in self._api.volumes({"label": f"{BOX_LABEL}={box}"})["Volumes"] or []:
                self._api.remove_volume(volume["Name"])

    def _sweep(self) -> None:
        """A sidecar ends with its caller, so a box whose sidecar does not run belongs to nobody."""
        boxes = defaultdict(list)
        for container in self._api.containers(all=True, filters={"label": BOX_LABEL}):
            boxes[container["Labels"][BOX_LABEL]].append(container)
        too_old = time.time() - self._settings.start_seconds
        for box, containers in boxes.items():
            containers.sort(key=lambda container: container["Labels"][ROLE_LABEL] == _SIDECAR)
            last = containers[-1]
            is_alive = last["State"] in ("running", "paused") or (
                last["State"] == "created" and last["Created"] > too_old
            )
            if last["Labels"][ROLE_LABEL] != _SIDECAR or not is_alive:
                self._remove(box, [container["Id"] for container in containers])
        for volume in self._api.volumes({"label": BOX_LABEL, "dangling": True})["Volumes"] or []:
            if datetime.fromisoformat(volume["CreatedAt"]).timestamp() < too_old:
                self._remove(volume["Labels"][BOX_LABEL], [])

    async def sweep(self) -> None:
        await self._call(self._sweep)

    async def _call(self, function: Callable[..., T], *arguments: Any, **options: Any) -> T:
        running = asyncio.wrap_future(self._threads.submit(function, *arguments, **options))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            # Or a container could be made after it was to be removed.
            await asyncio.gather(running, return_exceptions=True)
            raise
        except (DockerException, OSError) as error:
            raise BoxLost(f"Docker: {getattr(error, 'explanation', None) or error}") from error


def _raw(attached: Any) -> Any:
    """The SDK gives a read-only file for a plain connection, and the socket itself for TLS or SSH."""
    return getattr(attached, "_sock", attached)


def _hang_up(attached: Any) -> None:
    with suppress(OSError):
        _raw(attached).shutdown(socket.SHUT_RDWR)
