"""SHA-256 digests, by which tasks, archives and evidence are named."""

import hashlib
from pathlib import Path

from clawjury import protojson
from clawjury.v1.task_pb2 import Task


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def task_bytes(task: Task) -> bytes:
    """The form in which a job keeps a task, and of which the task's digest is taken."""
    return protojson.dumps(task, sparse=True)
