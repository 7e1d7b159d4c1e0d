"""Reads the files of one run of a trial, which may be unfinished, damaged or a stranger's."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

MAX_LOG_BYTES = 32 << 20
MAX_OUTPUT_BYTES = 20_000
# What a browser may be told that a file is. Any other file is plain text.
MEDIA_TYPES = {".mp4": "video/mp4", ".png": "image/png", ".tar": "application/x-tar"}
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


def is_inside(root: Path, name: str) -> bool:
    """Whether `name` is below a resolved folder, with no link or `..` on the way."""
    path = f"{root}/{name}"
    return "\0" not in name and os.path.realpath(path) == path


class Evidence:
    def __init__(self, root: Path, folder: str) -> None:
        self.folder = folder  # Relative to the job.
        self.path = root / folder
        self.notes: list[str] = []  # What was cut or could not be read, for people.
        # Only names from this walk are opened, so a link in a job shows nothing outside it.
        is_there = is_inside(root, folder) and self.path.is_dir()
        self.sizes = dict(sorted(_plain_files(str(self.path), ""))) if is_there else {}

    def names(self, *, screenshots: bool) -> list[str]:
        return [name for name in self.sizes if name.startswith("data/screenshots/") == screenshots]

    def lines(self, name: str, read: Callable[[Any], Iterable[T]]) -> Iterator[T]:
        """What `read` makes of each line of JSON."""
        if not self.sizes.get(name):
            return
        with (self.path / name).open("rb") as file:
            lines = file.read(min(self.sizes[name], MAX_LOG_BYTES)).splitlines()
        if self.sizes[name] > MAX_LOG_BYTES:
            lines.pop()
            self.notes.append(f"Only the first {MAX_LOG_BYTES >> 20} MB of {name} are shown.")
        unread = 0
        for line in lines:
            try:
                yield from read(json.loads(line))
            except _MALFORMED:
                unread += 1
        if unread:
            self.notes.append(f"{unread:,} line(s) of {name} could not be read.")

    def whole(self, name: str, read: Callable[[bytes], T]) -> T | None:
        if not self.sizes.get(name):
            return None
        if self.sizes[name] > MAX_LOG_BYTES:
            self.notes.append(f"{name} is not shown: it is larger than {MAX_LOG_BYTES >> 20} MB.")
            return None
        try:
            return read((self.path / name).read_bytes())
        except _MALFORMED:
            self.notes.append(f"{name} could not be read.")
            return None

    def tail(self, name: str) -> str:
        if not self.sizes.get(name):
            return ""
        with (self.path / name).open("rb") as file:
            skipped = file.seek(max(0, self.sizes[name] - MAX_OUTPUT_BYTES))
            text = file.read(MAX_OUTPUT_BYTES).decode(errors="replace")
        return f"[the first {skipped:,} bytes are left out]\n{text}" if skipped else text


def _plain_files(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _plain_files(entry.path, f"{prefix}{entry.name}/")
            # A draft of the job store may be gone before it is measured.
            elif entry.is_file(follow_symlinks=False) and not entry.name.endswith(".draft"):
                yield prefix + entry.name, entry.stat().st_size
