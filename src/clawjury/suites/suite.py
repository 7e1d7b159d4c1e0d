"""What every suite format yields."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from clawjury.digests import digest_of
from clawjury.errors import InputError
from clawjury.v1.task_pb2 import Task, TaskKind


@dataclass
class Suite:
    name: str
    tasks: list[Task] = field(default_factory=list)
    archives: dict[str, bytes] = field(default_factory=dict)  # By digest.
    hidden_paths: set[Path] = field(default_factory=set)  # Where answers lie on this machine.
    attempts: int = 1  # Trials for each task, unless the user says otherwise.
    guides: Path | None = None  # The curated skill guides, in a folder for each domain.
    is_frozen: bool = False  # A freeze file chose the tasks, so no default profile narrows them.

    def add_archive(self, archive: bytes) -> str:
        digest = digest_of(archive)
        self.archives[digest] = archive
        return digest

    def select(self, globs: Sequence[str]) -> "Suite":
        """The tasks whose id matches any glob, or all of them if there is none."""
        if not globs:
            return self
        ids, chosen = [task.id for task in self.tasks], set()
        for glob in globs:
            matched = [glob] if glob in ids else fnmatch.filter(ids, glob)
            if not matched:
                raise InputError(f"no task of {self.name} matches {glob!r}; its ids look like {ids[0]!r}")
            chosen.update(matched)
        tasks = [task for task in self.tasks if task.id in chosen]
        archives = {digest: self.archives[digest] for task in tasks for digest in archive_digests(task)}
        # A holdout's name must stand for all of its tasks.
        name = f"{self.name}-part" if self.is_frozen and len(tasks) < len(ids) else self.name
        return replace(self, name=name, tasks=tasks, archives=archives)


def archive_digests(task: Task) -> list[str]:
    named = [task.seed_digest, task.setup_digest, task.solution_digest]
    named += [task.workspace.code_digest, task.scenario.code_digest]
    return [digest for digest in named if digest]


def kind_of(task: Task) -> str:
    return task.WhichOneof("kind") or "unspecified"


def kind_number(task: Task) -> TaskKind.ValueType:
    return TaskKind.Value(f"TASK_KIND_{kind_of(task).upper()}")


def is_unguarded(task: Task) -> bool:
    return task.HasField("browser") and not task.browser.HasField("rule")
