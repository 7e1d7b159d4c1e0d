"""Browser tasks in ClawBench's format."""

import json
import os
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from clawjury import archive
from clawjury.errors import InputError
from clawjury.matching import Matcher
from clawjury.suites.clawprobench import is_fixture_folder
from clawjury.suites.suite import Suite
from clawjury.v1.task_pb2 import BrowserTask, Rule, Task

MAX_TASK_BYTES = 16 << 20
_NO_RULE = "__PLACEHOLDER_WILL_NOT_MATCH__"
_PERSONA = "alex_green_personal_info.json"
_PERSONA_FOLDERS = ("runtime/shared", "src/clawbench/runtime/shared")
_LABELS = {"metaclass": "domain", "class": "class", "platform": "platform", "description": "description"}
_STANDING_NOTE = (
    "You are doing this for the user, who cannot answer questions: decide by yourself and finish the task. "
    "Act on websites only through the browser."
)


class _Schema(BaseModel):
    # A misspelt filter would otherwise widen the rule without a word.
    model_config = ConfigDict(extra="forbid")

    url_pattern: str = Field(min_length=1)
    method: str
    body: dict[str, Any] | None = None
    params: dict[str, Any] | None = None


class _Extra(BaseModel):
    path: str | None = None
    description: str = ""


class _TaskFile(BaseModel):
    instruction: str = Field(pattern=r"\S")
    eval_schema: _Schema
    time_limit: float = Field(gt=0, le=7 * 24 * 60)
    metadata: dict[str, Any] | None = None
    extra_info: (
        list[Annotated[_Extra, BeforeValidator(lambda e: {"description": e} if isinstance(e, str) else e)]]
        | None
    ) = Field(default=None, max_length=10_000)
    judge_context: dict[str, Any] | None = None


def load(path: Path) -> Suite | None:
    files = list(_find(path, frozenset())) if path.is_dir() else [path] * (path.suffix.lower() == ".json")
    if not files:
        return None
    return _load_files(path, files, with_files=True)


def load_for_judging(file: Path) -> Suite:
    """One task without the user's files, which a judge's container does not have."""
    return _load_files(file, [file], with_files=False)


def _load_files(path: Path, files: list[Path], *, with_files: bool) -> Suite:
    suite = Suite(_name_of(path), hidden_paths={path.resolve()})
    taken: set[str] = set()
    problems = []
    for file in files:
        try:
            suite.tasks.append(_load_task(file, _unique_id(file, taken), suite, with_files))
        except ValidationError as error:
            problems += [f"{file}: {_describe(problem['loc'], problem['msg'])}" for problem in error.errors()]
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            problems.append(f"{file}: not valid JSON: {error}")
        except (InputError, OSError, ValueError) as error:
            problems.append(f"{file}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return suite


def _describe(location: tuple[int | str, ...], message: str) -> str:
    if not location:
        return "a task is a JSON object"
    return f"{'.'.join(map(str, location))}: {message.lower()}"


def _is_task_json(path: Path) -> bool:
    return path.name.lower() == "task.json"


def _find(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    real, entries = folder.resolve(), sorted(folder.iterdir())
    if real in above or (folder / "job.json").exists() or is_fixture_folder(folder):
        return
    if own := [entry for entry in entries if _is_task_json(entry)]:
        yield own[0]
        return
    # A workspace task's data may hold any JSON.
    if any(entry.name.lower() == "task.toml" for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "node_modules":
            continue
        if entry.is_dir():
            yield from _find(entry, above | {real})
        elif entry.suffix.lower() == ".json" and not entry.name.endswith(".schema.json") and entry.is_file():
            with entry.open("rb") as file:
                # Without the zero bytes, so that a task saved as UTF-16 is found too.
                if b'"eval_schema"' in file.read(MAX_TASK_BYTES).replace(b"\0", b""):
                    yield entry


def _place_of(path: Path) -> Path:
    """The folder of a task.json, or a flat task's file without its suffix."""
    path = Path(os.path.abspath(path))
    return path.parent if _is_task_json(path) else path if path.is_dir() else path.with_suffix("")


def _name_of(path: Path) -> str:
    return _place_of(path).name


def _unique_id(file: Path, taken: set[str]) -> str:
    """A name that an earlier task has gets its parent's in front: v1-lite repeats tasks of v1."""
    parts = _place_of(file).parts
    task_id = next(name for n in range(1, len(parts) + 1) if (name := ".".join(parts[-n:])) not in taken)
    taken.add(task_id)
    return task_id


def _load_task(file: Path, task_id: str, suite: Suite, with_files: bool) -> Task:
    if file.stat().st_size > MAX_TASK_BYTES:
        raise InputError(f"larger than {MAX_TASK_BYTES >> 20} MB")
    spec = _TaskFile.model_validate(json.loads(file.read_bytes()))
    metadata = spec.metadata or {}
    sites = metadata.get("sites_involved") or []
    seed, listing = _user_files(file, spec.extra_info or []) if with_files else ({}, [])
    solution = file.parent / "solution"
    solution_files = {str(path.relative_to(solution)): path for path in solution.rglob("*") if path.is_file()}
    for path in solution_files.values():
        _check_inside(path, file, f"solution: {path.name!r}")
    suite.hidden_paths |= {file.resolve(), *([solution.resolve()] if solution_files else [])}
    return Task(
        id=task_id,
        instruction="\n\n".join([spec.instruction.strip(), _STANDING_NOTE, *listing]) + "\n",
        time_limit=timedelta(minutes=spec.time_limit),  # type: ignore[arg-type]
        labels={label: str(metadata[key]) for key, label in _LABELS.items() if metadata.get(key)},
        seed_digest=suite.add_archive(archive.pack(seed)) if seed else "",
        solution_digest=suite.add_archive(archive.pack(solution_files)) if solution_files else "",
        browser=BrowserTask(
            rule=_rule(spec.eval_schema),
            sites=map(str, sites if isinstance(sites, list) else [sites]),
            uses_mailbox="email_credentials" in str(metadata.get("common_info")),
            judge_context={
                key: value if isinstance(value, str) else json.dumps(value)
                for key, value in (spec.judge_context or {}).items()
            },
        ),
    )


def _rule(schema: _Schema) -> Rule | None:
    if schema.url_pattern.strip() == _NO_RULE:
        return None
    rule = Rule(
        url_pattern=schema.url_pattern,
        method=schema.method.strip().upper(),
        body_json=json.dumps(schema.body) if schema.body else "",
        params_json=json.dumps(schema.params) if schema.params else "",
    )
    Matcher(rule)
    return rule


def _check_inside(path: Path, task_file: Path, what: str) -> None:
    # A task that is a link into another folder may use that folder's files.
    if not any(map(path.resolve().is_relative_to, (task_file.parent.resolve(), task_file.resolve().parent))):
        raise InputError(f"{what} lies outside the task's folder")


def _user_files(file: Path, extras: list[_Extra]) -> tuple[dict[str, Path], list[str]]:
    """The files of `my-info/`, and the paragraphs of the prompt that list them and the notes."""
    seed, lines, notes = {}, [], []
    personas = (
        parent / folder / _PERSONA for parent in file.resolve().parents for folder in _PERSONA_FOLDERS
    )
    if persona := next(filter(os.path.isfile, personas), None):
        seed[f"my-info/{_PERSONA}"] = persona
        lines.append(f"- {_PERSONA}: the user's personal details")
    for extra in extras:
        if not extra.path:
            notes.append(f"- {extra.description}")
            continue
        source = file.parent / extra.path.replace("\\", "/")
        _check_inside(source, file, f"extra_info: {extra.path!r}")
        if source.resolve() == file.resolve():
            raise InputError(f"extra_info: {extra.path!r} would show the agent the task's rule")
        if not source.is_file():
            raise InputError(f"extra_info: {extra.path!r} is not a file")
        if seed.setdefault(f"my-info/{source.name}", source).read_bytes() != source.read_bytes():
            raise InputError(f"extra_info: two files are named {source.name!r}")
        lines.append(f"- {source.name}: {extra.description}")
    sections = {"The user's files, in ./my-info/:": lines, "Notes:": notes}
    return seed, ["\n".join([heading, *items]) for heading, items in sections.items() if items]
