"""A job's agent: what its sandbox shows, what it runs, and which tasks it can take."""

import importlib.util
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clawjury import __version__
from clawjury.errors import InputError
from clawjury.runtimes import Installed, Launch, Recipe, Setting
from clawjury.sandbox import WORKSPACE
from clawjury.spec import BASIC, HARNESSED, HUMAN, ORACLE, RANDOM
from clawjury.suites.suite import kind_number, kind_of
from clawjury.v1.job_pb2 import AgentSpec
from clawjury.v1.task_pb2 import Task

SOLUTION = "/run/clawjury/solution"
_MODULES = {BASIC: "clawjury.agents.basic", RANDOM: "clawjury.agents.random_agent"}


@dataclass(frozen=True)
class Agent:
    spec: AgentSpec
    runtime: tuple[Recipe, Installed] | None
    python: Path | None = None  # clawjury's own, if the agent runs in an image.

    def __post_init__(self) -> None:
        if self.runtime and self.spec.digest not in ("", self.digest):
            raise InputError(
                f"the installed {self.name} is not the one that the job declares: start a new job"
            )

    @property
    def name(self) -> str:
        return self.runtime[0].name if self.runtime else self.spec.name or "command"

    @property
    def version(self) -> str:
        if self.runtime:
            return self.runtime[0].version
        return __version__ if self.spec.name not in ("", *HARNESSED) else ""

    @property
    def digest(self) -> str:
        return self.runtime[1].digest if self.runtime else ""

    @property
    def tool_names(self) -> Mapping[str, str]:
        return self.runtime[0].tool_names if self.runtime else {}

    @property
    def is_ours(self) -> bool:
        """Whether clawjury starts it, so that a failure to reach the model at all is clawjury's."""
        return bool(self.runtime) or self.spec.name == BASIC

    @cached_property
    def mounts(self) -> list[Path]:
        own = list(self.runtime[1].mounts) if self.runtime else []
        if self.spec.name in (ORACLE, *_MODULES):
            own += [Path(sys.prefix), *self._packages()]
        return [*map(Path, self.spec.mounts), *map(Path, filter(None, [self.spec.setup_folder])), *own]

    def why_not(self, task: Task) -> str | None:
        if self.spec.HasField("submission"):
            return "files cannot score a browser task" if task.HasField("browser") else None
        if self.spec.name == HUMAN and not task.HasField("browser"):
            return "a person takes browser tasks only"
        if task.HasField("scenario") and not (self.runtime and self.runtime[0].native):
            # It brings pydantic, which a job of another kind need not wait for.
            from clawjury.scenarios import NEEDS_OPENCLAW, is_native

            if is_native(task):
                return NEEDS_OPENCLAW
        if self.runtime and kind_number(task) not in self.runtime[0].kinds:
            return f"{self.name} cannot take a {kind_of(task)} task"
        if self.spec.name == ORACLE and not task.solution_digest:
            return "the task has no reference solution"
        return None

    def launch(self, setting: Setting, solution: Path) -> Launch:
        if self.runtime:
            return self.runtime[0].launch(self.runtime[1], setting)
        if self.spec.name not in (ORACLE, *_MODULES):
            return Launch(["/bin/sh", "-c", self.spec.command or "true"])
        if self.spec.name == ORACLE and not (solution / "solve.py").exists():
            return Launch(["bash", f"{SOLUTION}/solve.sh", WORKSPACE])
        program = (
            [f"{SOLUTION}/solve.py"] if self.spec.name == ORACLE else ["-P", "-m", _MODULES[self.spec.name]]
        )
        if self.python:
            return Launch([str(self.python), *program])
        # A virtual environment finds its own packages, and PYTHONPATH would leak into the agent's commands.
        outside = [str(folder) for folder in self._packages() if sys.prefix == sys.base_prefix]
        return Launch([sys.executable, *program], {"PYTHONPATH": ":".join(outside)} if outside else {})

    def probe(self, setting: Setting) -> Launch | None:
        return self.runtime[0].probe(self.runtime[1], setting) if self.runtime else None

    def _packages(self) -> list[Path]:
        """Where the packages lie that clawjury's own agents import."""
        found = map(importlib.util.find_spec, ["playwright", *["clawjury"] * (self.spec.name != ORACLE)])
        return [Path(spec.origin).parent.parent for spec in found if spec and spec.origin]
