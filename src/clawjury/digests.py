"""SHA-256 digests, by which tasks, archives and evidence are named."""

import hashlib
import os
from pathlib import Path

from clawjury import protojson
from clawjury.v1.task_pb2 import Task

_READ_BYTES = 120 << 10  # Below the size from which malloc maps fresh pages.


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of_file(path: Path | str) -> str:
    """Not with `hashlib.file_digest`, which takes longer to clear its buffer than to hash a small file."""
    digest, descriptor = hashlib.sha256(), os.open(path, os.O_RDONLY)
    try:
        while data := os.read(descriptor, _READ_BYTES):
            digest.update(data)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def task_bytes(task: Task) -> bytes:
    """The form in which a job keeps a task, and of which the task's digest is taken."""
    return protojson.dumps(task, sparse=True)
