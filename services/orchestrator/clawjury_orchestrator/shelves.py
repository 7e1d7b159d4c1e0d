"""Where jobs are kept, as named files: the interface, and a folder. A name is JOB/PATH."""

import asyncio
import os
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TypeVar

from google.protobuf.message import Message

from clawjury import protojson
from clawjury.errors import InputError, Outage
from clawjury.rpc import CHUNK_BYTES
from clawjury_orchestrator.statuses import NotFound
from clawjury_orchestrator.store import DRAFT, sync

T = TypeVar("T")
M = TypeVar("M", bound=Message)
_AT_ONCE = 16
PAGE = 1000


async def for_each(items: Iterable[T], action: Callable[[T], Awaitable[object]]) -> None:
    """Several at once. The first failure is raised as it is."""
    remaining = iter(items)

    async def work(first: T) -> None:
        await action(first)
        for item in remaining:
            await action(item)

    try:
        async with asyncio.TaskGroup() as group:
            for first in list(islice(remaining, _AT_ONCE)):
                group.create_task(work(first))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class Shelves(ABC):
    @abstractmethod
    async def names(self) -> list[str]:
        """The folders at the top."""

    @abstractmethod
    def sizes(self, folder: str) -> AsyncIterator[dict[str, int]]:
        """The files below a folder, a page at a time."""

    @abstractmethod
    def read(self, name: str) -> AsyncIterator[bytes]:
        """Raises NotFound."""

    @abstractmethod
    async def put(self, files: Mapping[str, Path]) -> None:
        """Each appears whole, in no order."""

    @abstractmethod
    async def delete(self, names: list[str]) -> None: ...

    async def below(self, folder: str) -> list[str]:
        return [name async for page in self.sizes(folder) for name in page]

    async def message(self, name: str, kind: type[M]) -> M:
        try:
            return protojson.loads(b"".join([data async for data in self.read(name)]), kind)
        except ValueError as error:
            raise InputError(f"{name}: {error}") from error

    async def download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            async for data in self.read(name):
                file.write(data)


class FolderShelves(Shelves):
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    async def names(self) -> list[str]:
        return await asyncio.to_thread(lambda: [path.name for path in self._folder.glob("*/")])

    async def sizes(self, folder: str) -> AsyncIterator[dict[str, int]]:
        files = self._walk(folder)
        while page := await asyncio.to_thread(dict[str, int], islice(files, PAGE)):
            yield page

    async def read(self, name: str) -> AsyncIterator[bytes]:
        path = self._folder / name
        if os.path.realpath(path) != str(path) or not path.is_file():
            raise NotFound(f"{name}: no such file")
        with path.open("rb") as file:
            while data := file.read(CHUNK_BYTES):
                yield data

    async def put(self, files: Mapping[str, Path]) -> None:
        try:
            await asyncio.to_thread(self._put, files)
        except OSError as error:
            # A full disk or a lost mount can be mended, and then nothing is lost.
            raise Outage(f"{self._folder} does not take files: {error.strerror}") from error

    async def delete(self, names: list[str]) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)

    def _walk(self, folder: str) -> Iterator[tuple[str, int]]:
        for parent, _, names in os.walk(self._folder / folder):
            for path in (
                Path(parent, name) for name in names if not (name[0] == "." and name.endswith(DRAFT))
            ):
                yield str(path.relative_to(self._folder)), path.lstat().st_size

    def _put(self, files: Mapping[str, Path]) -> None:
        # Outside the job and under names of their own, since two replicas may write the same file.
        (self._folder / ".drafts").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._folder / ".drafts") as folder:
            drafts = {
                name: shutil.copyfile(files[name], Path(folder, str(n))) for n, name in enumerate(files)
            }
            sync(drafts.values())
            for name, draft in drafts.items():
                (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(self._folder / name)
