"""Files that are read again when they change, as a mounted Secret does."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from clawjury.errors import InputError

T = TypeVar("T")
_log = logging.getLogger(__name__)


class Watched(Generic[T]):
    """`read` raises InputError. After the first time, that is logged and the last good value stays."""

    def __init__(self, read: Callable[..., T], *paths: Path) -> None:
        self._read, self._paths = read, paths
        self._stamp = self._look()
        self._value = read(*paths)

    def __call__(self) -> T:
        if (stamp := self._look()) != self._stamp:
            self._stamp = stamp
            try:
                self._value = self._read(*self._paths)
            except InputError as error:
                _log.error("%s; what it held before stays in use", error)
        return self._value

    def _look(self) -> object:
        try:
            return [(s.st_ino, s.st_ctime_ns, s.st_size) for s in map(os.stat, self._paths)]
        except OSError:
            return None
