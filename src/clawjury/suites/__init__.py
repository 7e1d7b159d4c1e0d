"""Loads a suite of any format into `Task` messages."""

from collections import Counter
from importlib import import_module
from pathlib import Path

from clawjury import demo
from clawjury.errors import InputError
from clawjury.suites.suite import Suite

__all__ = ["Suite", "load_suite"]

# Each is a module whose `load(path)` returns None for a path that holds no task of its format.
# They are imported late, since the services need only `Suite`.
_FORMATS = ("clawbench", "workspace", "workspace_parquet", "clawprobench")


def load_suite(source: str) -> Suite:
    """Load a named suite, a task, a folder of tasks or a freeze file. One InputError names every bad task."""
    from clawjury.suites import freeze

    path = Path(source).expanduser()
    return freeze.load(path, _load_tasks) if freeze.is_freeze_file(path) else _load_tasks(source)


def _load_tasks(source: str) -> Suite:
    from clawjury.suites import catalogue

    path = Path(source).expanduser()
    named = demo.SUITE if source == "demo" else None if path.exists() else catalogue.locate(source)
    path = named or path
    if not path.exists():
        raise InputError(f"{source}: no such file or folder, and no suite has that name")
    found = [suite for name in _FORMATS if (suite := import_module(f"{__name__}.{name}").load(path))]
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
