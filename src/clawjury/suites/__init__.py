"""Loads a suite of any format into `Task` messages."""

from pathlib import Path

from clawjury import demo
from clawjury.errors import InputError
from clawjury.suites import clawbench
from clawjury.suites.suite import Suite

__all__ = ["Suite", "load_suite"]

# Each returns None for a path that holds no task of its format.
_FORMATS = (clawbench.load,)


def load_suite(source: str) -> Suite:
    """Load `demo`, a task or a folder of tasks. Every broken task is named in one InputError."""
    path = demo.SUITE if source == "demo" else Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{source}: no such file or folder, and no suite has that name")
    for load in _FORMATS:
        if suite := load(path):
            if source == "demo":
                suite.name = source
            # A checkout's history holds its answers too.
            real = path.resolve()
            suite.hidden_paths |= {
                git for folder in (real, *real.parents) if (git := folder / ".git").exists()
            }
            return suite
    raise InputError(f"{source}: holds no task (a browser task is a folder with a task.json)")
