"""A scenario's YAML file."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from clawjury.archive import is_relative_name
from clawjury.errors import InputError
from clawjury.scenarios import DIFFICULTY_WEIGHTS, DIMENSION_WEIGHTS, NATIVE, Model, Scoring

MAX_BYTES = 1 << 20  # Of the file, and again of its text with every alias written out.
MAX_DEPTH = 32
_LOADER = yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader
_SURFACES = (
    "calendar", "gmail", "contacts", "message", "directory", "memory", "browser", "feishu", "task",
    "bitable", "wiki", "sheet", "im",
)  # fmt: skip
_CHOICES = {
    "dimension": tuple(DIMENSION_WEIGHTS),
    "difficulty": tuple(DIFFICULTY_WEIGHTS),
    "benchmark_group": ("intelligence", "coverage"),
    "benchmark_status": ("active", "incubating"),
    "signal_source": ("workspace_live", NATIVE, "replay"),
}


class WorkspaceFile(Model):
    source: str = ""
    dest: str = ""
    path: str = ""
    content: Annotated[str, BeforeValidator(str)] | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.source and not (self.path and self.content is not None):
            raise ValueError("give a source, or a path and its content")
        return self


class Document(Scoring):
    id: str
    dimension: str
    benchmark_group: str
    name: str = ""
    prompt: str = ""
    difficulty: str = "medium"
    weight: float = Field(1, ge=0, le=1e6)
    benchmark_status: str = "active"
    benchmark_core: bool = False
    execution_mode: Literal["live", "replay"] = "replay"
    signal_source: str = ""
    openclaw_surfaces: Sequence[str] = ()
    timeout_seconds: float = Field(180, ge=0.001, le=7 * 24 * 3600)
    tags: Sequence[Annotated[str, BeforeValidator(str)]] = ()
    workspace_seed_dir: str = ""
    workspace_files: Sequence[
        Annotated[WorkspaceFile, BeforeValidator(lambda f: {"source": f} if isinstance(f, str) else f)]
    ] = ()
    setup_script: str = ""
    solution_dir: str = ""  # clawjury's own key.

    @field_validator(*_CHOICES)
    @classmethod
    def _is_a_choice(cls, value: str, info: Any) -> str:
        if value.strip() not in (choices := _CHOICES[info.field_name]):
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
        return value.strip()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not is_relative_name(self.id) or "/" in self.id or len(self.id.encode()) > 255:
            raise ValueError(f"the id {self.id!r} cannot name a folder")
        if self.benchmark_core and self.benchmark_group == "coverage":
            raise ValueError("a scenario of the coverage group cannot be benchmark_core")
        return self

    @property
    def labels(self) -> dict[str, str]:
        surfaces = self.openclaw_surfaces or [
            name for tool in self.tools for name in _SURFACES if tool.startswith(f"{name}_")
        ]
        live = NATIVE if surfaces else "workspace_live"
        source = self.signal_source or ("replay" if self.execution_mode == "replay" else live)
        standing = (
            self.benchmark_group,
            "core" if self.benchmark_core else "extended",
            self.benchmark_status,
        )
        tags = [tag for tag in self.tags if not tag.startswith(("benchmark-", "signal-"))]
        tags += [*(f"benchmark-{word}" for word in standing), f"signal-{source}"]
        labels = {
            "title": self.name,
            "dimension": self.dimension,
            "difficulty": self.difficulty,
            "weight": str(float(self.weight)),
            "group": self.benchmark_group,
            "core": str(self.benchmark_core).lower(),
            "status": self.benchmark_status,
            "source": source,
            "surfaces": ",".join(dict.fromkeys(surfaces)),
            "tags": ",".join(dict.fromkeys(tags)),
        }
        return {name: value for name, value in labels.items() if value}

    def scoring_json(self, checker: str) -> str:
        fields = self.model_dump(include=set(Scoring.model_fields), exclude_unset=True)
        # YAML reads a pattern such as 2026-01-31 as a date.
        return json.dumps(fields | {"custom_check": checker}, default=str)


def read(path: Path) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"larger than {MAX_BYTES >> 20} MB")
    data = path.read_bytes()
    try:
        _check_extent(data)
        fields = yaml.load(data, _LOADER)
    # PyYAML lets the last two out, for a value that does not fit its tag.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        raise InputError(f"not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(fields, dict):
        raise InputError("a scenario is a YAML mapping")
    if fields.get("custom_check"):
        fields["checks"] = None  # The checker stands in their place.
    elif fields.get("checks") is None and isinstance(fields.get("scoring"), dict):
        fields["checks"] = fields["scoring"].get("checks")
    try:
        return Document.model_validate(fields)
    except ValidationError as error:
        problems = (
            (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
            for problem in error.errors()[:10]
        )
        raise InputError("; ".join(": ".join(filter(None, problem)) for problem in problems)) from error


def _check_extent(data: bytes) -> None:
    """From the parser's events, before anything is built: a few aliases can stand for gigabytes."""
    size = 0
    anchored: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, _LOADER):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise InputError(f"the alias *{event.anchor} lies inside its own anchor")
            size += anchored.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = len(event.value) + 1
            size += len(event.value) + 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            size += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            anchored[anchor] = size - before
        if len(opened) > MAX_DEPTH:
            raise InputError(f"nested more than {MAX_DEPTH} deep")
        if size > MAX_BYTES:
            raise InputError(f"larger than {MAX_BYTES >> 20} MB once its aliases are written out")
