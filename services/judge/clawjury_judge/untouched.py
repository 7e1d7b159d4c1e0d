"""Remembers, in the user's cache, what doing nothing earns on a task. Else each verifier would run twice."""

from contextlib import suppress
from pathlib import Path

import platformdirs

from clawjury import __version__, archive
from clawjury.digests import digest_of
from clawjury_judge.case import Case


def recall(case: Case) -> float | None:
    with suppress(OSError, ValueError):
        return float(_file(case).read_text())
    return None


def remember(case: Case, score: float) -> None:
    with suppress(OSError):
        (file := _file(case)).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(repr(score))


def _file(case: Case) -> Path:
    """Named by all that the score depends on."""
    python = case.runner.prepare(case.task.environment)
    key = f"{__version__} {python} {case.task.workspace.code_digest} {case.digest(archive.SEEDED_WORKSPACE)}"
    return platformdirs.user_cache_path("clawjury") / "untouched" / digest_of(key.encode())
