"""Finds a Node.js that is recent enough for a runtime."""

import operator
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_COMPARISONS = {">=": operator.ge, "<": operator.lt}


class Node(NamedTuple):
    program: Path
    version: str

    @property
    def mounts(self) -> list[Path]:
        """Not its whole prefix, which may be `~/.local`."""
        libraries = self.program.parent.parent / "lib"
        return [self.program, *([libraries] if libraries.is_dir() else [])]


def satisfies(version: str, wanted: str) -> bool:
    return any(
        all(
            _COMPARISONS[sign](_numbers(version), _numbers(bound))
            for sign, bound in re.findall(r"(>=|<)([\d.]+)", choice)
        )
        for choice in wanted.split("|")
    )


def find_node(wanted: str, *folders: Path) -> Node | None:
    """The first that fits, from `folders` and then from the PATH."""
    return next((node for node in _nodes(folders) if satisfies(node.version, wanted)), None)


def _nodes(folders: tuple[Path, ...]) -> Iterator[Node]:
    for folder in (*map(str, folders), *os.get_exec_path()):
        if found := shutil.which("node", path=folder):
            # Asked, because a version manager's shim would not run in the sandbox.
            question = "process.versions.node + ' ' + process.execPath"
            done = subprocess.run([found, "-p", question], capture_output=True, cwd="/", check=False)
            if not done.returncode:
                version, _, program = os.fsdecode(done.stdout).strip().partition(" ")
                yield Node(Path(program), version)


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
