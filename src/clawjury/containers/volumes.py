"""The files of a box, as its porter sees them."""

import os
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from clawjury import archive


class Volumes:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._carried: dict[Path, tuple[int, int]] = {}

    def put(self, volume: int, packed: IO[bytes]) -> None:
        folder = self._root / str(volume)
        with tarfile.open(fileobj=packed, mode="r|") as tar:
            # The caller made the archive, and this container is all that it could harm.
            tar.extractall(folder, filter="fully_trusted")
            for member in filter(tarfile.TarInfo.isfile, tar.getmembers()):
                self._is_new(folder / member.name)

    def get(self, volume: int, names: Sequence[str], only_new: bool, out: IO[bytes]) -> bool:
        """False if a limit cut it."""
        folder = self._root / str(volume)
        if not names and not only_new:
            return archive.pack_workspace(folder, out, exact=True)
        files = {path for name in names or ["."] for path in _files(folder / name)}
        # A link must not make this process hand out its own files.
        inside = (path for path in files if path.resolve().is_relative_to(folder))
        wanted = (path for path in inside if self._is_new(path) or not only_new)
        out.write(archive.pack({str(path.relative_to(folder)): path for path in wanted}))
        return True

    def _is_new(self, path: Path) -> bool:
        status, before = path.stat(), self._carried.get(path)
        self._carried[path] = status.st_mtime_ns, status.st_size
        return self._carried[path] != before


def _files(path: Path) -> Iterator[Path]:
    below = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    # Chromium renames a download when it is whole.
    return (file for file in (path, *below) if file.is_file() and file.suffix != ".crdownload")
