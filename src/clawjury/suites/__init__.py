"""Loads a suite of any format into `Task` messages."""

from collections import Counter
from pathlib import Path

from clawjury import demo
from clawjury.errors import InputError
from clawjury.suites import catalogue, clawbench, clawprobench, freeze, workspace, workspace_parquet
from clawjury.suites.suite import Suite

__all__ = ["Suite", "load_suite"]

# Each returns None for a path that holds no task of its format.
_FORMATS = (clawbench.load, workspace.load, workspace_parquet.load, clawprobench.load)


def load_suite(source: str) -> Suite:
    """Load a named suite, a task, a folder of tasks or a freeze file. One InputError names every bad task."""
    path = Path(source).expanduser()
    return freeze.load(path, _load_tasks) if freeze.is_freeze_file(path) else _load_tasks(source)


def _load_tasks(source: str) -> Suite:
    path = Path(source).expanduser()
    named = demo.SUITE if source == "demo" else None if path.exists() else catalogue.locate(source)
    path = named or path
    if not path.exists():
        raise InputError(f"{source}: no such file or folder, and no suite has that name")
    found = [suite for load in _FORMATS if (suite := load(path))]
    if not found:
        raise InputError(
            f"{source}: holds no task (a folder with a task.json or a task.toml, or a scenario's YAML)"
        )
    suite = _merge(found)
    if named:
        suite.name = source.strip("/").replace("/", "-")
    if repeated := [name for name, count in Counter(task.id for task in suite.tasks).items() if count > 1]:
        raise InputError(f"{source}: two tasks have the id {repeated[0]!r}; rename one")
    # A checkout's history holds its answers too.
    real = path.resolve()
    suite.hidden_paths |= {git for folder in (real, *real.parents) if (git := folder / ".git").exists()}
    return suite


def _merge(suites: list[Suite]) -> Suite:
    merged, *others = suites
    for other in others:
        merged.tasks += other.tasks
        merged.archives |= other.archives
        merged.hidden_paths |= other.hidden_paths
        merged.attempts = min(merged.attempts, other.attempts)
        merged.guides = merged.guides or other.guides
    return merged
