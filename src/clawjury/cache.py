"""What is built once, in the user's cache."""

import fcntl
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from clawjury.errors import MachineError


@contextmanager
def building(prefix: Path) -> Iterator[None]:
    """Waits for any other process that builds this folder, and keeps the next one out."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def build_python(
    failure: str, prefix: Path, version: str, wanted: Sequence[str | Path], *first: Path
) -> list[str]:
    """Make a virtual environment and list its packages. uv takes an installed Python, or downloads one."""
    from uv import find_uv_bin

    uv, python = find_uv_bin(), prefix / "bin" / "python"
    run_installer(failure, [uv, "venv", "--no-project", "--python", version, prefix], *first)
    # Copies, so that a change to uv's cache cannot change a score.
    options = ["--link-mode=copy", "--compile-bytecode"]
    run_installer(failure, [uv, "pip", "install", "--python", python, *options, *wanted])
    return run_installer(failure, [uv, "pip", "freeze", "--python", python]).split()


def run_installer(failure: str, command: Sequence[str | Path], *first: Path) -> str:
    """`failure` begins the message of an error. `first` goes before the PATH."""
    # A package's install script may run, and a server has its token and its store's keys in these.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("CLAWJURY_", "AWS_"))
    }
    environment["PATH"] = os.pathsep.join([*map(str, first), *os.get_exec_path()])
    try:
        done = subprocess.run(
            command, env=environment, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
    except OSError as error:
        raise MachineError(f"{failure}: {error}") from error
    if done.returncode:
        raise MachineError(f"{failure}: {(done.stderr or done.stdout).strip()[-600:]}")
    return done.stdout
