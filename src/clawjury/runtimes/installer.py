"""Installs what a recipe needs into an environment of its own, in the user's cache."""

import json
import os
import shutil
import sys
from pathlib import Path

import platformdirs

from clawjury.cache import build_python, building, run_installer
from clawjury.digests import digest_of, digest_of_file
from clawjury.errors import InputError, MachineError
from clawjury.runtimes.node import Node, find_node
from clawjury.runtimes.recipe import Installed, Needs, Recipe

# Lists what was resolved. Written last, so an environment without it is unfinished.
PACKAGES = "packages.txt"


def install(recipe: Recipe) -> Installed:
    """Blocks. Only the first use of a version needs the network."""
    needs = recipe.needs
    if needs.program:
        if not (needs.program.is_file() and os.access(needs.program, os.X_OK)):
            raise InputError(f"{needs.program} is not an executable file")
        return Installed(needs.program.parent, digest_of_file(needs.program), [needs.program])
    label = f"{recipe.name} {recipe.version}"
    node = _node(label, needs.node) if needs.npm else None
    prefix = _cache() / f"{recipe.name}-{recipe.version}-{digest_of(repr(needs).encode())[:12]}"
    python, listing = prefix / "venv" / "bin" / "python", prefix / PACKAGES
    with building(prefix):
        # The Python that an environment links to may have been removed since.
        if not listing.exists() or (needs.pypi and not python.exists()):
            print(f"Installing {label}, once, in {prefix}", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            packages = _from_npm(label, needs, prefix, node) if node else []
            packages += _from_pypi(label, needs, python) if needs.pypi else []
            (draft := prefix / "draft").write_text("".join(f"{line}\n" for line in sorted(set(packages))))
            draft.replace(listing)
    mounts = [prefix, *(node.mounts if node else [])]
    return Installed(prefix, digest_of_file(listing), mounts, node.program if node else None)


def _cache() -> Path:
    return platformdirs.user_cache_path("clawjury").resolve() / "runtimes"


def _node(label: str, wanted: str) -> Node:
    """The user's own if it fits, and else conda-forge's."""
    prefix = _cache() / f"node-{digest_of(wanted.encode())[:12]}"
    finished = prefix / "finished"
    with building(prefix):
        node = find_node(wanted, *([prefix / "bin"] if finished.exists() else []))
        if not node and (
            conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), "")
        ):
            print(f"Installing Node.js, once, in {prefix}", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            create = ["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
            run_installer(
                f"cannot install Node.js for {label}", [conda, *create, "--prefix", prefix, f"nodejs{wanted}"]
            )
            finished.touch()
            node = find_node(wanted, prefix / "bin")
    if not node:
        versions = wanted.replace(",", " and ").replace("|", ", or ")
        raise MachineError(
            f"{label} needs Node.js {versions}: put that on the PATH, or micromamba, which can fetch it"
        )
    return node


def _from_npm(label: str, needs: Needs, prefix: Path, node: Node) -> list[str]:
    first = node.program.parent
    npm = shutil.which("npm", path=first) or "npm"
    options: list[str | Path] = ["--prefix", prefix, "--no-audit", "--no-fund", "--no-update-notifier"]
    run_installer(
        f"cannot install {label}",
        [npm, "install", *options, "--ignore-scripts", "--package-lock", *needs.npm],
        first,
    )
    if needs.scripts:
        run_installer(f"cannot install {label}", [npm, "rebuild", *options, *needs.scripts], first)
    for name in needs.executables:
        (prefix / "node_modules" / name).chmod(0o755)
    resolved = json.loads((prefix / "package-lock.json").read_bytes())["packages"]
    return [
        f"npm {place.rpartition('node_modules/')[2]}@{package['version']}"
        for place, package in resolved.items()
        if place and (prefix / place).exists()
    ]


def _from_pypi(label: str, needs: Needs, python: Path) -> list[str]:
    # Wheels only: building a package runs its code.
    wanted, first = ["--only-binary=:all:", *needs.pypi], Path(sys.executable).resolve().parent
    packages = build_python(f"cannot install {label}", python.parent.parent, needs.python, wanted, first)
    return [f"pypi {line}" for line in packages]
