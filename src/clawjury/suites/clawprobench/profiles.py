"""Which of a suite's tasks to take: ClawProBench's profiles, and filters by id and by label."""

from collections.abc import Sequence
from dataclasses import replace

from clawjury.errors import InputError
from clawjury.suites.suite import Suite
from clawjury.v1.task_pb2 import Task

PROFILES = {
    "core": {"status": "active", "group": "intelligence", "core": "true"},
    "intelligence": {"status": "active", "group": "intelligence"},
    "coverage": {"status": "active", "group": "coverage"},
    "native": {"status": "active", "source": "openclaw_native"},
    "full": {"status": "active"},
}
_LISTS = ("tags", "surfaces")
_ALL = "all"


def choose(
    suite: Suite,
    profile: str | None = None,
    include: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    filters: Sequence[str] | None = None,
    *,
    default: str = "full",
) -> Suite:
    """A filter is LABEL=VALUE[,VALUE]. One on a label of the profile replaces that part of it.

    Tasks of other kinds are in every profile. `default` stands in for a profile unless it is empty or tasks
    are included by name.
    """
    wanted = dict(_split(suite, text) for text in filters or ())
    scenarios = [task for task in suite.tasks if task.HasField("scenario")]
    if profile and not (scenarios and profile in PROFILES):
        known = f"choose {', '.join(PROFILES)}" if scenarios else "profiles are for scenarios"
        raise InputError(f"{suite.name} has no profile {profile!r}; {known}")
    defaults = [] if suite.is_frozen else ["full"] if include else [default, "full"]
    filled = (PROFILES[name] for name in defaults if any(_fits(task, PROFILES[name]) for task in scenarios))
    parts = (PROFILES[profile] if profile else next(filled, {})) | wanted
    parts = {key: value for key, value in parts.items() if value != _ALL}
    wanted = {key: value for key, value in parts.items() if key in wanted}
    named = include if include and not profile else ()
    left_out = {task.id for task in suite.select(exclude).tasks} if exclude else set()
    chosen = [
        task.id
        for task in suite.select(include or ()).tasks
        if task.id not in left_out
        and _fits(task, parts if task.HasField("scenario") and task.id not in named else wanted)
    ]
    if not chosen:
        conditions = ", ".join(f"{key}={value}" for key, value in parts.items()) or "the exclusions"
        raise InputError(f"no task of {suite.name} is left after {conditions}")
    if len(scenarios) == len(suite.tasks) > len(chosen):
        name = next((name for name in PROFILES if PROFILES[name] == parts), "custom")
        suite = replace(suite, name=f"{suite.name}-{'custom' if include or exclude else name}")
    return suite.select(chosen)


def _split(suite: Suite, text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    key = "tags" if key == "tag" else key
    known = sorted({label for task in suite.tasks for label in task.labels})
    if key not in known or not value:
        raise InputError(f"{text!r} is no filter: write LABEL=VALUE, with one of {', '.join(known)}")
    return key, value


def _fits(task: Task, conditions: dict[str, str]) -> bool:
    def values(key: str) -> list[str]:
        label = task.labels.get(key, "")
        return label.split(",") if key in _LISTS else [label]

    return all(set(value.split(",")).intersection(values(key)) for key, value in conditions.items())
