"""claw-bench's three skills modes."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from clawjury import archive, scratch
from clawjury.errors import InputError
from clawjury.suites import workspace
from clawjury.suites.suite import Suite
from clawjury.v1.task_pb2 import Task

VANILLA, CURATED, NATIVE = MODES = ("vanilla", "curated", "native")


def with_skills(suite: Suite, modes: Sequence[str], guides: Path | None = None) -> Suite:
    """Each workspace task once for each mode. With several modes, its id ends in `@MODE`."""
    modes, guides = list(dict.fromkeys(modes)), guides or suite.guides
    if unknown := [mode for mode in modes if mode not in MODES]:
        raise InputError(f"--skills {unknown[0]}: choose {', '.join(MODES)}")
    if not any(task.HasField("workspace") for task in suite.tasks):
        raise InputError(f"--skills applies to workspace tasks, and {suite.name} has none")
    if CURATED in modes and not (guides and guides.is_dir()):
        raise InputError(
            f"{guides or suite.name}: has no curated guides; give --guides a checkout's skills/curated folder"
        )
    varied = replace(suite, tasks=[], archives=dict(suite.archives))
    for original in suite.tasks:
        if not original.HasField("workspace"):
            varied.tasks.append(original)
            continue
        for mode in modes:
            varied.tasks.append(task := Task())
            task.CopyFrom(original)
            task.id += f"@{mode}" * (len(modes) > 1)
            task.labels["skills"] = mode
            if mode == CURATED and guides and task.workspace.skills_allowed:
                _add_guides(task, guides, varied)
    return varied


def _add_guides(task: Task, guides: Path, suite: Suite) -> None:
    domain = task.labels.get("domain", "")
    files = sorted((guides / domain).glob("*.md")) if archive.is_relative_name(domain) else []
    if texts := {file.name: workspace.read_text(Path(), str(file)) for file in files}:
        seed: workspace.Files = {f".skills/{name}": text.encode() for name, text in texts.items()}
        with scratch.folder() as folder:
            if task.seed_digest:
                archive.unpack(io.BytesIO(suite.archives[task.seed_digest]), folder)
            seed |= {str(path.relative_to(folder)): path for path in folder.rglob("*")}
            task.seed_digest = suite.add_archive(archive.pack(seed))
        inlined = "\n---\n".join(texts.values())
        rest = task.instruction.removeprefix(workspace.PREAMBLE)
        task.instruction = f"{workspace.PREAMBLE}## Guides that may help\n\n{inlined}\n\n{rest}"
