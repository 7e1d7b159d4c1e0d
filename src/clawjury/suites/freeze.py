"""Freeze files: a named choice of tasks, each pinned by its digests."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from clawjury.digests import digest_of, task_bytes
from clawjury.errors import InputError
from clawjury.suites.suite import Suite, kind_of
from clawjury.v1.task_pb2 import Task

_NAME = r"^\w[\w.@+-]{0,99}$"
MAX_BYTES = 32 << 20
_HEAD_BYTES = 4096
_MAX_LISTED = 20


class _Pin(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    digest: str  # As in a job's plan. It covers the two below, which tell what has changed.
    content_digest: str
    checker_digest: str

    @classmethod
    def of(cls, task: Task) -> "_Pin":
        kind = kind_of(task)
        content = Task()
        content.CopyFrom(task)
        content.ClearField("kind")
        content.ClearField("solution_digest")
        return cls(
            id=task.id,
            digest=digest_of(task_bytes(task)),
            content_digest=digest_of(task_bytes(content)),
            checker_digest=digest_of(task_bytes(Task(**{kind: getattr(task, kind)}))),
        )

    def drift(self, task: Task | None) -> str | None:
        if task is None:
            return f"{self.id}: missing"
        if (now := self.of(task)) == self:
            return None
        parts = ["content"] * (now.content_digest != self.content_digest)
        parts += ["checker"] * (now.checker_digest != self.checker_digest)
        return f"{self.id}: its {' and '.join(parts) or 'reference solution'} changed"


class _Freeze(BaseModel):
    model_config = ConfigDict(extra="forbid")

    clawjury_freeze: Literal[1]
    name: str = Field(pattern=_NAME)
    source: str = Field(min_length=1)  # A suite's name, or a path from this file that starts with a dot.
    attempts: int = Field(ge=1)
    tasks: list[_Pin] = Field(min_length=1, fail_fast=True)


def is_freeze_file(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    with path.open("rb") as file:
        # Without the zero bytes, so that one saved as UTF-16 is found too.
        return b'"clawjury_freeze"' in file.read(_HEAD_BYTES).replace(b"\0", b"")


def write(suite: Suite, source: str, name: str, path: Path) -> None:
    if suite.is_frozen:
        raise InputError(f"{source} is frozen already; freeze the suite that it names")
    if not re.fullmatch(_NAME, name):
        raise InputError(
            f"{name!r} cannot name a frozen suite; give --name in letters, digits, dots and dashes"
        )
    if os.path.lexists(path):
        raise InputError(f"{path} exists; a holdout that changes needs a new name")
    if source != "demo" and (place := Path(source).expanduser()).exists():
        source = "./" + os.path.relpath(place.resolve(), path.resolve().parent)
    pins = list(map(_Pin.of, suite.tasks))
    frozen = _Freeze(clawjury_freeze=1, name=name, source=source, attempts=suite.attempts, tasks=pins)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(frozen.model_dump_json(indent=2).encode() + b"\n")


def load(path: Path, load_source: Callable[[str], Suite]) -> Suite:
    """Raises InputError if a pinned task is missing or has changed. Tasks added since are left out."""
    frozen = _read(path)
    is_relative = frozen.source.startswith(".")
    try:
        suite = load_source(
            os.path.join(path.resolve().parent, frozen.source) if is_relative else frozen.source
        )
    except InputError as error:
        raise InputError(f"{path}: its source cannot be loaded: {error}") from error
    tasks = {task.id: task for task in suite.tasks}
    if drifted := [problem for pin in frozen.tasks if (problem := pin.drift(tasks.get(pin.id)))]:
        heading = f"{path}: {len(drifted)} of {len(frozen.tasks)} tasks have drifted since they were frozen"
        raise InputError("\n".join([heading, *drifted[:_MAX_LISTED]]))
    pinned = suite.select([pin.id for pin in frozen.tasks])
    return replace(pinned, name=frozen.name, attempts=frozen.attempts, is_frozen=True)


def _read(path: Path) -> _Freeze:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than {MAX_BYTES >> 20} MB")
    try:
        return _Freeze.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(f"{path}: {place}: {problem['msg'].lower()}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
