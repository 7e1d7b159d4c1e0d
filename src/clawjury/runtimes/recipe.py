"""What a recipe is told, and what it answers. Nothing here touches the machine."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from clawjury.v1.task_pb2 import TaskKind

COMPLETIONS, RESPONSES, MESSAGES = "openai-completions", "openai-responses", "anthropic-messages"
BROWSER = TaskKind.TASK_KIND_BROWSER
FOLDER_KINDS = frozenset({TaskKind.TASK_KIND_WORKSPACE, TaskKind.TASK_KIND_SCENARIO})


@dataclass(frozen=True)
class Needs:
    """What has to be installed, each package at an exact version."""

    npm: Sequence[str] = ()
    node: str = ">=20"  # As conda writes it: `,` for and, `|` for or.
    scripts: Sequence[str] = ()  # The only npm packages whose install scripts run.
    executables: Sequence[str] = ()  # Files in `node_modules` that a script would have made executable.
    pypi: Sequence[str] = ()
    python: str = ">=3.11"
    program: Path | None = None  # One that the user has already.


@dataclass(frozen=True)
class Installed:
    """A runtime on this machine. The sandbox has to show its `mounts`."""

    prefix: Path
    digest: str  # Of every package and version in it.
    mounts: Sequence[Path]
    node: Path | None = None

    @property
    def python(self) -> Path:
        return self.prefix / "venv" / "bin" / "python"

    @property
    def modules(self) -> Path:
        return self.prefix / "node_modules"


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One trial, as seen from inside its sandbox."""

    kind: TaskKind.ValueType
    instruction_file: str
    workspace: str
    cdp_url: str = ""
    model: str
    api_type: str
    base_url: str  # The model gateway, without `/v1`.
    token: str = field(repr=False)
    time_limit: float  # In seconds.
    labels: Mapping[str, str] = field(default_factory=dict)

    @property
    def openai_url(self) -> str:
        return f"{self.base_url}/v1"

    @property
    def sdk_url(self) -> str:
        """The base URL for the official SDK of the model's API. Anthropic's adds `/v1` itself."""
        return self.base_url if self.api_type == MESSAGES else self.openai_url


@dataclass(frozen=True)
class Launch:
    """A command for the sandbox. The keys of `files`, and `state`, are paths inside."""

    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    state: str = ""  # A writable folder that starts empty, and that the probe has to see again.


@dataclass(frozen=True)
class Recipe(ABC):
    """How to install one runtime, and to start it on a trial."""

    version: str = ""

    name: ClassVar[str]
    kinds: ClassVar[frozenset[TaskKind.ValueType]] = FOLDER_KINDS | {BROWSER}
    apis: ClassVar[Sequence[str]] = (COMPLETIONS, RESPONSES, MESSAGES)
    # To OpenClaw's names, which checkers expect.
    tool_names: ClassVar[Mapping[str, str]] = {}
    native: ClassVar[bool] = False  # Whether it has OpenClaw's surfaces.

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @abstractmethod
    def launch(self, installed: Installed, setting: Setting) -> Launch:
        """The agent's turn."""

    def probe(self, installed: Installed, setting: Setting) -> Launch | None:
        """What to run after the turn, in a fresh sandbox. It prints the trace's `audit_state`."""
        return None
