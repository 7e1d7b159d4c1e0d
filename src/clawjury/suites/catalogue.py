"""The public suites that have a name, and their pinned copies in the user's cache."""

import http.client
import os
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from clawjury import archive
from clawjury.digests import digest_of, digest_of_file
from clawjury.errors import InputError, MachineError

# Takes the bytes so far, and the total if the server names one.
Progress = Callable[[int, int | None], None]


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str
    about: str
    origin: str  # A repository on GitHub as OWNER/NAME, or a package's name.
    version: str  # A commit, or the package's version.
    # Of the files, not of their archive, whose bytes GitHub does not keep the same.
    digest: str
    tasks: str = "."  # The folder that the name stands for.
    # For a wheel, the members to take. No other member is read.
    members: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # Large files that no task needs. They are neither checked nor kept.

    @property
    def folder(self) -> Path:
        return platformdirs.user_cache_path("clawjury") / "suites" / f"{self.name}-{self.version[:12]}"


ENTRIES = {
    entry.name: entry
    for entry in (
        Entry(
            "clawbench",
            "browser",
            "ClawBench: everyday tasks on live sites, as clawbench/v1, clawbench/v2 and clawbench/v1-lite",
            "clawbench-eval",
            "0.11.0",
            "97afa920982f2125ea41380e3b3292d6bef07d8fe071c644680c7a48b6ec94a8",
            tasks="_bundled/test-cases",
            # The wheel also ships the password of a shared mail account, in _bundled/.env.
            members=("_bundled/test-cases/", "runtime/shared/alex_green_personal_info.json"),
        ),
        Entry(
            "claw-bench",
            "workspace",
            "claw-bench: 319 tasks on files, each with a pytest verifier",
            "claw-bench/claw-bench",
            "1fc25add8fe77aa498d58fb564ea91a87307da76",
            "84a844971d0938f8feae1a994dbaf83999462f4e7d4f29b6c48fcfec7afb9193",
        ),
        Entry(
            "clawprobench",
            "scenario",
            "ClawProBench: 102 scenarios, scored on outcome, process and safety",
            "suyoumo/OpenClawProBench",
            "472d1358313dbc0742323fb63b5af55762e84ba0",
            "fa67c5d723ab793022a82b88061153c0563c692d9a1420bfea385683a0564b84",
            unused=("datasets/tool_use_09_capability_boundary/fixtures/large_file.txt",),
        ),
    )
}


def locate(source: str) -> Path | None:
    """The folder of `NAME` or `NAME/FOLDER`. None if no suite has that name."""
    name, _, below = source.partition("/")
    if not (entry := ENTRIES.get(name)):
        return None
    if not entry.folder.is_dir():
        raise InputError(f"{name} is not on this machine yet: run `clawjury suite add {name}`")
    return entry.folder / entry.tasks / below


def add(entry: Entry, source: str | None, progress: Progress) -> None:
    """Fetch, check and keep a suite. `source` is a file or a URL with the same archive."""
    entry.folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.folder.parent, prefix=".") as name:
        draft = Path(name)
        if not source and not entry.members:
            source = f"https://github.com/{entry.origin}/archive/{entry.version}.tar.gz"
        if not source:
            file = _download_wheel(entry, draft)
        elif source.startswith(("http://", "https://")):
            _download(source, file := draft / "download", progress)
        else:
            file = Path(source)
        try:
            root = _unpack(entry, file, draft / "files")
            for unused in entry.unused:
                (root / unused).unlink(missing_ok=True)
            if (found := digest_of_tree(root)) != entry.digest:
                raise InputError(f"its files have the digest {found}, not the pinned {entry.digest}")
        except (InputError, zipfile.BadZipFile) as error:
            raise InputError(f"{source or file.name}: not {entry.name} {entry.version}: {error}") from error
        # Another `suite add` may have finished meanwhile, with the same files.
        if not entry.folder.is_dir():
            root.rename(entry.folder)


def digest_of_tree(root: Path) -> str:
    names = sorted(str(path.relative_to(root)) for path in root.rglob("*") if path.is_file())
    return digest_of(os.fsencode("".join(f"{digest_of_file(root / name)}  {name}\n" for name in names)))


def _download(url: str, file: Path, progress: Progress) -> None:
    try:
        with urllib.request.urlopen(url, timeout=60) as response, file.open("wb") as out:
            total = response.length
            while data := response.read(1 << 16):
                if max(out.tell(), total or 0) > archive.MAX_BYTES:
                    raise InputError(f"{url}: larger than {archive.MAX_BYTES >> 20} MB")
                out.write(data)
                progress(out.tell(), total)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise MachineError(f"cannot download {url}: {error}. --from takes a copy or a mirror") from error


def _download_wheel(entry: Entry, folder: Path) -> Path:
    """With pip, which knows the user's package index and shows its own progress."""
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--disable-pip-version-check"]
    requirement = f"{entry.origin}=={entry.version}"
    command = [sys.executable, "-P", "-m", "pip", "download", *options, f"--dest={folder}", requirement]
    if subprocess.run(command, stdout=sys.stderr, check=False).returncode:
        raise MachineError(f"pip cannot download {requirement}. --from takes a copy of the wheel")
    return next(folder.glob("*.whl"))


def _unpack(entry: Entry, file: Path, folder: Path) -> Path:
    """Returns the one folder in which either kind of archive keeps all that is taken."""
    folder.mkdir()
    with file.open("rb") as packed:
        if entry.members:
            archive.unpack_zip(packed, folder, lambda name: name.partition("/")[2].startswith(entry.members))
        else:
            archive.unpack(packed, folder)
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder
