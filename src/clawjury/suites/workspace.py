"""Workspace tasks in claw-bench's format: a folder with a task.toml."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from clawjury import archive
from clawjury.errors import InputError
from clawjury.runner import environments
from clawjury.sandbox import WORKSPACE
from clawjury.suites.suite import Suite
from clawjury.v1.task_pb2 import Task, WorkspaceTask

MAX_TEXT_BYTES = 4 << 20
MAX_DEFINITION_LENGTH, MAX_DOTS = 65_536, 2000
MAX_SUITE_BYTES = 2 << 30
DEFINITION, INSTRUCTION = "task.toml", "instruction.md"
PARTS = ("environment", "verifier", "solution")
PREAMBLE = (
    f"Put every file that you produce in {WORKSPACE}/.\n"
    "Name files by their absolute paths, never by relative ones.\n"
    "Make the files by running shell commands.\n\n"
)
_VERIFIER, _SETUP, _SOLUTION = "verifier/test_output.py", "environment/setup.sh", "solution/solve.sh"
_SEEDING = f"""\
bash {_SETUP} {WORKSPACE} || exit
[ ! -d environment/data ] || exec cp -Rf environment/data/. {WORKSPACE}
""".encode()
_WORKSPACE_PATH = re.compile(r"(?<![\w/.-])(\./)?workspace/")
_PACKAGES = re.compile(
    rb"\b(numpy|pandas|scipy|sklearn|statsmodels|textblob|flake8|(import|from) requests)\b"
)

Files = dict[str, Path | bytes]


class _Definition(BaseModel):
    id: str = ""
    title: str = ""
    description: str = ""
    domain: str = ""
    level: Literal["L1", "L2", "L3", "L4", ""] = ""
    timeout: float = Field(default=300, ge=1, le=7 * 24 * 3600)
    skills_allowed: bool = True


def load(path: Path) -> Suite | None:
    path = Path(os.path.abspath(path.parent if path.name == DEFINITION else path))
    # A checkout keeps examples and templates beside its tasks.
    root = path / "tasks" if (path / "tasks" / "conftest.py").is_file() else path
    folders = list(_find(root, frozenset())) if path.is_dir() else []
    if not folders:
        return None
    suite = read_tasks(path.name, {f"{folder}/": folder for folder in folders})
    # So that a task of claw-bench is the same task, alone or with the rest.
    if any((above / "src" / "claw_bench").is_dir() for above in folders[0].parents[:3]):
        _use_packages(suite)
    roots = {conftest.parent for folder in folders if (conftest := _shared_conftest(folder))}
    suite.hidden_paths = {hidden.resolve() for hidden in (path, *roots, *folders)}
    guides = (above / "skills" / "curated" for above in (path, *folders[0].parents[:3]))
    suite.guides = next(filter(os.path.isdir, guides), None)
    return suite


def read_tasks(name: str, folders: Mapping[str, Path]) -> Suite:
    """Each key is what an error puts before the name of a file in that folder."""
    suite, problems, needs_packages = Suite(name), [], False
    for place, folder in folders.items():
        try:
            files = _files(folder)
            suite.tasks.append(_read_task(folder, files, suite))
            needs_packages = needs_packages or _needs_packages(files)
        except (InputError, OSError) as error:
            problems.append(f"{place}{error}")
        if sum(map(len, suite.archives.values())) > MAX_SUITE_BYTES:
            raise InputError(f"{place}: with this task the suite is larger than {MAX_SUITE_BYTES >> 30} GB")
    if problems:
        raise InputError("\n".join(problems))
    if needs_packages:
        _use_packages(suite)
    return suite


def _use_packages(suite: Suite) -> None:
    """For every task, since an agent may use a package that the task's author did not."""
    for task in suite.tasks:
        task.environment = environments.CLAW_BENCH


def _find(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (folder / DEFINITION).exists():
        # Beside a task.json, it is some other tool's copy of a browser task.
        yield from [folder] * (not (folder / "task.json").exists())
    elif (real := folder.resolve()) not in above and not (folder / "job.json").exists():
        for entry in sorted(folder.iterdir()):
            if entry.is_dir() and not entry.name.startswith((".", "_")) and entry.name != "node_modules":
                yield from _find(entry, above | {real})


def _shared_conftest(folder: Path) -> Path | None:
    candidates = filter(os.path.isfile, (above / "conftest.py" for above in folder.parents[:2]))
    return next((file for file in candidates if b"--workspace" in file.read_bytes()), None)


def _files(folder: Path) -> Files:
    """The files of a task's three parts, and their empty folders, by their names in the task."""
    files: Files = {}
    real, pending = folder.resolve(), [part for part in PARTS if (folder / part).exists()]
    while pending:
        path = folder / (name := pending.pop())
        if path.is_symlink() and not (path.is_file() and path.resolve().is_relative_to(real)):
            raise InputError(f"{name}: a link may only lead to a file in the task's folder")
        if path.is_file():
            files[name] = path
        elif not path.is_dir():
            raise InputError(f"{name}: neither a file nor a folder")
        elif entries := [entry for entry in os.listdir(path) if entry != "__pycache__"]:
            pending += (f"{name}/{entry}" for entry in entries)
        elif name not in PARTS:
            files[name] = path
    if _VERIFIER not in files:
        raise InputError(f"{_VERIFIER}: missing, so nothing could score the task")
    if "verifier/conftest.py" not in files and (conftest := _shared_conftest(folder)):
        files["verifier/conftest.py"] = conftest
    # As text, since bash would take a byte order mark or a carriage return for part of a command.
    return files | {name: read_text(folder, name).encode() for name in (_SETUP, _SOLUTION) if name in files}


def read_text(folder: Path, name: str) -> str:
    path = folder / name
    if not path.is_file() or path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{name}: must be a file of at most {MAX_TEXT_BYTES >> 20} MB")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{name}: not UTF-8 text: {error}") from error


def _definition(folder: Path) -> _Definition:
    text = read_text(folder, DEFINITION)
    # A dotted key costs `tomllib` the square of its length.
    if len(text) > MAX_DEFINITION_LENGTH or text.count(".") > MAX_DOTS:
        raise InputError(f"{DEFINITION}: has over {MAX_DEFINITION_LENGTH:,} characters or {MAX_DOTS:,} dots")
    try:
        keys = tomllib.loads(text)
        nested = keys.get("task")
        return _Definition.model_validate({**(nested if isinstance(nested, dict) else {}), **keys})
    except ValidationError as error:
        problems = (f"{problem['loc'][0]}: {problem['msg']}" for problem in error.errors())
        raise InputError(f"{DEFINITION}: {'; '.join(problems)}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{DEFINITION}: not valid TOML: {error}") from error


def _read_task(folder: Path, files: Files, suite: Suite) -> Task:
    spec = _definition(folder)
    text = read_text(folder, INSTRUCTION) if os.path.lexists(folder / INSTRUCTION) else spec.description
    if not text.strip():
        raise InputError(f"{INSTRUCTION}: missing or empty")
    seed, verifier, solution = (
        {name: file for name, file in files.items() if name.startswith(f"{part}/")} for part in PARTS
    )
    if any(b"environment" in _content(file) for name, file in verifier.items() if name.endswith(".py")):
        verifier |= seed

    def stored(part: str, contents: Files) -> str:
        try:
            return suite.add_archive(archive.pack(contents)) if contents else ""
        except InputError as error:
            raise InputError(f"{part}: {error}") from error

    labels = {"upstream_id": spec.id or folder.name, **spec.model_dump(include={"title", "domain", "level"})}
    return Task(
        id=folder.name,
        instruction=PREAMBLE + _WORKSPACE_PATH.sub(f"{WORKSPACE}/", text),
        time_limit=timedelta(seconds=spec.timeout),  # type: ignore[arg-type]
        labels={name: value for name, value in labels.items() if value},
        setup_digest=stored("environment", {**seed, "setup.sh": _SEEDING} if _SETUP in seed else {}),
        # With no script to run, seeding needs no sandbox.
        seed_digest=stored("environment", {} if _SETUP in seed else _below("environment/data/", seed)),
        solution_digest=stored("solution", _below("solution/", solution)),
        workspace=WorkspaceTask(code_digest=stored("verifier", verifier), skills_allowed=spec.skills_allowed),
    )


def _below(folder: str, files: Files) -> Files:
    return {name.removeprefix(folder): file for name, file in files.items() if name.startswith(folder)}


def _content(file: Path | bytes) -> bytes:
    return file if isinstance(file, bytes) else file.read_bytes() if file.is_file() else b""


def _needs_packages(files: Files) -> bool:
    """Whether a task needs claw-bench's environment: one of its packages, or its newer Python."""
    if any(_PACKAGES.search(_content(file)) for name, file in files.items() if name.endswith((".py", ".sh"))):
        return True
    try:
        compile(_content(files[_VERIFIER])[:MAX_TEXT_BYTES], _VERIFIER, "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        # Python 3.12 lifted the limits on what an f-string may hold.
        return "f-string" in str(error)
    return False
