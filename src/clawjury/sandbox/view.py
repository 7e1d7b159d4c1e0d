"""What a sandbox sees of this machine's files."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

_SYSTEM_FOLDERS = ("/usr", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc holds the machine's secrets, and the user may be root.
_SYSTEM_SETTINGS = (
    "alternatives", "fonts", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "mime.types",
    "os-release", "protocols", "services", "ssl/certs", "ssl/openssl.cnf", "pki/ca-trust", "timezone",
)  # fmt: skip
INTERPRETER = Path(sys.executable).resolve()


def with_interpreters(mounts: Iterable[Path]) -> list[Path]:
    """Add the Python that each mounted virtual environment links to, without which it would not run."""
    found = []
    for mount in mounts:
        found.append(mount)
        for environment in (mount, mount / ".venv", mount / "venv"):
            link = environment / "bin" / "python"
            if os.path.exists(environment / "pyvenv.cfg"):
                while link.is_symlink() and link.exists():
                    link = Path(os.path.normpath(link.parent / link.readlink()))
                    if not link.is_relative_to(mount):
                        prefix = link.parent.parent
                        found.append(prefix if link == link.resolve() and len(prefix.parts) > 2 else link)
    return found


class View:
    """The system's folders and some mounts, read-only and at their own paths, less the hidden paths."""

    def __init__(self, mounts: Iterable[Path] = (), hidden: Iterable[Path] = ()) -> None:
        system = [Path(name) for name in _SYSTEM_FOLDERS] + [Path("/etc", name) for name in _SYSTEM_SETTINGS]
        system += [Path("/var/cache/fontconfig"), Path(sys.base_prefix).resolve()]
        self._links = [path for path in system if path.parent == Path("/") and path.is_symlink()]
        self._shown = {path for path in system if path.exists() and path not in self._links}
        self._shown |= {
            path for path in with_interpreters(mounts) if not any(map(path.is_relative_to, self._links))
        }
        self._hidden = {Path(os.path.realpath(path)) for path in hidden if os.path.exists(path)}
        self.covered: set[Path] = set()  # The hidden paths that would be visible otherwise.
        self.covers: list[str] = []  # Where an empty folder in memory hides one of them.
        self.arguments = list(self._arguments())

    @cached_property
    def search_path(self) -> str:
        """The user's PATH, less what the sandbox cannot see."""
        folders = [*os.get_exec_path(), "/usr/local/bin", "/usr/bin", "/bin"]
        visible = (
            name for name in folders if any(map(Path(name).is_relative_to, [*self._shown, *self._links]))
        )
        return os.pathsep.join(dict.fromkeys(visible))

    def _arguments(self) -> Iterator[str]:
        for link in self._links:
            yield from ("--symlink", os.readlink(link), str(link))
        sources = {path: path.resolve() for path in self._shown}
        # Mounting a suite's own folder shows it, less the tasks in it.
        containers = {parent for path in self._hidden for parent in path.parents}
        covered = {
            place / path.relative_to(source): path
            for place, source in sources.items()
            for path in self._hidden
            if path.is_relative_to(source) and not (path == source and path in containers)
        }
        self.covered.update(covered.values())
        is_shown: dict[Path, bool] = {}
        for place in sorted(sources.keys() | covered.keys()):
            above = next((is_shown[parent] for parent in place.parents if parent in is_shown), False)
            is_shown[place] = place not in covered
            if is_shown[place] and not above:
                yield from ("--ro-bind", str(sources[place]), str(place))
            elif above and not is_shown[place]:
                is_folder = covered[place].is_dir()
                self.covers += [str(place)] * is_folder
                yield from (*(("--tmpfs",) if is_folder else ("--ro-bind", os.devnull)), str(place))
