"""Scenarios in ClawProBench's format."""

import os
import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from clawjury import archive, jobs
from clawjury.errors import InputError
from clawjury.suites.clawprobench import document
from clawjury.suites.clawprobench.files import CHECKERS, CODE_FOLDERS, SCENARIOS, Files, Sources
from clawjury.suites.suite import Suite
from clawjury.v1.task_pb2 import ScenarioTask, Task

ATTEMPTS = 3
_SUFFIXES = (".yaml", ".yml")
_OWN_KEY = re.compile(rb"""(?:^|[{,\s"'\xbf\xfe\xff])(?:benchmark_group|dimension)["']?[ \t]*:""")
# A folder with one of these is a job or a task of another kind, whose YAML files are its data.
_FOREIGN = {jobs.PLAN, "task.json", "task.toml"}
# The checkout's own tests hold full answers.
_ANSWER_FOLDERS = (*CODE_FOLDERS, SCENARIOS, "tests")


def load(path: Path) -> Suite | None:
    """Every scenario, whatever its status. `profiles.choose` narrows them."""
    place = Path(os.path.abspath(path))
    files = list(_find(path)) if path.is_dir() else [path] * (path.suffix.lower() in _SUFFIXES)
    if not files:
        return None
    suite = Suite(
        place.name if path.is_dir() else place.stem, hidden_paths={path.resolve()}, attempts=ATTEMPTS
    )
    code_digests: dict[Path, str] = {}
    first_with: dict[str, Path] = {}
    problems = []
    for file in files:
        try:
            suite.tasks.append(task := _load_task(file, suite, code_digests))
            if (first := first_with.setdefault(task.id, file)) != file:
                raise InputError(f"{first} has the id {task.id!r} too")
        except (InputError, OSError, ValueError, TypeError) as error:
            problems.append(f"{file}: {error}")
    if problems:
        raise InputError("\n".join(problems))
    return suite


def is_fixture_folder(folder: Path) -> bool:
    """Whether a checkout keeps its scenarios' data here, which may look like tasks of any kind."""
    return folder.name in CODE_FOLDERS and all((folder.parent / n).is_dir() for n in (SCENARIOS, CHECKERS))


def _find(folder: Path, is_catalogue: bool = False) -> Iterator[Path]:
    """In a checkout's `scenarios`, every YAML file; elsewhere, those with a scenario's keys."""
    entries = sorted(folder.iterdir())
    if not _FOREIGN.isdisjoint(entry.name for entry in entries):
        return
    is_catalogue |= folder.resolve().name == SCENARIOS and (folder / ".." / CHECKERS).is_dir()
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "node_modules":
            continue
        if entry.is_dir():
            if not entry.is_symlink() and not is_fixture_folder(entry):
                yield from _find(entry, is_catalogue)
        elif entry.suffix.lower() in _SUFFIXES and entry.is_file() and (is_catalogue or _has_own_key(entry)):
            yield entry


def _has_own_key(path: Path) -> bool:
    with path.open("rb") as file:
        # Without the zero bytes, so that a scenario saved as UTF-16 is found too.
        return bool(_OWN_KEY.search(file.read(document.MAX_BYTES).replace(b"\0", b"")))


def _load_task(file: Path, suite: Suite, code_digests: dict[Path, str]) -> Task:
    def add(files: Files) -> str:
        return suite.add_archive(archive.pack(files)) if files else ""

    scenario = document.read(file)
    sources = Sources.of(file, scenario)
    task = Task(
        id=scenario.id,
        instruction=scenario.prompt.strip(),
        time_limit=timedelta(seconds=scenario.timeout_seconds),  # type: ignore[arg-type]
        labels=scenario.labels,
    )
    suite.hidden_paths.add(file.resolve())
    try:
        checker = sources.checker()
        task.seed_digest, task.setup_digest = add(sources.seed()), add(sources.setup())
        task.solution_digest = add(sources.solution())
    except InputError as error:
        if scenario.benchmark_status == "active":
            raise
        # One that is still being written must not keep the rest of the suite from loading.
        task.scenario.defect = str(error)
        return task
    if checker and sources.root not in code_digests:
        code_digests[sources.root] = add(sources.code())
        suite.hidden_paths |= {sources.root, *(sources.root / name for name in _ANSWER_FOLDERS)}
    if solution := sources.solution_folder():
        suite.hidden_paths.add(solution)
    code_digest = code_digests[sources.root] if checker else ""
    task.scenario.CopyFrom(ScenarioTask(code_digest=code_digest, scoring_json=scenario.scoring_json(checker)))
    return task
