"""What an engine is asked to start, and what it hands back."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import grpc

from clawjury.sandbox import HOME

AGENT, BROWSER, RUNNER = "agent", "browser", "runner"
USER = 1000
# In clawjury's own images.
PREFIX = Path("/opt/clawjury")
PYTHON = PREFIX / "bin/python"
VOLUMES = "/volumes"  # The sidecar has volume N in a folder N below this.
OURS = "/run/clawjury"
CONTROL = "/run/clawjury-control"
PORTER = ("clawjury.containers.porter",)
ROLE_LABEL, BOX_LABEL = "clawjury/role", "clawjury/box"


class Mount(NamedTuple):
    volume: int
    place: str
    read_only: bool = False


@dataclass(frozen=True)
class Plan:
    role: str
    image: str
    mounts: Sequence[Mount]  # Volumes count from 1.
    seconds: float  # After this long the engine may take the box away.
    sidecar: Sequence[str] = PORTER  # A module of ours, and its arguments.
    sidecar_variables: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def all_mounts(self) -> list[Mount]:
        """Each before those below it."""
        return sorted([Mount(0, CONTROL), *self.mounts], key=lambda mount: PurePosixPath(mount.place))

    @property
    def volumes(self) -> range:
        return range(max(mount.volume for mount in self.all_mounts) + 1)

    @property
    def command(self) -> list[str]:
        return ["/bin/sh", "-c", Path(__file__).with_name("wait.sh").read_text(), "sh", CONTROL]

    @property
    def sidecar_command(self) -> list[str]:
        return [str(PYTHON), "-P", "-m", *self.sidecar]

    def locate(self, path: str) -> tuple[int, str] | None:
        """The volume that holds a path of the container, and the name in it."""
        for mount in reversed(self.all_mounts):
            if PurePosixPath(path).is_relative_to(mount.place):
                return mount.volume, str(PurePosixPath(path).relative_to(mount.place))
        return None

    def folders(self) -> Iterator[str]:
        """What the sidecar makes first: an engine cannot make a mount point in a read-only volume."""
        yield from (f"{VOLUMES}/{volume}" for volume in self.volumes)
        for place in map(PurePosixPath, [HOME, *(mount.place for mount in self.mounts)]):
            if outer := self.locate(str(place.parent)):
                yield str(PurePosixPath(VOLUMES, str(outer[0]), outer[1], place.name))


class Started(NamedTuple):
    channel: grpc.aio.Channel  # To the sidecar.
    image_id: str
    ran_out_of_memory: Callable[[], Awaitable[bool]]  # For a container that has died.


class Engine(ABC):
    @abstractmethod
    def opened(self) -> AbstractAsyncContextManager[None]:
        """Connects. Raises MachineError, with the fix."""

    @abstractmethod
    async def sweep(self) -> None:
        """Removes the boxes whose caller has died."""

    @abstractmethod
    def start(self, plan: Plan) -> AbstractAsyncContextManager[Started]:
        """Both containers run on entry, and are removed on exit. Raises BoxLost."""

    @abstractmethod
    async def check_image(self, image: str) -> None:
        """Raises MachineError, with the fix, for an image that is known to be missing."""

    @abstractmethod
    async def is_confining(self) -> bool:
        """Whether an agent's container is kept from every network."""
