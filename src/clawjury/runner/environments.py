"""The Python environments in which task code runs, by the name that a task gives."""

import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from clawjury.cache import build_python, building
from clawjury.digests import digest_of
from clawjury.errors import InputError

STANDARD = ""
"""clawjury's own Python, with pytest and PyYAML. It needs no download."""
CLAW_BENCH = "claw-bench"

VARIABLES = {
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    # Verifiers count bytecode as stray files.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    # A pool of threads for each core would count against the limits.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}
# The Python of each environment that is built. Its packages are pinned in NAME.txt beside this file.
_PYTHONS = {CLAW_BENCH: "3.12"}
# What an environment's tasks expect of the machine.
_PROGRAMS = {CLAW_BENCH: ("awk", "bc", "jq", "make", "sed", "sqlite3")}


@dataclass(frozen=True)
class Environment:
    prefix: Path
    python: Path


def is_known(name: str) -> bool:
    return name == STANDARD or name in _PYTHONS


def missing_programs(name: str) -> list[str]:
    return [program for program in _PROGRAMS.get(name, ()) if not shutil.which(program)]


@cache
def prepare(name: str) -> Environment:
    """Find an environment, and build it in the user's cache if this is its first use."""
    if name == STANDARD:
        return Environment(Path(sys.prefix), Path(sys.executable))
    if not is_known(name):
        raise InputError(f"no environment is named {name!r}")
    pins, python = Path(__file__).with_name(f"{name}.txt"), _PYTHONS[name]
    version = digest_of(python.encode() + pins.read_bytes())[:12]
    prefix = (platformdirs.user_cache_path("clawjury") / "environments").resolve() / f"{name}-{version}"
    built, finished = Environment(prefix, prefix / "bin" / "python"), prefix / "finished"
    with building(prefix):
        if not (finished.exists() and built.python.exists()):
            print(f"Building the {name} environment, once, in {prefix}", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            failure = f"cannot build the {name} environment, which needs Python {python} and a package index"
            # pyenv's shims hide every version but the selected one.
            pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
            build_python(
                failure, prefix, python, ["-r", pins], *sorted(pyenv.glob(f"versions/{python}.*/bin"))
            )
            finished.touch()
    return built
